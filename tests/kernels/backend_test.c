#include <criterion/criterion.h>
#include <math.h>
#include <sys/mman.h>
#include <unistd.h>

#include "io/log.h"
#include "kernels/cpu/isa.h"
#include "kernels/unpack.h"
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

enum { POSITIONS = 150, HEADS = 6, KV_HEADS = 2, HEAD_SIZE = 32 };

struct prompt {
    float queries[POSITIONS][HEADS][HEAD_SIZE], output[POSITIONS][HEADS][HEAD_SIZE];
    float keys[POSITIONS][KV_HEADS][HEAD_SIZE], values[POSITIONS][KV_HEADS][HEAD_SIZE];
};

/* The largest error of one head's output, against softmax as the textbook has it. */
static double softmax_error(const struct prompt *prompt, int row, int head, double score_scale)
{
    int kv_head = head / (HEADS / KV_HEADS);
    double sums[HEAD_SIZE] = {0}, total = 0, worst = 0;
    for (int p = 0; p <= row; p++) {
        double score = 0;
        for (int d = 0; d < HEAD_SIZE; d++)
            score += (double)prompt->queries[row][head][d] * prompt->keys[p][kv_head][d];
        double weight = exp(score * score_scale);
        total += weight;
        for (int d = 0; d < HEAD_SIZE; d++)
            sums[d] += weight * prompt->values[p][kv_head][d];
    }
    for (int d = 0; d < HEAD_SIZE; d++) {
        double error = fabs(sums[d] / total - prompt->output[row][head][d]);
        worst = isnan(error) ? INFINITY : MAX(worst, error);
    }
    return worst;
}

Test(backend, reference_attention_is_causal_softmax)
{
    enum { KV_FLOATS = POSITIONS * KV_HEADS * HEAD_SIZE };
    static struct prompt prompt;
    static uint16_t halves[2 * KV_FLOATS], memory[3][2 * KV_HEADS * KV_BLOCK_POSITIONS * HEAD_SIZE];
    random_floats(1, (float *)prompt.queries, sizeof prompt.queries / sizeof(float));
    random_weights(2, TYPE_F16, halves, COUNT_OF(halves));
    type_widen(TYPE_F16, halves, KV_FLOATS, (float *)prompt.keys);
    type_widen(TYPE_F16, halves + KV_FLOATS, KV_FLOATS, (float *)prompt.values);
    uint8_t *blocks[] = {NULL, (uint8_t *)memory[2], (uint8_t *)memory[0], (uint8_t *)memory[1]};
    struct row_place places[POSITIONS];
    for (uint32_t p = 0; p < POSITIONS; p++)
        places[p] = (struct row_place){p, 1};

    struct attention attention = {
        .output = (float *)prompt.output,
        .queries = (float *)prompt.queries,
        .keys = (float *)prompt.keys,
        .values = (float *)prompt.values,
        .places = places,
        .blocks = blocks,
        .row_count = POSITIONS,
        .head_count = HEADS,
        .kv_head_count = KV_HEADS,
        .head_size = HEAD_SIZE,
        .score_scale = 1.5f,
    };
    struct backend *backend = open_backend("ref", 1);
    backend->ops->attend(backend, &attention);
    backend->ops->destroy(backend);

    double worst = 0;
    for (int i = 0; i < POSITIONS * HEADS; i++)
        worst = fmax(worst, softmax_error(&prompt, i / HEADS, i % HEADS, attention.score_scale));
    cr_assert_lt(worst, 3e-6, "off by %g", worst);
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
