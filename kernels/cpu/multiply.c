/* Spreads a list of products over the team, as one job.
 *
 * A product's tokens are cut into tiles whose inputs stay in the L2 cache, and a unit is PRODUCT_ROW_UNIT rows of
 * weights for one tile. The units of all products form one line, tile by tile. A piece is a stretch of that line: long
 * at first, so that weights stream, and shorter toward the end, so that all threads finish together. */
#include "kernels/cpu/cpu.h"

enum {
    TILE_INPUT_BYTES = 512 * 1024,
    /* Even where they outgrow the cache: each tile unpacks the weights anew. */
    TILE_TOKENS_LEAST = 64,
    /* Work is counted in bytes of weights times tokens. Fetching a weight costs about as much as this many tokens. */
    FETCH_TOKENS = 3,
    PIECE_WORK_LEAST = 32 * 1024 * (FETCH_TOKENS + 1),
    /* A piece takes this part of a thread's fair share of what is left, so a core at half speed still ends in time. */
    SHARE_DIVISOR = 2,
};

struct tiling {
    uint32_t tile_tokens, units_per_tile, unit_count;
    uint64_t unit_work;
};

struct job {
    const struct cpu *cpu;
    const struct product *products;
};

/* The rows and tokens of a product that one call of the kernels covers. */
struct patch {
    uint32_t first_row, row_count, first_token, token_count;
};

static size_t input_bytes_of(const struct matrix *matrix)
{
    return input_row_bytes(type_infos[matrix->type].form, matrix->width);
}

static struct tiling tiling_of(const struct product *product)
{
    const struct matrix *weights = &product->weights;
    uint32_t tile_count = MIN(product->token_count, 1), tile_tokens = product->token_count;
    if (tile_tokens > TILE_TOKENS_LEAST) {
        size_t fitting = TILE_INPUT_BYTES / input_bytes_of(weights);
        tile_count = divide_up(product->token_count, MIN(MAX(fitting, TILE_TOKENS_LEAST), TILE_TOKEN_LIMIT));
        tile_tokens = divide_up(product->token_count, tile_count);
        tile_count = divide_up(product->token_count, tile_tokens);
    }
    uint32_t units_per_tile = divide_up(weights->row_count, PRODUCT_ROW_UNIT);
    uint64_t row_bytes = weights->row_bytes + (product->gate.data ? product->gate.row_bytes : 0);
    return (struct tiling){tile_tokens, units_per_tile, tile_count * units_per_tile,
                           MAX(PRODUCT_ROW_UNIT * row_bytes * (FETCH_TOKENS + tile_tokens), 1)};
}

static void multiply_patch(const struct cpu *cpu, const struct product *product, struct matrix matrix,
                           struct patch patch, float *output, size_t output_stride, struct workspace *workspace)
{
    enum input_form form = type_infos[matrix.type].form;
    const uint8_t *rows = product->input.rows[form];
    size_t row_bytes = input_row_bytes(form, product->input.width);
    const void *inputs[TILE_TOKEN_LIMIT];
    for (uint32_t i = 0, t = patch.first_token; i < patch.token_count; i++, t++)
        inputs[i] = rows + (product->picks ? product->picks[t] : t) * row_bytes;

    matrix = matrix_rows(matrix, patch.first_row, patch.row_count);
    cpu->products->multiply(&matrix, inputs, patch.token_count, output, output_stride, workspace->scratch);
}

/* Whether the rows of `second` lie halfway between those of `first`, with their scales. */
static bool alternate(const struct matrix *first, const struct matrix *second)
{
    const struct scales *a = &first->scales, *b = &second->scales;
    if (first->type != second->type || first->row_bytes != second->row_bytes ||
        2 * ((uintptr_t)second->data - (uintptr_t)first->data) != first->row_bytes)
        return false;
    return !type_has_scales_apart(first->type) ||
           (a->row_shift == 0 && b->row_shift == 0 && a->row_bytes == b->row_bytes && a->type == b->type &&
            a->column_shift == b->column_shift && a->factor == b->factor &&
            2 * ((uintptr_t)scale_row(b, 0) - (uintptr_t)scale_row(a, 0)) == a->row_bytes);
}

static bool is_interleaved(const struct product *product)
{
    return product->gate.data && alternate(&product->gate, &product->weights);
}

/* Takes gate and up as the one matrix that they are in memory, so that it is read once and in order, and then parts the
 * results. */
static void multiply_interleaved(const struct cpu *cpu, const struct product *product, struct patch patch,
                                 float *output, struct workspace *workspace)
{
    struct matrix both = product->gate;
    both.row_count *= 2;
    both.row_bytes /= 2;
    both.scales.rows_before *= 2;
    both.scales.row_bytes /= 2;
    struct patch doubled = {2 * patch.first_row, 2 * patch.row_count, patch.first_token, patch.token_count};
    multiply_patch(cpu, product, both, doubled, workspace->gates, doubled.row_count, workspace);

    const float *pair = workspace->gates;
    float *gate = workspace->gates;
    for (size_t t = 0; t < patch.token_count; t++, output += product->output_stride)
        for (size_t r = 0; r < patch.row_count; r++, pair += 2) {
            *gate++ = pair[0];
            output[r] = pair[1];
        }
}

static void compute_patch(const struct cpu *cpu, const struct product *product, struct patch patch,
                          struct workspace *workspace)
{
    size_t stride = product->output_stride;
    float *output = product->output + patch.first_token * stride + patch.first_row;
    if (is_interleaved(product)) {
        multiply_interleaved(cpu, product, patch, output, workspace);
    } else {
        multiply_patch(cpu, product, product->weights, patch, output, stride, workspace);
        if (product->gate.data)
            multiply_patch(cpu, product, product->gate, patch, workspace->gates, patch.row_count, workspace);
    }
    for (size_t t = 0; t < patch.token_count; t++, output += stride) {
        if (product->bias)
            cpu->vectors->add(output, product->bias + patch.first_row, 1, patch.row_count);
        if (!product->gate.data)
            continue;
        float *gates = workspace->gates + t * patch.row_count;
        if (product->gate_bias)
            cpu->vectors->add(gates, product->gate_bias + patch.first_row, 1, patch.row_count);
        cpu->vectors->activate(product->activation, output, gates, patch.row_count);
    }
}

static void shift_matrix(struct matrix *matrix, int64_t offset)
{
    matrix->data = (const uint8_t *)matrix->data + offset;
    if (type_has_scales_apart(matrix->type))
        matrix->scales.data = (const uint8_t *)matrix->scales.data + offset;
}

static struct product selected(struct product product)
{
    size_t number = *product.selection.number, rows_before = number * product.weights.row_count;
    shift_matrix(&product.weights, product.selection.offsets[number]);
    if (product.gate.data)
        shift_matrix(&product.gate, product.selection.offsets[number]);
    product.bias = product.bias ? product.bias + rows_before : NULL;
    product.gate_bias = product.gate_bias ? product.gate_bias + rows_before : NULL;
    return product;
}

/* Computes a product's units from `unit` up to `end`, or to its last. */
static void compute_units(const struct cpu *cpu, const struct product *product, uint32_t unit, uint32_t end,
                          struct workspace *workspace)
{
    struct product chosen;
    if (product->selection.number) {
        chosen = selected(*product);
        product = &chosen;
    }
    struct tiling tiling = tiling_of(product);
    uint32_t unit_gates = (is_interleaved(product) ? 2 : 1) * PRODUCT_ROW_UNIT * tiling.tile_tokens;
    end = MIN(end, tiling.unit_count);
    while (unit < end) {
        uint32_t tile = unit / tiling.units_per_tile, within = unit % tiling.units_per_tile;
        uint32_t count = MIN(end - unit, tiling.units_per_tile - within);
        if (product->gate.data)
            count = MIN(count, GATE_FLOATS / unit_gates);

        struct patch patch = {.first_row = within * PRODUCT_ROW_UNIT, .first_token = tile * tiling.tile_tokens};
        patch.row_count = MIN(count * PRODUCT_ROW_UNIT, product->weights.row_count - patch.first_row);
        patch.token_count = MIN(tiling.tile_tokens, product->token_count - patch.first_token);
        compute_patch(cpu, product, patch, workspace);
        unit += count;
    }
}

static void compute_piece(void *context, uint32_t piece, unsigned member)
{
    const struct job *job = context;
    struct workspace *workspace = &job->cpu->workspaces[member];
    struct cut at = job->cpu->cuts[piece], end = job->cpu->cuts[piece + 1];
    for (; at.product < end.product; at = (struct cut){at.product + 1, 0})
        compute_units(job->cpu, &job->products[at.product], at.unit, UINT32_MAX, workspace);
    if (at.unit < end.unit)
        compute_units(job->cpu, &job->products[at.product], at.unit, end.unit, workspace);
}

/* Fills `cpu->cuts`, and returns the number of pieces. */
static uint32_t cut_pieces(struct cpu *cpu, const struct product *products, size_t count)
{
    uint64_t left = 0, threads = cpu->thread_count;
    for (size_t p = 0; p < count; p++) {
        struct tiling tiling = tiling_of(&products[p]);
        left += tiling.unit_count * tiling.unit_work;
    }
    /* No piece but the last is smaller than this, which bounds their number. */
    uint64_t least = threads == 1 ? left : MAX(PIECE_WORK_LEAST, divide_up(left, threads * PIECES_PER_THREAD));

    uint32_t piece_count = 0;
    uint64_t wanted = 0; /* to complete the current piece */
    for (size_t p = 0; p < count; p++) {
        struct tiling tiling = tiling_of(&products[p]);
        for (uint32_t unit = 0; unit < tiling.unit_count;) {
            if (wanted == 0) {
                cpu->cuts[piece_count++] = (struct cut){p, unit};
                wanted = MAX(least, left / (threads * SHARE_DIVISOR));
            }
            uint64_t taken = MIN(divide_up(wanted, tiling.unit_work), tiling.unit_count - unit);
            unit += taken;
            left -= taken * tiling.unit_work;
            wanted -= MIN(wanted, taken * tiling.unit_work);
        }
    }
    cpu->cuts[piece_count] = (struct cut){count, 0};
    return piece_count;
}

void cpu_multiply(struct backend *backend, const struct product *products, size_t count)
{
    struct cpu *cpu = cpu_of(backend);
    struct job job = {cpu, products};
    team_run(cpu->team, compute_piece, &job, cut_pieces(cpu, products, count));
}
