/* Attention, one value at a time. This file defines its bits. */
#include "kernels/formulas.h"
#include "kernels/ref/vectors.h"

/* The orthogonal Walsh-Hadamard transform, which is its own inverse. */
static void hadamard(float *vector, uint32_t head_size)
{
    for (uint32_t left = head_size, run; left > 0; left -= run, vector += run) {
        run = hadamard_run(left);
        for (uint32_t distance = 1; distance < run; distance *= 2)
            for (uint32_t d = 0; d < run; d++)
                if (!(d & distance)) {
                    float a = vector[d], b = vector[d + distance];
                    vector[d] = a + b;
                    vector[d + distance] = a - b;
                }
        for (uint32_t d = 0; d < run; d++)
            vector[d] *= 1.0f / sqrtf((float)run);
    }
}

/* A key, value or query in the basis that the type keeps. */
static void turn(enum kv_type type, float *turned, const float *vector, uint32_t head_size)
{
    memcpy(turned, vector, head_size * sizeof(float));
    if (kv_is_coded(type))
        hadamard(turned, head_size);
}

/* Where one position's key or value lies. */
struct stored {
    enum kv_type type;
    uint32_t head_size;
    void *entries; /* halves or bytes */
    size_t stride; /* in entries */
    float *scale;  /* of a coded type */
};

static struct stored stored_key(enum kv_type type, uint8_t *head, uint32_t slot, uint32_t head_size)
{
    if (!kv_is_coded(type))
        return (struct stored){type, head_size, head + slot * sizeof(uint16_t), KV_BLOCK_POSITIONS, NULL};
    float *scales = (void *)(head + kv_scales_offset(type, head_size));
    return (struct stored){type, head_size, head + slot, KV_BLOCK_POSITIONS, scales + slot};
}

static struct stored stored_value(enum kv_type type, uint8_t *head, uint32_t slot, uint32_t head_size)
{
    size_t offset = kv_values_offset(type, head_size);
    float *scales = (void *)(head + kv_scales_offset(type, head_size));
    return (struct stored){type, head_size, head + offset + offset / KV_BLOCK_POSITIONS * slot, 1,
                           kv_is_coded(type) ? scales + KV_BLOCK_POSITIONS + slot : NULL};
}

static struct stored stored_latent(enum kv_type type, uint8_t *head, uint32_t slot, uint32_t head_size)
{
    size_t bytes = kv_values_offset(type, head_size);
    float *scales = (void *)(head + bytes);
    return (struct stored){type, head_size, head + bytes / KV_BLOCK_POSITIONS * slot, 1,
                           kv_is_coded(type) ? scales + slot : NULL};
}

static uint8_t code_of(enum kv_type type, float value, struct input_scale scale)
{
    float code = value * scale.inverse + kv_type_infos[type].nudge;
    return (uint8_t)(int)rintf(code > INT8_MIN ? code : INT8_MIN);
}

static void write_vector(struct stored to, const float *vector)
{
    float turned[HEAD_SIZE_LIMIT];
    turn(to.type, turned, vector, to.head_size);
    if (!to.scale) {
        for (uint32_t d = 0; d < to.head_size; d++)
            ((uint16_t *)to.entries)[d * to.stride] = float_to_half(turned[d]);
        return;
    }
    uint32_t peak_bits = 0, half = to.head_size / 2;
    for (uint32_t d = 0; d < to.head_size; d++)
        peak_bits = MAX(peak_bits, float_bits(turned[d]) & FLOAT_MAGNITUDE_BITS);
    struct input_scale scale = input_scale(peak_bits);
    *to.scale = scale.scale;
    for (uint32_t d = 0; d < to.head_size; d++) {
        uint8_t code = code_of(to.type, turned[d], scale), *bytes = to.entries;
        if (to.type == KV_Q8)
            bytes[d * to.stride] = code;
        else if (d < half)
            bytes[d * to.stride] = code >> 4;
        else
            bytes[(d - half) * to.stride] |= code & KV_Q4_KEPT;
    }
}

/* Without the scale. */
static float read_entry(const struct stored *from, uint32_t d)
{
    const uint8_t *bytes = from->entries;
    uint32_t half = from->head_size / 2;
    if (from->type == KV_F16)
        return half_to_float(((const uint16_t *)from->entries)[d * from->stride]);
    if (from->type == KV_Q8)
        return (int8_t)bytes[d * from->stride];
    int code = d < half ? bytes[d * from->stride] << 4 : bytes[(d - half) * from->stride];
    return (int8_t)((code & KV_Q4_KEPT) | KV_Q4_MIDDLE);
}

void ref_store(enum kv_type type, void *head, uint32_t slot, const float *key, const float *value, uint32_t head_size)
{
    if (!value) {
        write_vector(stored_latent(type, head, slot, head_size), key);
        return;
    }
    write_vector(stored_key(type, head, slot, head_size), key);
    write_vector(stored_value(type, head, slot, head_size), value);
}

void ref_store_entry(enum kv_type type, struct entry entry, const float *vector, uint32_t size)
{
    write_vector((struct stored){type, size, entry.vector, 1, entry.scale}, vector);
}

static float score_of(const struct query_group *group, const float *query, struct stored key)
{
    float score = 0;
    for (uint32_t d = 0; d < group->head_size; d++)
        score = fmaf(query[d], read_entry(&key, d), score);
    return (key.scale ? score * *key.scale : score) * group->score_scale;
}

static float related(const struct query_group *group, const float *vector, uint32_t distance)
{
    float sum = 0;
    for (size_t j = 0; j < RELATION_SIZE; j++)
        sum = fmaf(vector[j], group->relation_table[(j + 1) * group->reach - 1 - distance], sum);
    return sum;
}

/* The query sees some of the block. */
static void attend_block(const struct query_group *group, const struct query *query, const float *turned,
                         uint32_t block, struct partial *partial)
{
    uint8_t *head = head_in_block(group, block);
    uint32_t head_size = group->head_size, value_size = value_size_of(head_size, group->latent_size);
    struct interval seen = slots_seen(query->position, group->window, block);
    float scores[KV_BLOCK_POSITIONS], lanes[SUM_LANES] = {0};
    partial_start(partial, value_size, NULL);
    for (uint32_t p = seen.first; p < seen.end; p++) {
        struct stored key = (group->latent_size ? stored_latent : stored_key)(group->kv_type, head, p, head_size);
        scores[p] = score_of(group, turned, key);
        uint32_t distance = query->position - (block * KV_BLOCK_POSITIONS + p);
        if (query->relation && distance < group->reach)
            scores[p] += related(group, query->relation, distance);
        partial->peak = scores[p] > partial->peak ? scores[p] : partial->peak;
    }
    for (uint32_t p = seen.first; p < seen.end; p++) {
        struct stored value = (group->latent_size ? stored_latent : stored_value)(group->kv_type, head, p, head_size);
        float weight = exponential(scores[p] - partial->peak);
        lanes[p % SUM_LANES] += weight;
        if (value.scale)
            weight *= *value.scale;
        for (uint32_t d = 0; d < value_size; d++)
            partial->sums[d] = fmaf(weight, read_entry(&value, d), partial->sums[d]);
    }
    partial->total = join_lanes(lanes);
}

static void join_next(struct partial *joined, const struct partial *next, uint32_t value_size)
{
    struct softmax_join factors = softmax_join(joined->peak, next->peak);
    joined->peak = factors.peak;
    joined->total = softmax_joined(factors, joined->total, next->total);
    for (uint32_t d = 0; d < value_size; d++)
        joined->sums[d] = softmax_joined(factors, joined->sums[d], next->sums[d]);
}

static void conclude(enum kv_type type, const struct partial *joined, uint32_t value_size, float *output)
{
    for (uint32_t d = 0; d < value_size; d++)
        output[d] = joined->sums[d] / joined->total;
    if (kv_is_coded(type))
        hadamard(output, value_size);
}

void ref_attend(const struct query_group *group, void *scratch)
{
    uint32_t value_size = value_size_of(group->head_size, group->latent_size);
    struct partial *joined = scratch, *next = partial_at(joined, value_size, 1);
    for (const struct query *query = group->queries; query < group->queries + group->query_count; query++) {
        float turned[HEAD_SIZE_LIMIT];
        turn(group->kv_type, turned, query->vector, group->head_size);
        partial_start(joined, value_size, query->sink);
        struct interval seen = blocks_seen(query->position, group->window);
        for (uint32_t block = seen.first; block < seen.end; block++) {
            attend_block(group, query, turned, block, next);
            join_next(joined, next, value_size);
        }
        conclude(group->kv_type, joined, value_size, query->output);
    }
}

void ref_attend_apart(const struct query_group *group, uint32_t first, uint32_t end, void *scratch)
{
    (void)scratch;
    uint32_t value_size = value_size_of(group->head_size, group->latent_size);
    for (const struct query *query = group->queries; query < group->queries + group->query_count; query++) {
        float turned[HEAD_SIZE_LIMIT];
        turn(group->kv_type, turned, query->vector, group->head_size);
        struct interval seen = blocks_seen(query->position, group->window);
        for (uint32_t block = MAX(first, seen.first); block < MIN(end, seen.end); block++)
            attend_block(group, query, turned, block, partial_at(query->partials, value_size, block - first));
    }
}

void ref_join(enum kv_type type, struct partial *joined, struct partial *partials, uint32_t count, uint32_t value_size,
              float *output)
{
    for (uint32_t i = 0; i < count; i++)
        join_next(joined, partial_at(partials, value_size, i), value_size);
    conclude(type, joined, value_size, output);
}
