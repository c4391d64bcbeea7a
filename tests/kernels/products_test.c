#include <criterion/criterion.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kernels/cpu/isa.h"
#include "kernels/unpack.h"
#include "tests/kernels/emulated_products.h"
#include "tests/support/weights.h"

#define UNTOUCHED 12345.0f

enum { OUTPUT_GAP = 3 };

struct shape {
    uint32_t row_count, width, token_count;
    uint32_t gap_bytes; /* between rows */
};

/* Weights that touch an unreadable page, and inputs for them. */
struct problem {
    struct matrix weights;
    uint32_t token_count;
    float *values;
    uint8_t *scales, *mapping;
    size_t mapping_bytes;
};

enum guard { GUARD_AFTER, GUARD_BEFORE };

static float random_value(uint64_t *seed)
{
    return (float)(int32_t)scramble(++*seed) * 0x1p-31f;
}

static uint8_t *block_at(const struct problem *problem, uint32_t row, uint32_t block)
{
    const struct matrix *weights = &problem->weights;
    return (uint8_t *)weights->data + row * weights->row_bytes + (size_t)block * type_infos[weights->type].block_bytes;
}

/* Sets a float weight, or the floats of a block that has any. */
static void set_scale(enum weight_type type, uint8_t *block, float value)
{
    if (!type_has_scales_apart(type))
        type_set_scales(type, block, value, value * 0.7f);
}

/* Every byte of the weights but their scales is `byte`, or random if that is negative. */
static void fill_weights(struct problem *problem, int byte, uint64_t *seed)
{
    const struct type_info *info = &type_infos[problem->weights.type];
    for (uint32_t r = 0; r < problem->weights.row_count; r++)
        for (uint32_t b = 0; b < problem->weights.width / info->block_weights; b++) {
            uint8_t *block = block_at(problem, r, b);
            for (uint32_t i = 0; i < info->block_bytes; i++)
                block[i] = (uint8_t)(byte < 0 ? scramble(++*seed) : (uint64_t)byte);
            set_scale(problem->weights.type, block, random_value(seed));
            if (problem->weights.type == TYPE_FP8 && byte < 0) /* no NaN */
                random_weights(++*seed, TYPE_FP8, block, info->block_weights);
        }
}

/* The width is rounded up to whole blocks. */
static struct problem make_problem(enum weight_type type, struct shape shape, enum guard guard)
{
    uint32_t width = (uint32_t)align_up(shape.width, type_infos[type].block_weights);
    size_t row_bytes = type_bytes(type, width) + shape.gap_bytes, bytes = shape.row_count * row_bytes - shape.gap_bytes;
    size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE), open_bytes = align_up(bytes, page_bytes);
    struct problem problem = {.token_count = shape.token_count, .mapping_bytes = open_bytes + 2 * page_bytes};
    problem.mapping = mmap(NULL, problem.mapping_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    cr_assert_neq(problem.mapping, MAP_FAILED);
    cr_assert_eq(mprotect(problem.mapping + page_bytes, open_bytes, PROT_READ | PROT_WRITE), 0);
    uint8_t *data = problem.mapping + page_bytes + (guard == GUARD_AFTER ? open_bytes - bytes : 0);
    problem.weights = (struct matrix){data, type, shape.row_count, width, .row_bytes = row_bytes};

    uint64_t seed = scramble(bytes + shape.token_count);
    fill_weights(&problem, -1, &seed);
    if (type_has_scales_apart(type))
        problem.scales = random_scales(seed, &problem.weights, &(size_t){0});
    problem.values = calloc((size_t)shape.token_count * width, sizeof(float));
    for (size_t i = 0; i < (size_t)shape.token_count * width; i++)
        problem.values[i] = random_value(&seed) * (float)(1 + i / 32 % 5);
    return problem;
}

static void free_problem(struct problem *problem)
{
    munmap(problem->mapping, problem->mapping_bytes);
    free(problem->scales);
    free(problem->values);
}

static size_t output_stride(const struct problem *problem)
{
    return problem->weights.row_count + OUTPUT_GAP;
}

/* The caller frees the output. */
static float *solve(const struct product_kernels *set, const struct problem *problem)
{
    enum input_form form = type_infos[problem->weights.type].form;
    uint32_t width = problem->weights.width;
    void **rows = calloc(problem->token_count, sizeof *rows);
    for (size_t t = 0; t < problem->token_count; t++) {
        size_t bytes = input_row_bytes(form, width);
        rows[t] = form == FORM_F32 ? malloc(bytes) : aligned_alloc(64, bytes);
        if (form == FORM_F32)
            memcpy(rows[t], problem->values + t * width, bytes);
        else
            set->quantize(form, problem->values + t * width, width, rows[t]);
    }
    float *output = calloc(problem->token_count * output_stride(problem), sizeof(float));
    for (size_t i = 0; i < problem->token_count * output_stride(problem); i++)
        output[i] = UNTOUCHED;
    void *scratch = memset(aligned_alloc(64, KERNEL_SCRATCH_BYTES), 0xff, KERNEL_SCRATCH_BYTES);
    set->multiply(&problem->weights, (const void *const *)rows, problem->token_count, output, output_stride(problem),
                  scratch);
    free(scratch);
    for (size_t t = 0; t < problem->token_count; t++)
        free(rows[t]);
    free(rows);
    return output;
}

/* Frees the problem. Where ref's result is not finite, any such result will do. */
static void expect_bits_of_ref(const struct product_kernels *set, struct problem problem)
{
    float *expected = solve(&ref_products, &problem), *found = solve(set, &problem);
    size_t stride = output_stride(&problem);
    for (size_t i = 0; i < problem.token_count * stride; i++)
        if (isfinite(expected[i]) ? float_bits(found[i]) != float_bits(expected[i]) : isfinite(found[i]))
            cr_assert_fail("%s, %u rows of %u, %u tokens: token %zu, row %zu is %a, not %a",
                           type_infos[problem.weights.type].name, problem.weights.row_count, problem.weights.width,
                           problem.token_count, i / stride, i % stride, found[i], expected[i]);
    free(expected);
    free(found);
    free_problem(&problem);
}

static void check_shapes(const struct product_kernels *set, enum weight_type type)
{
    static const struct shape shapes[] = {
        {1, 1, 1, 0},     {1, 15, 2, 0},   {7, 17, 3, 1},    {32, 512, 1, 0},  {33, 700, 1, 3},  {32, 512, 4, 0},
        {17, 290, 5, 7},  {65, 300, 7, 0}, {15, 96, 6, 2},   {9, 257, 11, 5},  {35, 40, 13, 64}, {3, 33, 129, 1},
        {37, 4500, 8, 0}, {2, 64, 262, 0}, {2, 66000, 1, 1}, {2, 66000, 2, 0}, {67, 608, 1, 0},  {32, 96, 1, 0}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        expect_bits_of_ref(set, make_problem(type, shapes[i], GUARD_AFTER));
    for (uint32_t token_count = 1; token_count <= 2; token_count++)
        expect_bits_of_ref(set, make_problem(type, (struct shape){5, 256, token_count, 0}, GUARD_BEFORE));
}

/* The largest codes and scales, all of one sign, would overflow a partial sum that was kept too long. */
static void check_extremes(const struct product_kernels *set, enum weight_type type, uint32_t token_count)
{
    static const uint8_t bytes[] = {0x00, 0x77, 0x7f, 0x80, 0xff};
    for (size_t i = 0; i < COUNT_OF(bytes); i++) {
        struct problem problem =
            make_problem(type, (struct shape){token_count == 1 ? 33 : 3, 512, token_count, 0}, GUARD_AFTER);
        fill_weights(&problem, bytes[i], &(uint64_t){i});
        for (size_t column = 0; column < token_count * 512; column++)
            problem.values[column] = column / 256 % 2 ? -1.0f : 3.0f;
        expect_bits_of_ref(set, problem);
    }
}

/* Zeros, ties in rounding, and values too small to scale. */
static void check_small_inputs(const struct product_kernels *set, enum weight_type type)
{
    struct problem problem = make_problem(type, (struct shape){3, 250, 3, 0}, GUARD_AFTER);
    uint32_t width = problem.weights.width;
    for (uint32_t i = 0; i < width; i++) {
        problem.values[i] = -0.0f;
        problem.values[width + i] = i % 32 ? (float)i / 2 - 64 : 127;
        problem.values[2 * width + i] *= 0x1p-140f;
    }
    expect_bits_of_ref(set, problem);
}

static void check_faults(const struct product_kernels *set, enum weight_type type, uint32_t token_count, float fault)
{
    struct problem problem =
        make_problem(type, (struct shape){token_count == 1 ? 33 : 3, 512, token_count, 0}, GUARD_AFTER);
    set_scale(type, block_at(&problem, 1, 1), fault);
    if (type == TYPE_FP8)
        *block_at(&problem, 1, 1) = isnan(fault) ? 0x7f : 0xff;
    bool holds_fault = type == TYPE_FP8 || !type_has_scales_apart(type);
    float *output = solve(set, &problem);
    cr_assert(isfinite(output[0]) && !isfinite(output[1]) == holds_fault && isfinite(output[2]), "%s",
              type_infos[type].name);
    free(output);

    problem.values[300] = fault;
    output = solve(set, &problem);
    cr_assert(!isfinite(output[0]) && !isfinite(output[2]), "%s", type_infos[type].name);
    free(output);
    expect_bits_of_ref(set, problem);
}

static void check_set(const struct product_kernels *set)
{
    for (enum weight_type type = 0; type < TYPE_COUNT; type++) {
        check_shapes(set, type);
        check_small_inputs(set, type);
        for (uint32_t token_count = 1; token_count <= 5; token_count += 4) {
            check_extremes(set, type, token_count);
            check_faults(set, type, token_count, NAN);
            check_faults(set, type, token_count, -INFINITY);
        }
    }
}

static void check_native(const struct product_kernels *set, enum isa_feature feature)
{
    if (!isa_runs(feature, isa_detect()))
        cr_skip_test("this processor lacks that instruction set");
    check_set(set);
}

#ifdef __x86_64__
Test(products, avx2_gives_the_bits_of_ref)
{
    check_native(&avx2_products, ISA_AVX2);
}

Test(products, avxvnni_gives_the_bits_of_ref)
{
    check_native(&avxvnni_products, ISA_AVXVNNI);
}

Test(products, avx512_gives_the_bits_of_ref)
{
    check_native(&avx512_products, ISA_AVX512);
}

Test(products, emulated_avx512_gives_the_bits_of_ref)
{
    check_set(&emulated_avx512_products);
}
#elif defined(__aarch64__)
Test(products, neon_gives_the_bits_of_ref)
{
    check_native(&neon_products, ISA_NEON);
}
#endif

/* Rounding an input to int8 moves it by up to half a step, evenly spread: a deviation of step / sqrt(12). */
static void expect_near_exact(const struct problem *problem, const float *weights, const float *values, float found)
{
    const struct type_info *info = &type_infos[problem->weights.type];
    double exact = 0, magnitude = 0, variance = 0;
    for (uint32_t first = 0; first < problem->weights.width; first += info->block_weights) {
        double peak = 0, squares = 0;
        for (uint32_t i = first; i < first + info->block_weights; i++) {
            exact += (double)weights[i] * values[i];
            magnitude += fabs((double)weights[i] * values[i]);
            squares += (double)weights[i] * weights[i];
            peak = fmax(peak, fabsf(values[i]));
        }
        variance += info->form == FORM_F32 ? 0 : squares * (peak / 127) * (peak / 127) / 12;
    }
    cr_assert_leq(fabs(found - exact), 5 * sqrt(variance) + 1e-6 * magnitude, "%s gives %g for %g", info->name, found,
                  exact);
}

Test(products, ref_is_near_the_product_of_widened_weights)
{
    enum { ROWS = 9, WIDTH = 768, TOKENS = 3 };
    for (enum weight_type type = 0; type < TYPE_COUNT; type++) {
        struct problem problem = make_problem(type, (struct shape){ROWS, WIDTH, TOKENS, 1}, GUARD_AFTER);
        float *output = solve(&ref_products, &problem), weights[WIDTH];
        for (uint32_t r = 0; r < ROWS; r++) {
            matrix_widen(&problem.weights, r, 0, WIDTH, weights);
            for (size_t t = 0; t < TOKENS; t++)
                expect_near_exact(&problem, weights, problem.values + t * WIDTH,
                                  output[t * output_stride(&problem) + r]);
        }
        free(output);
        free_problem(&problem);
    }
}
