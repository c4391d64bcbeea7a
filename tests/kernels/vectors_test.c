/* Each set of vector kernels against the reference, on hard values. Buffers have their exact size, for ASan. */
#include <criterion/criterion.h>

#include "kernels/cpu/cpu.h"
#include "kernels/formulas.h"
#include "tests/kernels/emulated_vectors.h"
#include "tests/support/backend_checks.h"
#include "tests/support/scratch.h"
#include "tests/support/trial.h"
#include "tests/support/weights.h"

static const float edges[] = {0.0f,     -0.0f,      INFINITY,     -INFINITY,  NAN,        87.0f,     87.00001f,
                              -88.0f,   -88.00001f, 1e30f,        -1e30f,     1e-40f,     65504.0f,  65519.996f,
                              65520.0f, 0x1p-25f,   0x1.002p-25f, 0x1.8p-24f, 0x1.002p0f, 0x1.006p0f};

/* Floats of every size from 2^-30 to 2^17, after the edge cases. */
static float *hard_floats(uint64_t seed, size_t count)
{
    float *values = malloc(count * sizeof *values);
    random_floats(seed, values, count);
    for (size_t i = 0; i < count; i++)
        values[i] = i < COUNT_OF(edges) ? edges[i] : ldexpf(values[i], (int)(scramble(seed + i) % 48) - 30);
    return values;
}

/* Every edge case of a gate meets every one of a value. */
static void check_activation(const struct vector_kernels *kernels, enum activation activation)
{
    enum { COUNT = 30003, EDGE_COUNT = COUNT_OF(edges) };
    float *gate = hard_floats(1, COUNT), *got = hard_floats(2, COUNT), *expected = hard_floats(2, COUNT);
    for (size_t i = 0; i < (size_t)EDGE_COUNT * EDGE_COUNT; i++) {
        gate[i] = edges[i % EDGE_COUNT];
        got[i] = expected[i] = edges[i / EDGE_COUNT];
    }
    kernels->activate(activation, got, gate, COUNT);
    ref_vectors.activate(activation, expected, gate, COUNT);
    assert_same_floats(got, expected, COUNT, "activate");
    free(gate);
    free(got);
    free(expected);
}

static void check_cap(const struct vector_kernels *kernels)
{
    enum { COUNT = 10003 };
    float *got = hard_floats(5, COUNT), *expected = hard_floats(5, COUNT);
    kernels->cap(got, 30, COUNT);
    ref_vectors.cap(expected, 30, COUNT);
    assert_same_floats(got, expected, COUNT, "cap");
    free(got);
    free(expected);
}

/* Each code has a column of its own, so that NaN drowns no other. */
static void check_every_fp8_code(const struct vector_kernels *kernels)
{
    enum { ROWS = 16, WIDTH = 256 };
    static struct workspace workspace;
    static const float scale = 0.37f, input[ROWS] = {1};
    uint8_t codes[ROWS][WIDTH] = {0};
    for (int i = 0; i < WIDTH; i++)
        codes[0][i] = i;
    struct matrix weights = {codes, TYPE_FP8, ROWS, WIDTH, WIDTH, {&scale, .row_shift = 31, .column_shift = 31}};
    float got[WIDTH], expected[WIDTH];
    kernels->multiply_transposed(&weights, (const float *[]){input}, 1, got, WIDTH, workspace.scratch);
    ref_vectors.multiply_transposed(&weights, (const float *[]){input}, 1, expected, WIDTH, workspace.scratch);
    assert_same_floats(got, expected, WIDTH, "FP8");
}

/* The first positions have the edge cases, and the last are zero, tiny and huge. */
static uint8_t *stored_block(const struct vector_kernels *kernels, enum kv_type type, uint32_t head_size)
{
    size_t count = (size_t)KV_BLOCK_POSITIONS * head_size;
    float *keys = hard_floats(3, count), *values = hard_floats(4, count);
    for (size_t d = 0; d < head_size; d++) {
        keys[count - 1 - d] = 0;
        values[count - 1 - d] *= 0x1p-120f;
        values[count - 1 - d - head_size] *= 0x1p110f;
    }
    keys[4] = values[4] = 1; /* which NaN a half becomes is left open */
    uint8_t *head = malloc(kv_head_bytes(type, head_size));
    for (uint32_t slot = 0; slot < KV_BLOCK_POSITIONS; slot++)
        kernels->store(type, head, slot, keys + slot * head_size, values + slot * head_size, head_size);
    free(keys);
    free(values);
    return head;
}

static void check_store(const struct vector_kernels *kernels, enum kv_type type)
{
    static const uint32_t head_sizes[] = {16, 48, 64, 80, 496, HEAD_SIZE_LIMIT};
    for (const uint32_t *size = head_sizes; size < head_sizes + COUNT_OF(head_sizes); size++) {
        uint8_t *got = stored_block(kernels, type, *size), *expected = stored_block(&ref_vectors, type, *size);
        cr_assert(memcmp(got, expected, kv_head_bytes(type, *size)) == 0, "heads of %u in %s", *size,
                  kv_type_infos[type].name);
        free(got);
        free(expected);
    }
}

enum { HEAD_SIZE = 48, BLOCK_COUNT = 3 };

static uint8_t *random_block(enum kv_type type, uint64_t seed)
{
    uint8_t *head = malloc(kv_head_bytes(type, HEAD_SIZE));
    for (uint32_t slot = 0; slot < KV_BLOCK_POSITIONS; slot++) {
        float key_and_value[2 * HEAD_SIZE];
        random_floats(seed * KV_BLOCK_POSITIONS + slot, key_and_value, COUNT_OF(key_and_value));
        ref_vectors.store(type, head, slot, key_and_value, key_and_value + HEAD_SIZE, HEAD_SIZE);
    }
    return head;
}

/* The last block first, and then the others. */
static void attend_in_steps(const struct vector_kernels *kernels, const struct query_group *group,
                            struct query *queries, void *scratch)
{
    size_t query_bytes = (1 + BLOCK_COUNT) * partial_bytes(HEAD_SIZE);
    struct partial *partials = aligned_alloc(alignof(struct partial), QUERY_LIMIT * query_bytes);
    memset(partials, 0, QUERY_LIMIT * query_bytes);
    for (size_t q = 0; q < QUERY_LIMIT; q++)
        queries[q].partials = partial_at(partials, HEAD_SIZE, q * (1 + BLOCK_COUNT) + BLOCK_COUNT);
    kernels->attend_apart(group, BLOCK_COUNT - 1, BLOCK_COUNT, scratch);
    for (size_t q = 0; q < QUERY_LIMIT; q++)
        queries[q].partials = partial_at(partials, HEAD_SIZE, q * (1 + BLOCK_COUNT) + 1);
    kernels->attend_apart(group, 0, BLOCK_COUNT - 1, scratch);
    for (size_t q = 0; q < QUERY_LIMIT; q++) {
        struct partial *joined = partial_at(partials, HEAD_SIZE, q * (1 + BLOCK_COUNT));
        joined->peak = -INFINITY;
        kernels->join(group->kv_type, joined, partial_at(joined, HEAD_SIZE, 1),
                      queries[q].position / KV_BLOCK_POSITIONS + 1, HEAD_SIZE, queries[q].output);
    }
    free(partials);
}

/* Attends with runs of `run` queries at one position, in no order, from scratch memory that is full of NaN. */
static void attend_runs(const struct vector_kernels *kernels, enum kv_type type, uint32_t run, bool in_steps,
                        float outputs[QUERY_LIMIT][HEAD_SIZE])
{
    static struct workspace workspace;
    static float vectors[QUERY_LIMIT][HEAD_SIZE];
    memset(&workspace, 0xff, sizeof workspace);
    memset(outputs, 0xff, sizeof vectors);
    random_floats(run, (float *)vectors, sizeof vectors / sizeof(float));
    uint8_t *blocks[BLOCK_COUNT];
    for (uint32_t b = 0; b < BLOCK_COUNT; b++)
        blocks[b] = random_block(type, run * BLOCK_COUNT + b);

    struct query queries[QUERY_LIMIT];
    for (uint32_t q = 0; q < QUERY_LIMIT; q++) {
        uint32_t position = scramble(run * 100 + q / run) % (BLOCK_COUNT * KV_BLOCK_POSITIONS);
        queries[q] = (struct query){vectors[q], outputs[q], .position = position};
    }
    struct query_group group = {queries, QUERY_LIMIT, blocks, 0, HEAD_SIZE, run % 2 ? 0.7f : -9.0f, .kv_type = type};
    if (in_steps)
        attend_in_steps(kernels, &group, queries, workspace.scratch);
    else
        kernels->attend(&group, workspace.scratch);
    for (uint32_t b = 0; b < BLOCK_COUNT; b++)
        free(blocks[b]);
}

static void check_every_tile_height(const struct vector_kernels *kernels, enum kv_type type)
{
    for (uint32_t run = 1; run <= 9; run++) {
        float got[QUERY_LIMIT][HEAD_SIZE], expected[QUERY_LIMIT][HEAD_SIZE];
        attend_runs(&ref_vectors, type, run, false, expected);
        for (int in_steps = 0; in_steps <= 1; in_steps++) {
            attend_runs(kernels, type, run, in_steps, got);
            assert_same_floats((float *)got, (float *)expected, sizeof got / sizeof(float), kv_type_infos[type].name);
        }
    }
}

static void check_kernels(const struct vector_kernels *kernels)
{
    for (enum activation activation = 0; activation <= ACTIVATION_SIGMOID; activation++)
        check_activation(kernels, activation);
    check_cap(kernels);
    check_every_fp8_code(kernels);
    for (enum kv_type type = 0; type < KV_TYPE_COUNT; type++) {
        check_store(kernels, type);
        check_every_tile_height(kernels, type);
    }
}

/* For a set that backend_test.c may not reach. */
static void check_kernels_and_backend(const struct vector_kernels *kernels)
{
    check_kernels(kernels);

    struct error error;
    struct backend *backend;
    ASSERT_OK(cpu_backend_open("ref", 1, (struct numa_choice){0}, &backend, &error));
    cpu_of(backend)->vectors = kernels;
    check_backend_attention(backend);
    check_backend_vectors(backend);
    backend->ops->destroy(backend);
}

#ifdef __x86_64__
Test(vectors, avx2_gives_the_reference_bits)
{
    if (!isa_runs(ISA_AVX2, isa_detect()))
        cr_skip_test("this processor lacks AVX2");
    check_kernels(&avx2_vectors);
}

Test(vectors, avx512_gives_the_reference_bits)
{
    if (!isa_runs(ISA_AVX512, isa_detect()))
        cr_skip_test("this processor lacks AVX-512; the emulated test covers the same code");
    check_kernels(&avx512_vectors);
}

Test(vectors, emulated_avx512_gives_the_reference_bits)
{
    check_kernels_and_backend(&emulated_avx512_vectors);
}
#elif defined(__aarch64__)
Test(vectors, neon_gives_the_reference_bits)
{
    if (!isa_runs(ISA_NEON, isa_detect()))
        cr_skip_test("this processor lacks NEON's dot products");
    check_kernels_and_backend(&neon_vectors);
}
#endif
