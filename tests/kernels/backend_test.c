#include <criterion/criterion.h>
#include <math.h>
#include <sys/mman.h>
#include <unistd.h>

#include "io/log.h"
#include "kernels/cpu/cpu.h"
#include "kernels/formulas.h"
#include "tests/support/backend_checks.h"
#include "tests/support/scratch.h"
#include "tests/support/trial.h"
#include "tests/support/weights.h"

static struct backend *open_backend(const char *isa, unsigned thread_count)
{
    struct error error;
    struct backend *backend;
    ASSERT_OK(cpu_backend_open(isa, thread_count, (struct numa_choice){0}, &backend, &error));
    return backend;
}

static void check_all(const char *isa, enum isa_feature feature, unsigned thread_count)
{
    if (!isa_runs(feature, isa_detect()))
        cr_skip_test("this processor lacks %s", isa);
    struct backend *backend = open_backend(isa, thread_count);
    check_backend_products(backend);
    check_backend_attention(backend);
    if (thread_count > 1)
        check_backend_deep_attention(backend);
    check_backend_vectors(backend);
    backend->ops->destroy(backend);
}

Test(backend, avx2_gives_the_reference_bits)
{
    check_all("avx2", ISA_AVX2, 2);
}

Test(backend, avx512_gives_the_reference_bits)
{
    check_all("avx512", ISA_AVX512, 1);
}

Test(backend, many_threads_give_the_bits_of_one)
{
    check_all(NULL, ISA_PLAIN, 19);
}

/* The comparisons above have the back end on both sides. This one has the bare kernels on one. */
Test(backend, products_cut_into_tiles_equal_whole_ones)
{
    enum { ROWS = 150, WIDTH = 20, TOKENS = 301, STRIDE = ROWS + 1 };
    static float weights[2][ROWS][WIDTH], values[TOKENS][WIDTH], got[TOKENS][STRIDE], up[TOKENS][STRIDE],
        gate[TOKENS][STRIDE];
    random_floats(1, (float *)weights, sizeof weights / sizeof(float));
    random_floats(2, (float *)values, sizeof values / sizeof(float));
    uint32_t picks[TOKENS];
    const void *inputs[TOKENS];
    for (uint32_t t = 0; t < TOKENS; t++) {
        picks[t] = scramble(t) % TOKENS;
        inputs[t] = values[picks[t]];
    }
    struct product product = {
        .weights = {weights[0], TYPE_F32, ROWS, WIDTH, .row_bytes = sizeof weights[0][0]},
        .gate = {weights[1], TYPE_F32, ROWS, WIDTH, .row_bytes = sizeof weights[0][0]},
        .input = {{values}, TOKENS, WIDTH},
        .picks = picks,
        .token_count = TOKENS,
        .output = (float *)got,
        .output_stride = STRIDE,
    };
    ref_products.multiply(&product.weights, inputs, TOKENS, (float *)up, STRIDE, NULL);
    ref_products.multiply(&product.gate, inputs, TOKENS, (float *)gate, STRIDE, NULL);
    ref_vectors.activate(ACTIVATION_SILU, (float *)up, (float *)gate, (size_t)TOKENS * STRIDE);

    struct backend *backend = open_backend(NULL, 3);
    backend->ops->multiply(backend, &product, 1);
    assert_same_floats((float *)got, (float *)up, (size_t)TOKENS * STRIDE, "gated product");
    backend->ops->destroy(backend);
}

/* What the back end asked of its products. */
static struct {
    size_t row_count;
    bool saw_gaps;
} spy;

static void spy_multiply(const struct matrix *weights, const void *const *inputs, uint32_t token_count, float *output,
                         size_t output_stride, void *scratch)
{
    spy.row_count += weights->row_count;
    spy.saw_gaps |= weights->row_bytes != type_bytes(weights->type, weights->width);
    ref_products.multiply(weights, inputs, token_count, output, output_stride, scratch);
}

Test(backend, interleaved_gate_and_up_are_read_once_in_order)
{
    enum { ROWS = 150, WIDTH = 64, TOKENS = 70 };
    static uint8_t codes[ROWS][2][WIDTH / 2], scales[1 + ROWS][2][WIDTH / 32];
    static float values[TOKENS][WIDTH], biases[2][ROWS], got[TOKENS][ROWS], parts[2][TOKENS][ROWS];
    static alignas(64) uint8_t quantized[TOKENS][128];
    random_weights(1, TYPE_MXFP4_PACKED, codes, 2 * sizeof codes);
    random_floats(2, (float *)values, sizeof values / sizeof(float));
    random_floats(3, (float *)biases, sizeof biases / sizeof(float));
    for (size_t i = 0; i < sizeof scales; i++)
        ((uint8_t *)scales)[i] = 124 + scramble(i) % 4;
    struct backend *backend = open_backend("ref", 1);
    struct product plain[2];
    for (int i = 0; i < 2; i++)
        plain[i] = (struct product){
            .weights = {codes[0][i],
                        TYPE_MXFP4_PACKED,
                        ROWS,
                        WIDTH,
                        sizeof codes[0],
                        {scales[0][i], NULL, sizeof scales[0], 1, SCALE_E8M0, .column_shift = 5}},
            .input = {{values, quantized}, TOKENS, WIDTH},
            .token_count = TOKENS,
            .output = (float *)parts[i],
            .output_stride = ROWS,
        };
    backend->ops->quantize(backend, &plain[0].input, 1);
    backend->ops->multiply(backend, plain, 2);
    for (size_t t = 0; t < TOKENS; t++)
        for (size_t r = 0; r < ROWS; r++)
            parts[1][t][r] =
                activated(ACTIVATION_CLAMPED, parts[0][t][r] + biases[0][r], parts[1][t][r] + biases[1][r]);

    struct product gated = plain[1];
    gated.gate = plain[0].weights;
    gated.gate_bias = biases[0];
    gated.bias = biases[1];
    gated.activation = ACTIVATION_CLAMPED;
    gated.output = (float *)got;
    const struct product_kernels spied = {ref_products.quantize, spy_multiply};
    cpu_of(backend)->products = &spied;
    backend->ops->multiply(backend, &gated, 1);
    assert_same_floats((float *)got, (float *)parts[1], (size_t)TOKENS * ROWS, "interleaved product");
    cr_assert(spy.row_count == (size_t)2 * ROWS && !spy.saw_gaps);
    backend->ops->destroy(backend);
}

Test(backend, large_buffers_take_no_more_pages_than_they_need)
{
    struct backend *backend = open_backend("ref", 1);
    size_t page_bytes = sysconf(_SC_PAGESIZE), bytes = 4 * MIB + page_bytes / 2;
    char *buffer = backend->ops->allocate(backend, bytes);
    cr_assert(buffer && (uintptr_t)buffer % 256 == 0);
    memset(buffer, 1, bytes);

    char *last_page = buffer + bytes - (uintptr_t)(buffer + bytes) % page_bytes;
    unsigned char resident;
    cr_assert_eq(mincore(last_page, 1, &resident), 0);
    cr_assert_neq(mincore(last_page + page_bytes, 1, &resident), 0, "the mapping goes on past the buffer");
    backend->ops->release(backend, buffer);
    cr_assert_neq(mincore(last_page, 1, &resident), 0, "the system did not get the memory back");

    cr_assert_null(backend->ops->allocate(backend, SIZE_MAX));
    backend->ops->release(backend, NULL);
    backend->ops->destroy(backend);
}

Test(backend, name_tells_the_kernels_and_the_threads)
{
    struct backend *backend = open_backend("ref", 2);
    cr_assert_str_eq(backend->name, "plain C, 2 threads");
    cr_assert_geq(backend->host_bytes, 2 * KERNEL_SCRATCH_BYTES);
    backend->ops->destroy(backend);
}

Test(isa, unknown_name_lists_the_known_ones)
{
    struct error error;
    struct backend *backend;
    cr_assert_eq(cpu_backend_open("sse9", 1, (struct numa_choice){0}, &backend, &error), MISUSED);
    ASSERT_SAYS(error.message, "\"sse9\"");
    ASSERT_SAYS(error.message, "ref");
}

static void keep_line(void *context, const char *line)
{
    error_append(context, "%s\n", line);
}

Test(isa, plain_processor_is_told_that_it_will_be_slow)
{
    struct error error, logged = {""};
    const struct isa *isa;
    log_redirect(keep_line, &logged);
    ASSERT_OK(isa_choose("ref", ISA_PLAIN, &isa, &error));
    cr_assert_str_empty(logged.message);
    ASSERT_OK(isa_choose("auto", ISA_PLAIN, &isa, &error));
    log_redirect(NULL, NULL);
    cr_assert_str_eq(isa->name, "ref");
    ASSERT_SAYS(logged.message, "slow");
}

#ifdef __x86_64__
Test(isa, set_beyond_the_processor_is_refused_and_the_best_named)
{
    struct error error;
    const struct isa *isa;
    cr_assert_eq(isa_choose("avx512", ISA_AVX2, &isa, &error), FAILED);
    ASSERT_SAYS(error.message, "is avx2");
    ASSERT_OK(isa_choose(NULL, ISA_AVX2, &isa, &error));
    cr_assert_str_eq(isa->name, "avx2");
}

Test(isa, set_of_another_kind_of_processor_is_not_called_unknown)
{
    struct error error;
    const struct isa *isa;
    cr_assert_eq(isa_choose("neon", ISA_AVX2, &isa, &error), MISUSED);
    ASSERT_SAYS(error.message, "kind of processor");
    ASSERT_SAYS(error.message, "avx2");
}
#endif
