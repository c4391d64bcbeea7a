/* Stores keys, values and entries in their type, gathers entries, and turns vectors to and from the basis of the coded
 * types. A warp takes a vector. */
#include "kernels/cuda/kv.cuh"

/* Returns the warp's copy of a vector, in shared memory. */
DEVICE float *stage_vector(const float *vector, uint32_t size)
{
    __shared__ float copies[ATTENTION_WARPS][HEAD_SIZE_LIMIT];
    float *copy = copies[threadIdx.x / WARP_LANES];
    for (uint32_t d = own_lane(); d < size; d += WARP_LANES)
        copy[d] = vector[d];
    __syncwarp();
    return copy;
}

DEVICE void hadamard(float *vector, uint32_t size)
{
    for (uint32_t left = size, run; left > 0; left -= run, vector += run) {
        run = 1u << (31 - __clz(left));
        for (uint32_t distance = 1; distance < run; distance *= 2) {
            for (uint32_t pair = own_lane(); pair < run / 2; pair += WARP_LANES) {
                float *first = vector + 2 * pair - (pair & (distance - 1));
                float a = first[0], b = first[distance];
                first[0] = a + b;
                first[distance] = a - b;
            }
            __syncwarp();
        }
        for (uint32_t d = own_lane(); d < run; d += WARP_LANES)
            vector[d] *= 1.0f / sqrtf((float)run);
    }
    __syncwarp();
}

struct coding {
    kv_type type;
    uint32_t size;
    float nudge;
};

/* Codes lie `stride` apart. Returns the scale. */
DEVICE float write_codes(coding coding, uint8_t *codes, uint32_t stride, const float *turned)
{
    uint32_t peak_bits = 0, byte_count = entry_bytes(coding.type, coding.size);
    for (uint32_t d = own_lane(); d < coding.size; d += WARP_LANES)
        peak_bits = max(peak_bits, float_bits(turned[d]) & FLOAT_MAGNITUDE_BITS);
    struct input_scale rule = input_scale(warp_max(peak_bits));
    auto code_of = [&](uint32_t d) {
        return (uint8_t)__float2int_rn(fmaxf(turned[d] * rule.inverse + coding.nudge, INT8_MIN));
    };
    for (uint32_t d = own_lane(); d < byte_count; d += WARP_LANES)
        codes[d * stride] =
            coding.type == KV_Q8 ? code_of(d) : code_of(d) >> 4 | (code_of(d + byte_count) & KV_Q4_KEPT);
    return rule.scale;
}

/* Dimensions lie `stride` halves or codes apart. KV_F16 has no scale. */
DEVICE void write_vector(coding coding, uint8_t *to, uint32_t stride, float *scale, const float *vector)
{
    if (coding.type == KV_F16) {
        for (uint32_t d = own_lane(); d < coding.size; d += WARP_LANES)
            ((uint16_t *)to)[d * stride] = float_to_half(__ldg(vector + d));
        return;
    }
    float *turned = stage_vector(vector, coding.size);
    hadamard(turned, coding.size);
    float found = write_codes(coding, to, stride, turned);
    if (own_lane() == 0)
        *scale = found;
}

/* All keys, then any values. */
static __global__ __launch_bounds__(ATTENTION_THREADS) void store(const attention_work work)
{
    uint32_t key_count = work.row_count * work.kv_head_count, warp = own_index() / WARP_LANES, index = warp % key_count;
    if (warp >= (work.latent_size ? key_count : 2 * key_count))
        return;
    bool is_key = warp < key_count, is_transposed = is_key && !work.latent_size;
    const float *vector = (is_key ? work.keys : work.values) + (size_t)index * work.head_size;
    row_place place = work.places[index / work.kv_head_count];
    stored_head head =
        head_of(work, place.first_block, place.position / KV_BLOCK_POSITIONS, index % work.kv_head_count);
    uint32_t slot = place.position % KV_BLOCK_POSITIONS, stride = is_transposed ? KV_BLOCK_POSITIONS : 1;
    uint8_t *to = is_transposed ? head.keys + slot * (work.kv_type == KV_F16 ? sizeof(uint16_t) : 1)
                                : head.values + slot * work.vector_bytes;
    write_vector({work.kv_type, work.head_size, work.nudge}, to, stride,
                 (is_key ? head.key_scales : head.value_scales) + slot, vector);
}

void cuda_store_kv(backend *backend, const attention_work &work)
{
    uint64_t key_count = (uint64_t)work.row_count * work.kv_head_count;
    launch(backend, store, warp_for_each(work.latent_size ? key_count : 2 * key_count), work);
}

struct storing_work : storing {
    float nudge;
};

static __global__ __launch_bounds__(ATTENTION_THREADS) void store_entries(const storing_work work)
{
    const entries &entries = work.entries;
    size_t row = own_index() / WARP_LANES;
    if (row >= work.row_count || !completes_entry(work.places[row].position, entries.ratio))
        return;
    entry entry = entry_numbered(&entries, work.places[row].first_block, work.places[row].position / entries.ratio);
    write_vector({entries.type, entries.size, work.nudge}, entry.vector, 1, entry.scale,
                 work.vectors + row * entries.size);
}

void cuda_store_entries(backend *backend, const storing *storing)
{
    storing_work work = {*storing, kv_type_infos[storing->entries.type].nudge};
    launch(backend, store_entries, warp_for_each(work.row_count), work);
}

/* The shortest entry has eight bytes. */
static __global__ __launch_bounds__(ATTENTION_THREADS) void gather(const gathering work)
{
    static_assert(KV_BLOCK_POSITIONS % ATTENTION_WARPS == 0, "no warp is left over");
    uint32_t warp = own_index() / WARP_LANES, block = warp / KV_BLOCK_POSITIONS, row = block / work.row_blocks;
    uint32_t index = warp - row * work.row_blocks * KV_BLOCK_POSITIONS;
    uint32_t count = gathered_count(&work, work.places[row].position);
    entry to = gathered_target(&work, row, index);
    if (own_lane() == 0 && to.slot == 0)
        work.new_blocks[block] = to.part;
    if (own_lane() == 0 && index == 0)
        work.new_places[row] = {count - 1, block};
    if (index >= count)
        return;
    entry from = gathered_source(&work, row, index);
#pragma unroll 4
    for (uint32_t i = own_lane(); i < entry_bytes(work.older.type, work.older.size) / sizeof(uint2); i += WARP_LANES)
        ((uint2 *)to.vector)[i] = from.vector ? __ldg((const uint2 *)from.vector + i) : uint2{UINT32_MAX, UINT32_MAX};
    if (own_lane() == 0 && to.scale)
        *to.scale = from.scale ? *from.scale : NAN;
}

void cuda_gather_entries(backend *backend, const gathering *gathering)
{
    launch(backend, gather, warp_for_each((uint64_t)gathering->row_count * gathering->row_blocks * KV_BLOCK_POSITIONS),
           *gathering);
}

struct turning {
    float *to;
    const float *from;
    uint64_t count, size;
};

static __global__ __launch_bounds__(ATTENTION_THREADS) void turn(const turning work)
{
    size_t index = own_index() / WARP_LANES;
    if (index >= work.count)
        return;
    float *turned = stage_vector(work.from + index * work.size, work.size);
    hadamard(turned, work.size);
    for (uint32_t d = own_lane(); d < work.size; d += WARP_LANES)
        work.to[index * work.size + d] = turned[d];
}

void cuda_turn(backend *backend, float *to, const float *from, uint64_t count, uint32_t size)
{
    launch(backend, turn, warp_for_each(count), turning{to, from, count, size});
}

void cuda_load_kv(card *card)
{
    load_kernels(card, store, store_entries, gather, turn);
}
