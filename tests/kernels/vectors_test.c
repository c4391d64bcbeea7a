/* Each set of vector kernels against the reference, on hard values. Buffers have their exact size, for ASan. */
#include <criterion/criterion.h>

#include "kernels/cpu/cpu.h"
#include "kernels/formulas.h"
#include "kernels/unpack.h"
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

static void check_swiglu(const struct vector_kernels *kernels)
{
    enum { COUNT = 100003 };
    float *gate = hard_floats(1, COUNT), *got = hard_floats(2, COUNT), *expected = hard_floats(2, COUNT);
    for (size_t i = 0; i < COUNT_OF(edges); i++)
        got[i] = expected[i] = 1.5f;
    kernels->swiglu(got, gate, COUNT);
    ref_vectors.swiglu(expected, gate, COUNT);
    assert_same_floats(got, expected, COUNT, "swiglu");
    free(gate);
    free(got);
    free(expected);
}

enum { HEAD_SIZE = 48, BLOCK_FLOATS = KV_BLOCK_POSITIONS * HEAD_SIZE };

static void store_block(const struct vector_kernels *kernels, float stored[2 * BLOCK_FLOATS])
{
    uint16_t head[2 * BLOCK_FLOATS];
    float *keys = hard_floats(3, BLOCK_FLOATS), *values = hard_floats(4, BLOCK_FLOATS);
    for (uint32_t slot = 0; slot < KV_BLOCK_POSITIONS; slot++)
        kernels->store(head, slot, keys + slot * HEAD_SIZE, values + slot * HEAD_SIZE, HEAD_SIZE);
    type_widen(TYPE_F16, head, COUNT_OF(head), stored);
    free(keys);
    free(values);
}

static void check_store(const struct vector_kernels *kernels)
{
    float got[2 * BLOCK_FLOATS], expected[2 * BLOCK_FLOATS];
    store_block(kernels, got);
    store_block(&ref_vectors, expected);
    assert_same_floats(got, expected, COUNT_OF(got), "store");
}

/* Attends with runs of `run` queries at one position, in no order, from scratch memory that is full of NaN. */
static void attend_runs(const struct vector_kernels *kernels, uint32_t run, float outputs[QUERY_LIMIT][HEAD_SIZE])
{
    static struct workspace workspace;
    static uint16_t halves[3][2 * BLOCK_FLOATS];
    static float vectors[QUERY_LIMIT][HEAD_SIZE];
    memset(&workspace, 0xff, sizeof workspace);
    random_weights(run, TYPE_F16, halves, sizeof halves / sizeof(uint16_t));
    random_floats(run, (float *)vectors, sizeof vectors / sizeof(float));

    struct query queries[QUERY_LIMIT];
    for (uint32_t q = 0; q < QUERY_LIMIT; q++)
        queries[q] = (struct query){vectors[q], outputs[q], scramble(run * 100 + q / run) % (3 * KV_BLOCK_POSITIONS)};
    uint8_t *blocks[] = {(uint8_t *)halves[1], (uint8_t *)halves[2], (uint8_t *)halves[0]};
    struct query_group group = {queries, QUERY_LIMIT, blocks, 0, HEAD_SIZE, run % 2 ? 0.7f : -9.0f};
    kernels->attend(&group, workspace.scratch);
}

static void check_every_tile_height(const struct vector_kernels *kernels)
{
    for (uint32_t run = 1; run <= 9; run++) {
        float got[QUERY_LIMIT][HEAD_SIZE], expected[QUERY_LIMIT][HEAD_SIZE];
        attend_runs(kernels, run, got);
        attend_runs(&ref_vectors, run, expected);
        assert_same_floats((float *)got, (float *)expected, sizeof got / sizeof(float), "attend");
    }
}

static void check_kernels(const struct vector_kernels *kernels)
{
    check_swiglu(kernels);
    check_store(kernels);
    check_every_tile_height(kernels);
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
