/* The checks of products. */
#include <assert.h>
#include <math.h>
#include <stdlib.h>

#include "tests/support/backend_checks.h"
#include "tests/support/trial.h"
#include "tests/support/weights.h"

#define NO_GATE TYPE_COUNT

static uint32_t random_below(struct trial *trial, uint32_t limit)
{
    return scramble(trial->seed++) % limit;
}

struct product_case {
    enum weight_type type, gate_type;
    uint32_t row_count, width, token_count;
    bool picks;
    bool gaps;   /* between rows of weights, and between rows of output */
    bool faults; /* inputs with zeros, tiny and huge values, infinity and NaN; needs 6 tokens */
    bool biases;
    bool interleaved; /* gate and up take turns in one matrix, whose scales are by row */
    enum activation activation;
};

struct product_list {
    const struct product_case *cases;
    size_t count;
};

static struct matrix put_matrix(struct trial *trial, enum weight_type type, const struct product_case *shape)
{
    size_t step = shape->gaps ? 2 : 1, weight_count = ((shape->row_count - 1) * step + 1) * shape->width;
    size_t skew = random_below(trial, 8), bytes = type_bytes(type, weight_count);
    if (trial->backend->device_bytes > 0)
        skew *= type_infos[type].block_bytes;
    uint8_t *host = calloc(skew + bytes, 1);
    random_weights(trial->seed++, type, host + skew, weight_count);
    const uint8_t *data = trial_put(trial, host, skew + bytes);
    free(host);
    struct matrix matrix = {data + skew, type, shape->row_count, shape->width,
                            .row_bytes = step * type_bytes(type, shape->width)};
    if (type_has_scales_apart(type)) {
        host = random_scales(trial->seed++, &matrix, &bytes);
        move_scales(&matrix, trial_put(trial, host, bytes));
        free(host);
    }
    return matrix;
}

static struct matrix every_other_row(struct matrix both, uint32_t first)
{
    struct matrix half = matrix_rows(both, first, both.row_count / 2);
    half.row_bytes *= 2;
    if (type_has_scales_apart(both.type)) {
        assert(both.scales.row_shift == 0);
        half.scales.data = scale_row(&both.scales, first);
        half.scales.rows_before = 0;
        half.scales.row_bytes *= 2;
    }
    return half;
}

static void put_weights(struct trial *trial, const struct product_case *shape, struct product *product)
{
    if (shape->interleaved) {
        struct product_case doubled = {.row_count = 2 * shape->row_count, .width = shape->width};
        struct matrix both = put_matrix(trial, shape->type, &doubled);
        product->gate = every_other_row(both, 0);
        product->weights = every_other_row(both, 1);
        return;
    }
    product->weights = put_matrix(trial, shape->type, shape);
    if (shape->gate_type != NO_GATE)
        product->gate = put_matrix(trial, shape->gate_type, shape);
}

static void plant_faults(struct trial *trial, float *rows, size_t width)
{
    trial->ops->copy(trial->backend, rows, trial_floats(trial, width, 0), width * sizeof(float));
    trial->ops->copy(trial->backend, rows + width, trial_floats(trial, width, 0x1p-110f), width * sizeof(float));
    trial_set(trial, rows + 2 * width + 3, 3e4f);
    trial_set(trial, rows + 3 * width + 5, -INFINITY);
    trial_set(trial, rows + 5 * width - 1, NAN);
}

static struct input put_input(struct trial *trial, const struct product_case *shape)
{
    struct input input = {.row_count = shape->token_count + (shape->picks ? 3 : 0), .width = shape->width};
    input.rows[FORM_F32] = trial_floats(trial, (size_t)input.row_count * input.width, 2);
    if (shape->faults)
        plant_faults(trial, input.rows[FORM_F32], input.width);
    for (enum input_form form = FORM_F32 + 1; form < FORM_COUNT; form++)
        if (type_infos[shape->type].form == form ||
            (shape->gate_type != NO_GATE && type_infos[shape->gate_type].form == form))
            input.rows[form] = trial_poison(trial, input.row_count * input_row_bytes(form, input.width));
    return input;
}

static const uint32_t *put_picks(struct trial *trial, uint32_t count, uint32_t limit)
{
    uint32_t *host = calloc(count + 1, sizeof *host);
    for (uint32_t i = 0; i < count; i++)
        host[i] = random_below(trial, limit);
    const uint32_t *picks = trial_put(trial, host, count * sizeof *host);
    free(host);
    return picks;
}

static struct product put_product(struct trial *trial, const struct product_case *shape)
{
    struct product product = {.token_count = shape->token_count, .output_stride = shape->row_count + 5 * shape->gaps};
    put_weights(trial, shape, &product);
    product.activation = shape->activation;
    if (shape->biases)
        product.bias = trial_floats(trial, shape->row_count, 3);
    if (shape->biases && product.gate.data)
        product.gate_bias = trial_floats(trial, shape->row_count, 3);
    product.input = put_input(trial, shape);
    if (shape->picks)
        product.picks = put_picks(trial, shape->token_count, product.input.row_count);
    product.output = trial_poison(trial, (shape->token_count + 1) * product.output_stride * sizeof(float));
    return product;
}

static void play_products(struct trial *trial, const void *parameters)
{
    const struct product_list *list = parameters;
    struct product *products = calloc(list->count, sizeof *products);
    struct input *inputs = calloc(list->count, sizeof *inputs);
    for (size_t i = 0; i < list->count; i++) {
        products[i] = put_product(trial, &list->cases[i]);
        inputs[i] = products[i].input;
    }
    trial->ops->quantize(trial->backend, inputs, list->count);
    trial->ops->multiply(trial->backend, products, 0);
    trial->ops->multiply(trial->backend, products, list->count);
    for (size_t i = 0; i < list->count; i++)
        trial_keep(trial, products[i].output, (products[i].token_count + 1) * products[i].output_stride);
    free(inputs);
    free(products);
}

static void check_product(struct backend *backend, struct product_case shape)
{
    trial_compare(backend, play_products, &(struct product_list){&shape, 1}, "%s, gate %s, %u rows of %u, %u tokens",
                  type_infos[shape.type].name, shape.gate_type == NO_GATE ? "none" : type_infos[shape.gate_type].name,
                  shape.row_count, shape.width, shape.token_count);
}

/* The first type that the back end has, counting round from `number`. */
static enum weight_type type_from(const struct backend *backend, uint32_t number)
{
    while (!backend_has_type(backend, number % TYPE_COUNT))
        number++;
    return number % TYPE_COUNT;
}

static void check_product_type(struct backend *backend, enum weight_type type)
{
    uint32_t block = type_infos[type].block_weights, odd_width = block == 256 ? 768 : block > 1 ? 160 : 83;
    enum weight_type other = type_from(backend, type + 4);
    const struct product_case cases[] = {
        {type, NO_GATE, 1, block, .token_count = 1},
        {type, NO_GATE, 97, odd_width, .token_count = 1},
        {type, NO_GATE, 9, 2304, .token_count = 2, .gaps = true},
        {type, NO_GATE, 35, odd_width, .token_count = 6, .faults = true},
        {type, type, 65, 256, .token_count = 1, .picks = true, .gaps = true},
        {type, other, 33, 256, .token_count = 19, .picks = true, .gaps = true, .faults = true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        check_product(backend, cases[i]);
}

/* As an MoE block asks: many experts, some without a token. */
static void check_product_list(struct backend *backend)
{
    struct product_case cases[150];
    for (uint32_t i = 0; i < COUNT_OF(cases); i++) {
        enum weight_type type = type_from(backend, i);
        cases[i] = (struct product_case){type,
                                         i % 4 == 0 ? type : NO_GATE,
                                         1 + scramble(i) % 40,
                                         256,
                                         .token_count = i % 50 == 7 ? 17 : i % 5 % 3,
                                         .picks = i % 2};
    }
    trial_compare(backend, play_products, &(struct product_list){cases, COUNT_OF(cases)}, "a list of products");
}

static void check_biases_and_activations(struct backend *backend)
{
    static const struct product_case cases[] = {
        {TYPE_Q8_0, NO_GATE, 1100, 160, .token_count = 1, .biases = true},
        {TYPE_BF16, NO_GATE, 37, 83, .token_count = 70, .gaps = true, .biases = true},
        {TYPE_Q4_0, TYPE_Q8_0, 70, 96, .token_count = 7, .faults = true, .activation = ACTIVATION_GELU},
        {TYPE_F16, TYPE_F16, 33, 50, .token_count = 2, .biases = true, .activation = ACTIVATION_SIGMOID},
        {TYPE_Q4_0, TYPE_Q4_0, 131, 32, .token_count = 260, .biases = true, .activation = ACTIVATION_CLAMPED},
        {TYPE_BF16, TYPE_BF16, 45, 128, .token_count = 3, .gaps = true, .interleaved = true},
        {TYPE_MXFP4_PACKED, TYPE_MXFP4_PACKED, 300, 512, .token_count = 1, .biases = true, .interleaved = true,
         .activation = ACTIVATION_CLAMPED},
        {TYPE_MXFP4_PACKED, TYPE_MXFP4_PACKED, 41, 512, .token_count = 21, .picks = true, .gaps = true, .faults = true,
         .biases = true, .interleaved = true, .activation = ACTIVATION_CLAMPED},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (backend_has_type(backend, cases[i].type))
            check_product(backend, cases[i]);
}

enum { SHELF_COUNT = 3, SHELF_PART_BYTES = 24 * KIB, SHELF_BYTES = 4 * SHELF_PART_BYTES };

/* Puts a matrix and its scales at the same place on each shelf, with other values each time. Returns the first. */
static struct matrix shelve_matrix(struct trial *trial, const struct product_case *shape, uint8_t *place)
{
    struct matrix matrix = {place, shape->type, shape->row_count, shape->width,
                            .row_bytes = type_bytes(shape->type, shape->width)};
    size_t grid_bytes = 0, head_bytes = 0;
    uint8_t *grid = type_has_scales_apart(shape->type) ? random_scales(trial->seed++, &matrix, &grid_bytes) : NULL;
    if (grid) {
        head_bytes = (size_t)((const uint8_t *)matrix.scales.data - grid);
        move_scales(&matrix, place + SHELF_PART_BYTES);
    }
    assert(MAX(matrix.row_count * matrix.row_bytes, grid_bytes) <= SHELF_PART_BYTES);
    for (size_t shelf = 0; shelf < SHELF_COUNT; shelf++) {
        uint8_t host[2 * SHELF_PART_BYTES] = {0};
        random_weights(trial->seed++, shape->type, host, (size_t)shape->row_count * shape->width);
        for (size_t i = 0, turn = shelf * scale_bytes(matrix.scales.type); grid && i < grid_bytes; i++)
            host[SHELF_PART_BYTES + i] =
                grid[i < head_bytes ? i : head_bytes + (i - head_bytes + turn) % (grid_bytes - head_bytes)];
        trial->ops->copy(trial->backend, place + shelf * SHELF_BYTES, trial_put(trial, host, sizeof host), sizeof host);
    }
    free(grid);
    return matrix;
}

static struct matrix on_shelf(struct matrix matrix, size_t shelf)
{
    matrix.data = matrix.data ? (const uint8_t *)matrix.data + shelf * SHELF_BYTES : NULL;
    matrix.scales.data = matrix.scales.data ? (const uint8_t *)matrix.scales.data + shelf * SHELF_BYTES : NULL;
    return matrix;
}

/* The reference selects by the same code as the CPU, so each result is also held against the plain product's. */
static void play_selection(struct trial *trial, const void *parameters)
{
    static const uint32_t numbers[SHELF_COUNT] = {0, 1, 2}, shelves[SHELF_COUNT] = {1, 2, 0};
    static const int64_t offsets[SHELF_COUNT] = {0, SHELF_BYTES, -SHELF_BYTES};
    const struct product_case *shape = parameters;
    uint8_t *memory = trial_poison(trial, (size_t)SHELF_COUNT * SHELF_BYTES);
    struct product first = {.token_count = shape->token_count, .output_stride = shape->row_count};
    first.weights = shelve_matrix(trial, shape, memory);
    if (shape->gate_type != NO_GATE)
        first.gate = shelve_matrix(trial, shape, memory + SHELF_BYTES / 2);
    first.input = put_input(trial, shape);
    trial->ops->quantize(trial->backend, &first.input, 1);
    size_t bias_count = (size_t)SHELF_COUNT * shape->row_count, count = (size_t)shape->token_count * shape->row_count;
    const float *biases = trial_floats(trial, 2 * bias_count, 3);
    float *outputs = trial_poison(trial, count * 2 * SHELF_COUNT * sizeof(float));
    struct selection selection = {trial_put(trial, numbers, sizeof numbers), trial_put(trial, offsets, sizeof offsets)};

    struct product products[2 * SHELF_COUNT];
    for (size_t i = 0; i < COUNT_OF(products); i++) {
        size_t described = i < SHELF_COUNT ? 0 : i - SHELF_COUNT;
        products[i] = first;
        products[i].weights = on_shelf(first.weights, shelves[described]);
        products[i].gate = on_shelf(first.gate, shelves[described]);
        products[i].bias = shape->biases ? biases + described * shape->row_count : NULL;
        products[i].gate_bias = shape->biases && first.gate.data ? products[i].bias + bias_count : NULL;
        products[i].output = outputs + i * count;
        if (i < SHELF_COUNT)
            products[i].selection = (struct selection){selection.number + i, selection.offsets};
    }
    trial->ops->multiply(trial->backend, products, COUNT_OF(products));
    trial_keep(trial, outputs, count * COUNT_OF(products));
    assert_same_floats(trial->kept, trial->kept + SHELF_COUNT * count, SHELF_COUNT * count, "selected and plain");
}

static void check_selection(struct backend *backend, enum weight_type type)
{
    const struct product_case cases[] = {
        {type, type, 19, 256, .token_count = 1, .biases = true},
        {type, NO_GATE, 9, 512, .token_count = type % 2 ? 1 : 6},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        trial_compare(backend, play_selection, &cases[i], "selected %s, case %zu", type_infos[type].name, i);
}

void check_backend_products(struct backend *backend)
{
    for (enum weight_type type = 0; type < TYPE_COUNT; type++) {
        if (!backend_has_type(backend, type))
            continue;
        check_product_type(backend, type);
        check_selection(backend, type);
    }
    check_product_list(backend);
    check_biases_and_activations(backend);
    check_product(backend, (struct product_case){TYPE_Q8_0, TYPE_Q4_0, 131, 32, .token_count = 301, .picks = true});
    check_product(backend, (struct product_case){TYPE_Q4_K, NO_GATE, 34, 256, .token_count = 259, .gaps = true});
    check_product(backend, (struct product_case){TYPE_F32, NO_GATE, 5, 2048, .token_count = 70});
    check_product(backend, (struct product_case){TYPE_Q4_0, TYPE_F16, 17001, 32, .token_count = 1});
}

static void play_transposed(struct trial *trial, const void *parameters)
{
    const struct product_list *list = parameters;
    struct product *products = calloc(list->count, sizeof *products);
    for (size_t i = 0; i < list->count; i++) {
        const struct product_case *shape = &list->cases[i];
        struct product_case input_shape = *shape;
        input_shape.type = TYPE_F32;
        input_shape.width = shape->row_count;
        struct product *product = &products[i];
        *product = (struct product){.token_count = shape->token_count, .output_stride = shape->width + 5 * shape->gaps};
        product->weights = put_matrix(trial, shape->type, shape);
        product->input = put_input(trial, &input_shape);
        if (shape->picks)
            product->picks = put_picks(trial, shape->token_count, product->input.row_count);
        product->output = trial_poison(trial, (shape->token_count + 1) * product->output_stride * sizeof(float));
    }
    trial->ops->multiply_transposed(trial->backend, products, 0);
    trial->ops->multiply_transposed(trial->backend, products, list->count);
    for (size_t i = 0; i < list->count; i++)
        trial_keep(trial, products[i].output, (products[i].token_count + 1) * products[i].output_stride);
    free(products);
}

void check_backend_transposed_products(struct backend *backend)
{
    for (enum weight_type type = 0; type < TYPE_COUNT; type++) {
        if (!backend_has_type(backend, type))
            continue;
        uint32_t block = type_infos[type].block_weights, odd_width = block == 256 ? 512 : block == 32 ? 160 : 176;
        const struct product_case cases[] = {
            {type, NO_GATE, 48, odd_width, .token_count = 1, .picks = true},
            {type, NO_GATE, 16, MAX(block, 16), .token_count = 0},
            {type, NO_GATE, 80, odd_width, .token_count = 9, .gaps = true, .faults = true},
        };
        trial_compare(backend, play_transposed, &(struct product_list){cases, COUNT_OF(cases)}, "transposed %s",
                      type_infos[type].name);
    }
    struct product_case cases[11] = {
        {TYPE_BF16, NO_GATE, 16, 80, .token_count = 131, .picks = true, .gaps = true},
        {TYPE_BF16, NO_GATE, HEAD_SIZE_LIMIT, 16, .token_count = 2},
        {TYPE_BF16, NO_GATE, 32, HEAD_SIZE_LIMIT, .token_count = 1},
    };
    for (uint32_t i = 3; i < COUNT_OF(cases); i++)
        cases[i] = (struct product_case){TYPE_F16, NO_GATE, 16, 80, .token_count = i - 2};
    trial_compare(backend, play_transposed, &(struct product_list){cases, COUNT_OF(cases)}, "a transposed list");
}
