/* What the coded KV types lose, and how attention is shared out. */
#include <criterion/criterion.h>
#include <math.h>
#include <stdatomic.h>

#include "kernels/cpu/cpu.h"
#include "tests/support/backend_checks.h"
#include "tests/support/scratch.h"
#include "tests/support/trial.h"
#include "tests/support/weights.h"

enum { POSITIONS = KV_BLOCK_POSITIONS };

/* Each position of one block attends with one head. One dimension of the keys and values is an outlier, of this size.
 */
static void attend_block(enum kv_type type, uint32_t head_size, float outlier, float *outputs)
{
    static struct workspace workspace;
    static float vectors[POSITIONS][3][HEAD_SIZE_LIMIT];
    random_floats(1, (float *)vectors, sizeof vectors / sizeof(float));
    uint8_t *head = malloc(kv_head_bytes(type, head_size));
    struct query queries[POSITIONS];
    for (uint32_t p = 0; p < POSITIONS; p++) {
        vectors[p][1][5] = vectors[p][2][5] = outlier;
        ref_vectors.store(type, head, p, vectors[p][1], vectors[p][2], head_size);
        queries[p] = (struct query){vectors[p][0], outputs + p * head_size, .position = p};
    }
    struct query_group group = {queries, POSITIONS, &head, 0, head_size, 3 / sqrtf((float)head_size), .kv_type = type};
    ref_vectors.attend(&group, workspace.scratch);
    free(head);
}

/* Against F16, as a share of the outputs' size without the outlier. */
static double loss_of(enum kv_type type, uint32_t head_size, float outlier)
{
    static float got[POSITIONS * HEAD_SIZE_LIMIT], expected[POSITIONS * HEAD_SIZE_LIMIT];
    attend_block(type, head_size, outlier, got);
    attend_block(KV_F16, head_size, outlier, expected);
    double errors = 0, squares = 0;
    for (size_t i = 0; i < (size_t)POSITIONS * head_size; i++) {
        errors += pow(got[i] - expected[i], 2);
        squares += i % head_size == 5 ? 0 : pow(expected[i], 2);
    }
    return sqrt(errors / squares);
}

/* Rounding to steps of a 127th or an 8th of a peak of about three deviations loses 0.7% or 11% of a key, and as much
 * of a value. */
Test(attention, coded_types_lose_what_their_bits_must_at_every_head_size)
{
    for (uint32_t head_size = HEAD_SIZE_UNIT; head_size <= HEAD_SIZE_LIMIT; head_size += 3 * HEAD_SIZE_UNIT) {
        double q8 = loss_of(KV_Q8, head_size, 0), q4 = loss_of(KV_Q4, head_size, 0);
        cr_assert(q8 < 0.012 && q4 < 0.19, "heads of %u lose %g and %g", head_size, q8, q4);
    }
}

/* Unturned, the outlier would set a step of 1, and all other dimensions would become ±0.5. */
Test(attention, an_outlier_does_not_drown_the_other_dimensions)
{
    double loss = loss_of(KV_Q4, 128, 8);
    cr_assert_lt(loss, 0.25, "it loses %g", loss);
}

Test(attention, a_position_touches_only_its_own_bytes)
{
    enum { HEAD_SIZE = 48 };
    for (enum kv_type type = 0; type < KV_TYPE_COUNT; type++) {
        size_t bytes = kv_head_bytes(type, HEAD_SIZE);
        uint8_t *heads[] = {malloc(bytes), malloc(bytes)};
        for (int backward = 0; backward <= 1; backward++) {
            memset(heads[backward], backward ? 0xff : 0, bytes);
            for (uint32_t i = 0; i < POSITIONS; i++) {
                uint32_t slot = backward ? POSITIONS - 1 - i : i;
                float vectors[2 * HEAD_SIZE];
                random_floats(slot, vectors, COUNT_OF(vectors));
                ref_vectors.store(type, heads[backward], slot, vectors, vectors + HEAD_SIZE, HEAD_SIZE);
            }
        }
        cr_assert(memcmp(heads[0], heads[1], bytes) == 0, "%s", kv_type_infos[type].name);
        free(heads[0]);
        free(heads[1]);
    }
}

/* What the back end asked of its kernels. A visit is that of a group to a block. */
static struct {
    const struct vector_kernels *real;
    atomic_uint group_count, range_count, visit_count, join_count;
} spy;

static void spy_attend(const struct query_group *group, void *scratch)
{
    spy.group_count++;
    spy.real->attend(group, scratch);
}

static void spy_attend_apart(const struct query_group *group, uint32_t first, uint32_t end, void *scratch)
{
    spy.range_count++;
    spy.visit_count += end - first;
    spy.real->attend_apart(group, first, end, scratch);
}

static void spy_join(enum kv_type type, struct partial *joined, struct partial *partials, uint32_t count,
                     uint32_t head_size, float *output)
{
    spy.join_count++;
    spy.real->join(type, joined, partials, count, head_size, output);
}

static struct backend *open_spied(const char *isa, unsigned thread_count)
{
    static struct vector_kernels spied;
    struct error error;
    struct backend *backend;
    ASSERT_OK(cpu_backend_open(isa, thread_count, (struct numa_choice){0}, &backend, &error));
    spy.real = cpu_of(backend)->vectors;
    spy.group_count = spy.range_count = spy.visit_count = spy.join_count = 0;
    spied = *spy.real;
    spied.attend = spy_attend;
    spied.attend_apart = spy_attend_apart;
    spied.join = spy_join;
    cpu_of(backend)->vectors = &spied;
    return backend;
}

Test(attention, the_deep_checks_go_through_waves_with_the_plain_kernels_too)
{
    struct backend *backend = open_spied("ref", 3);
    check_backend_deep_attention(backend);
    cr_assert(spy.group_count == 0 && spy.range_count > 0);
    backend->ops->destroy(backend);
}

enum { HEADS = 32, KV_HEADS = 4, HEAD_SIZE = 128, QUERY_FLOATS = HEADS * HEAD_SIZE, BLOCK_LIMIT = 250, ROW_LIMIT = 16 };

/* The last rows of a sequence, whose blocks are a few that repeat. Returns the last row's output. */
static const float *attend_at(unsigned thread_count, uint32_t block_count, uint32_t row_count)
{
    static uint16_t memory[8][2 * KV_HEADS * KV_BLOCK_POSITIONS * HEAD_SIZE];
    static float inputs[ROW_LIMIT * QUERY_FLOATS], outputs[ROW_LIMIT * QUERY_FLOATS];
    random_weights(1, TYPE_F16, memory, sizeof memory / sizeof(uint16_t));
    random_floats(2, inputs, COUNT_OF(inputs));
    memset(outputs, 0, sizeof outputs);
    uint8_t *blocks[BLOCK_LIMIT];
    for (uint32_t b = 0; b < block_count; b++)
        blocks[b] = (uint8_t *)memory[b + 1 == block_count ? 0 : 1 + scramble(b) % (COUNT_OF(memory) - 1)];
    struct row_place places[ROW_LIMIT];
    for (uint32_t row = 0; row < row_count; row++)
        places[row] = (struct row_place){block_count * KV_BLOCK_POSITIONS - row_count + row, 0};

    struct attention attention = {outputs,   inputs, inputs,   inputs,    places, blocks,           0,
                                  row_count, HEADS,  KV_HEADS, HEAD_SIZE, 0.5f,   .kv_type = KV_F16};
    struct backend *backend = open_spied(NULL, thread_count);
    backend->ops->attend(backend, &attention);
    backend->ops->destroy(backend);
    return outputs + (row_count - 1) * QUERY_FLOATS;
}

Test(attention, one_deep_row_feeds_many_threads_and_reads_each_block_once)
{
    static float expected[QUERY_FLOATS];
    memcpy(expected, attend_at(1, BLOCK_LIMIT, 1), sizeof expected);
    cr_assert_eq(spy.group_count, KV_HEADS);
    for (unsigned thread_count = 3; thread_count <= 48; thread_count *= 4) {
        assert_same_floats(attend_at(thread_count, BLOCK_LIMIT, 1), expected, QUERY_FLOATS, "in waves");
        cr_assert_eq(spy.visit_count, KV_HEADS * BLOCK_LIMIT);
        cr_assert_geq(spy.range_count, 4 * thread_count);
        cr_assert_eq(spy.join_count > HEADS, thread_count < 48, "more threads bring room for longer waves");
    }
}

Test(attention, waves_are_left_out_where_they_would_not_pay)
{
    static const struct {
        unsigned thread_count;
        uint32_t block_count, row_count;
    } cases[] = {{2, 40, 1}, {16, 8, 1}, {8, 20, 8}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        attend_at(cases[i].thread_count, cases[i].block_count, cases[i].row_count);
        cr_assert(spy.range_count == 0 && spy.group_count >= cases[i].thread_count, "case %zu", i);
    }
}

/* One row at the end of a context whose blocks are all the same but the last. */
static void attend_latent(unsigned thread_count, uint32_t head_count, uint32_t block_count, float *output)
{
    static uint16_t memory[2][KV_BLOCK_POSITIONS * HEAD_SIZE_LIMIT];
    static float inputs[128 * HEAD_SIZE_LIMIT];
    random_weights(1, TYPE_F16, memory, sizeof memory / sizeof(uint16_t));
    random_floats(2, inputs, COUNT_OF(inputs));
    uint8_t *blocks[BLOCK_LIMIT];
    for (uint32_t b = 0; b < block_count; b++)
        blocks[b] = (uint8_t *)memory[b + 1 == block_count];
    struct row_place place = {block_count * KV_BLOCK_POSITIONS - 9, 0};
    struct attention attention = {
        output, inputs, inputs, NULL, &place, blocks, 0, 1, head_count, 1, HEAD_SIZE_LIMIT, 0.1f, .latent_size = 512};
    struct backend *backend = open_spied(NULL, thread_count);
    backend->ops->attend(backend, &attention);
    backend->ops->destroy(backend);
}

Test(attention, one_deep_row_on_one_latent_head_feeds_every_thread)
{
    enum { BLOCK_COUNT = 40 };
    static float got[128 * 512], expected[128 * 512];
    for (uint32_t head_count = 20; head_count <= 128; head_count += 108) {
        attend_latent(1, head_count, BLOCK_COUNT, expected);
        for (unsigned thread_count = 4; thread_count <= 32; thread_count *= 2) {
            attend_latent(thread_count, head_count, BLOCK_COUNT, got);
            assert_same_floats(got, expected, (size_t)head_count * 512, "latent");
            cr_assert_geq(spy.group_count + spy.range_count, thread_count);
            cr_assert(spy.group_count == 0 || head_count / spy.group_count >= 16, "small groups transpose too often");
        }
    }
}
