/* Times the matrix products on one core, over random weights in a pool that no cache holds.
 *
 * Usage: bench-kernels [WORD...]. A word is a type, a set, a matrix's ROWSxWIDTH, slice=ROWS for each call, or
 * `cached`, which uses one matrix over and over to show the arithmetic alone. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

#include "bench/peaks.h"
#include "io/host.h"
#include "kernels/formulas.h"

enum { POOL_BYTES = 512 << 20, HUGE_PAGE_BYTES = 2 << 20, TOKEN_LIMIT = 256, SAMPLE_PRODUCTS = 8 << 20 };

#define SECONDS_PER_LINE 0.7

static const uint32_t token_counts[] = {1, 2, 3, 4, 8, 16, 32, 64, TOKEN_LIMIT};

struct bench {
    uint32_t row_count, width, slice_rows;
    bool is_cached;
    uint8_t *pool;
    size_t position; /* in the pool: it moves on, so nothing is read while still in cache */
    float *values, *output;
    uint8_t *quantized;
    const void *inputs[TOKEN_LIMIT];
    void *scratch;
};

/* Unlike the clock, this stands still while another process has the core. */
static double thread_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static void *allocate(size_t bytes)
{
    bytes = align_up(bytes, HUGE_PAGE_BYTES);
    void *memory = aligned_alloc(HUGE_PAGE_BYTES, bytes);
    if (!memory) {
        fprintf(stderr, "bench-kernels: out of memory\n");
        exit(1);
    }
    madvise(memory, bytes, MADV_HUGEPAGE);
    return memory;
}

static const uint8_t *take_weights(struct bench *bench, size_t bytes)
{
    if (bench->position + bytes > POOL_BYTES)
        bench->position = 0;
    bench->position += bytes;
    return bench->pool + bench->position - bytes;
}

/* As such types are published. */
static const struct scales grids[TYPE_COUNT] = {
    [TYPE_MXFP4_PACKED] = {.type = SCALE_E8M0, .column_shift = 5},
    [TYPE_INT4_PACKED] = {.type = SCALE_BF16, .column_shift = 5},
    [TYPE_INT8_PACKED] = {.type = SCALE_F32, .column_shift = SHIFT_WHOLE},
    [TYPE_FP8] = {.type = SCALE_F32, .row_shift = 7, .column_shift = 7},
    [TYPE_NVFP4_PACKED] = {.type = SCALE_E4M3, .column_shift = 4},
};

static size_t grid_row_bytes(const struct bench *bench, enum weight_type type)
{
    return scale_offset(&grids[type], bench->width - 1) + scale_bytes(grids[type].type);
}

static size_t grid_bytes(const struct bench *bench, enum weight_type type)
{
    size_t row_count = ((bench->row_count - 1) >> grids[type].row_shift) + 1;
    return type_has_scales_apart(type) ? row_count * grid_row_bytes(bench, type) : 0;
}

static size_t matrix_bytes(const struct bench *bench, enum weight_type type)
{
    return align_up(bench->row_count * type_bytes(type, bench->width) + grid_bytes(bench, type), 64);
}

static void multiply_matrix(struct bench *bench, const struct isa *set, enum weight_type type, uint32_t token_count)
{
    const uint8_t *data = bench->is_cached ? bench->pool : take_weights(bench, matrix_bytes(bench, type));
    struct matrix matrix = {data + grid_bytes(bench, type), type,       bench->row_count, bench->width,
                            type_bytes(type, bench->width), grids[type]};
    matrix.scales.data = matrix.scales.factor = data;
    matrix.scales.row_bytes = grid_row_bytes(bench, type);
    for (uint32_t first = 0; first < bench->row_count; first += bench->slice_rows) {
        struct matrix slice = matrix_rows(matrix, first, MIN(bench->slice_rows, bench->row_count - first));
        set->products->multiply(&slice, bench->inputs, token_count, bench->output + first, bench->row_count,
                                bench->scratch);
    }
}

/* Keeps the best of many short samples, taken in turns so that a busy spell of the machine hits every count alike. */
static void measure(struct bench *bench, const struct isa *set, enum weight_type type, double *matrices_per_second)
{
    for (double end = thread_seconds() + SECONDS_PER_LINE; thread_seconds() < end;)
        for (size_t i = 0; i < COUNT_OF(token_counts); i++) {
            uint64_t count =
                1 + (uint64_t)(SAMPLE_PRODUCTS / ((double)bench->row_count * bench->width * token_counts[i]));
            double start = thread_seconds();
            for (uint64_t done = 0; done < count; done++)
                multiply_matrix(bench, set, type, token_counts[i]);
            matrices_per_second[i] = fmax(matrices_per_second[i], (double)count / (thread_seconds() - start));
        }
}

static void report(struct bench *bench, const struct isa *set, enum weight_type type)
{
    enum input_form form = type_infos[type].form;
    for (size_t t = 0; t < TOKEN_LIMIT; t++) {
        const float *values = bench->values + t * bench->width;
        uint8_t *row = bench->quantized + t * input_row_bytes(form, bench->width);
        if (form != FORM_F32)
            set->products->quantize(form, values, bench->width, row);
        bench->inputs[t] = form == FORM_F32 ? (const void *)values : row;
    }
    uint64_t weight_count = (uint64_t)bench->row_count * bench->width;
    double matrices_per_second[COUNT_OF(token_counts)] = {0};
    measure(bench, set, type, matrices_per_second);
    printf("%-8s%-13s", set->name, type_infos[type].name);
    for (size_t i = 0; i < COUNT_OF(token_counts); i++) {
        double rate = matrices_per_second[i] * 1e-9;
        if (token_counts[i] == 1)
            printf("%7.1f", rate * (double)matrix_bytes(bench, type));
        printf("%7.0f", rate * 2 * (double)weight_count * token_counts[i]);
    }
    printf("\n");
}

static void prepare(struct bench *bench)
{
    uint64_t *pool = allocate(POOL_BYTES);
    /* Halves, floats and exponents are all finite and normal, so no type meets a slow case. */
    for (size_t i = 0; i < POOL_BYTES / sizeof *pool; i++)
        pool[i] = (scramble(i) & UINT64_C(0x8fdf8fdf8fdf8fdf)) | UINT64_C(0x3020302030203020);
    bench->pool = (uint8_t *)pool;
    bench->values = allocate(TOKEN_LIMIT * input_row_bytes(FORM_F32, bench->width));
    for (size_t i = 0; i < (size_t)TOKEN_LIMIT * bench->width; i++)
        bench->values[i] = (float)(int32_t)scramble(i) * 0x1p-31f;
    bench->quantized = allocate(TOKEN_LIMIT * input_row_bytes(FORM_Q32, bench->width));
    bench->output = allocate((size_t)TOKEN_LIMIT * bench->row_count * sizeof(float));
    bench->scratch = allocate(KERNEL_SCRATCH_BYTES);
}

/* Returns false if the word is no shape or slice that the pool can serve. */
static bool read_size(struct bench *bench, const char *word)
{
    char *end = NULL;
    if (strncmp(word, "slice=", 6) == 0) {
        bench->slice_rows = (uint32_t)strtoul(word + 6, &end, 10);
        return bench->slice_rows > 0 && !*end;
    }
    bench->row_count = (uint32_t)strtoul(word, &end, 10);
    bench->width = *end == 'x' ? (uint32_t)strtoul(end + 1, &end, 10) : 0;
    uint64_t weight_count = (uint64_t)bench->row_count * bench->width;
    return !*end && bench->width % 256 == 0 && weight_count > 0 && weight_count <= POOL_BYTES / sizeof(float);
}

int main(int argument_count, char **arguments)
{
    static struct bench bench = {.row_count = 768, .width = 2048, .slice_rows = 128};
    uint64_t wanted_sets = 0, wanted_types = 0;
    for (int i = 1; i < argument_count; i++) {
        size_t s = 0;
        while (s < isa_count && strcmp(arguments[i], isas[s].name) != 0)
            s++;
        if (s < isa_count) {
            wanted_sets |= UINT64_C(1) << s;
        } else if (type_named(arguments[i]) != TYPE_COUNT) {
            wanted_types |= UINT64_C(1) << type_named(arguments[i]);
        } else if (strcmp(arguments[i], "cached") == 0) {
            bench.is_cached = true;
        } else if (!read_size(&bench, arguments[i])) {
            fprintf(stderr,
                    "bench-kernels: \"%s\" is no type, set, slice=ROWS or ROWSxWIDTH (a width is a multiple of "
                    "256, and a matrix has up to 2^27 weights)\n",
                    arguments[i]);
            return 2;
        }
    }
    prepare(&bench);
    printf("%u x %u random weights, %u rows a call, one core. Plain reads: %.1f GB/s, and %.1f on all %u cores.\n",
           bench.row_count, bench.width, bench.slice_rows, measure_reads(bench.pool, POOL_BYTES, 1) * 1e-9,
           measure_reads(bench.pool, POOL_BYTES, host_core_count("")) * 1e-9, host_core_count(""));
    printf("%28s   GOP/s by token count\n%28s", "GB/s", "1");
    for (size_t i = 0; i < COUNT_OF(token_counts); i++)
        printf("%7u", token_counts[i]);
    printf("\n");
    for (size_t s = 0; s < isa_count; s++) {
        if (wanted_sets ? !(wanted_sets >> s & 1) : isas[s].feature == ISA_PLAIN)
            continue;
        if (!isa_runs(isas[s].feature, isa_detect())) {
            printf("%-8sskipped: this processor lacks it\n", isas[s].name);
            continue;
        }
        struct peak peak = measure_peak(&isas[s]);
        if (peak.int8_per_s > 0)
            printf("%-8speak: %.0f GOP/s in int8, %.0f in F32\n", isas[s].name, peak.int8_per_s * 1e-9,
                   peak.f32_per_s * 1e-9);
        for (enum weight_type type = 0; type < TYPE_COUNT; type++)
            if (!wanted_types || wanted_types >> type & 1)
                report(&bench, &isas[s], type);
    }
    return 0;
}
