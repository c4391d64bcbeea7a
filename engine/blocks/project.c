#include "engine/blocks/project.h"

#include <assert.h>

enum { TARGET_LIMIT = 8, HEAD_PRODUCT_LIMIT = 128 };

struct row_range {
    uint32_t first, count;
};

static struct row_range rows_of(const struct dense *dense, const struct piece *piece)
{
    uint32_t first = (piece->page - dense->first_page) * dense->page_rows;
    return (struct row_range){first, MIN(dense->page_rows, dense->matrix->row_count - first)};
}

/* Where products with some matrices are computed: their input, and an output for each. */
struct site {
    struct station station;
    unsigned forms;
    struct projection targets[TARGET_LIMIT];
};

static const struct dense *dense_of(const struct pass *pass, uint32_t layer, const struct projection *target)
{
    return weights_dense(pass->weights, target->role, layer);
}

static uint32_t input_row_count(const struct pass *pass, uint32_t layer, uint32_t row_count, struct projections targets)
{
    return row_count * MAX(dense_of(pass, layer, targets.items)->group_count, 1);
}

static struct product product_of(const struct pass *pass, uint32_t layer, const struct site *site,
                                 const struct piece *piece)
{
    const struct station *station = &site->station;
    const struct projection *target = site->targets;
    const struct dense *dense = dense_of(pass, layer, target);
    while (piece->page - dense->first_page >= dense->page_count)
        dense = dense_of(pass, layer, ++target);

    struct row_range rows = rows_of(dense, piece);
    const uint8_t *const *extents = piece->extents + (dense->gate ? extents_of(dense->gate) : 0);
    uint32_t token_count = station->input.row_count / dense->group_count;
    uint32_t group = rows.first / (dense->matrix->row_count / dense->group_count);
    struct product product = {
        .weights = rows_matrix(dense->matrix, rows.first, rows.count, extents, station->vectors),
        .input = input_rows(&station->input, group * token_count, token_count, site->forms),
        .token_count = token_count,
        .output = target->output + rows.first,
        .output_stride = dense->matrix->row_count,
        .bias = bias_at(station, pass->weights, target->role, layer, rows.first),
        .activation = pass->shape->activation,
    };
    if (dense->gate)
        product.gate = rows_matrix(dense->gate, rows.first, rows.count, piece->extents, station->vectors);
    return product;
}

static void multiply_pieces(const struct pass *pass, uint32_t layer, const struct site *site,
                            const struct piece *pieces, uint32_t count)
{
    struct product products[PIECE_LIMIT];
    for (uint32_t i = 0; i < count; i++)
        products[i] = product_of(pass, layer, site, &pieces[i]);
    site->station.backend->ops->multiply(site->station.backend, products, count);
}

/* Quantizes the station's input as the matrices need it. */
static struct site open_site(const struct pass *pass, uint32_t layer, struct station station, uint32_t row_count,
                             struct projections targets)
{
    assert(targets.count <= TARGET_LIMIT);
    struct site site = {.station = station};
    for (size_t i = 0; i < targets.count; i++) {
        const struct dense *dense = dense_of(pass, layer, &targets.items[i]);
        site.forms |= (dense->matrix ? form_bit(dense->matrix) : 0) | (dense->gate ? form_bit(dense->gate) : 0);
        site.targets[i] = targets.items[i];
    }
    site.station.input = input_rows(&station.input, 0, input_row_count(pass, layer, row_count, targets), site.forms);
    station.backend->ops->quantize(station.backend, &site.station.input, 1);
    return site;
}

static struct station home_station(const struct pass *pass, const struct input *input)
{
    return (struct station){.backend = pass->backend, .vectors = pass->weights->vectors, .input = *input};
}

static size_t output_floats(const struct dense *dense, uint32_t row_count)
{
    return dense->matrix ? (size_t)row_count * dense->matrix->row_count : 0;
}

/* Whether the CPU, as an outpost, has the buffers for these products. */
static bool cpu_can_help(const struct pass *pass, uint32_t layer, uint32_t row_count, struct projections targets)
{
    const struct processor *cpu = &pass->processors->all[ON_CPU];
    if (input_row_count(pass, layer, row_count, targets) > cpu->limits.trunk_row_count)
        return false;
    size_t floats = 0;
    for (size_t i = 0; i < targets.count; i++)
        floats += output_floats(dense_of(pass, layer, &targets.items[i]), row_count);
    return floats <= cpu->output_floats;
}

static status open_cpu_site(const struct pass *pass, uint32_t layer, const struct input *input, uint32_t row_count,
                            struct projections targets, struct site *site, struct error *error)
{
    struct station station = pass->processors->all[ON_CPU].station;
    station.input = input_as(station.input, input->width);
    TRY(pass->backend->ops->download(pass->backend, station.input.rows[FORM_F32], input->rows[FORM_F32],
                                     input_row_count(pass, layer, row_count, targets) * sizeof(float) * input->width,
                                     error));
    *site = open_site(pass, layer, station, row_count, targets);
    for (size_t i = 0; i < targets.count; i++) {
        site->targets[i].output = station.outputs;
        station.outputs += output_floats(dense_of(pass, layer, &targets.items[i]), row_count);
    }
    return OK;
}

/* Uploads what the CPU has computed: the results of a matrix's pages from `first_page` on. */
static void bring_home(const struct pass *pass, const struct dense *dense, uint32_t first_page, uint32_t row_count,
                       float *to, const float *from)
{
    if (first_page == dense->page_count)
        return;
    size_t stride = dense->matrix->row_count, first = (size_t)first_page * dense->page_rows;
    uint32_t run_count = first == 0 ? 1 : row_count;
    size_t run_floats = first == 0 ? row_count * stride : stride - first;
    for (size_t run = 0; run < run_count; run++)
        pass->backend->ops->upload(pass->backend, to + run * stride + first, from + run * stride + first,
                                   run_floats * sizeof(float));
}

static status multiply_as_they_land(struct pass *pass, uint32_t layer, const struct site *home, const struct site *cpu,
                                    struct error *error)
{
    struct pieces pieces;
    do {
        TRY(pass_next_pieces(pass, &pieces, error));
        for (uint32_t first = 0, count; first < pieces.count; first += count) {
            count = pieces_alike(&pieces, first);
            multiply_pieces(pass, layer, pieces.items[first].processor == pass->processors->home ? home : cpu,
                            pieces.items + first, count);
        }
    } while (pieces.count > 0);
    return OK;
}

status project(struct pass *pass, uint32_t layer, const struct input *input, uint32_t row_count,
               struct projections targets, struct error *error)
{
    uint32_t token_count = cpu_can_help(pass, layer, row_count, targets) ? row_count : 0;
    uint32_t home_counts[TARGET_LIMIT], away_count = 0;
    for (size_t i = 0; i < targets.count; i++) {
        const struct dense *dense = dense_of(pass, layer, &targets.items[i]);
        home_counts[i] = pager_request_dense(pass->pager, dense->first_page, dense->page_count, token_count);
        away_count += dense->page_count - home_counts[i];
    }
    struct site home = open_site(pass, layer, home_station(pass, input), row_count, targets), cpu;
    if (away_count == 0)
        return multiply_as_they_land(pass, layer, &home, &home, error);

    if (open_cpu_site(pass, layer, input, row_count, targets, &cpu, error) != OK) {
        pager_abandon(pass->pager);
        return FAILED;
    }
    TRY(multiply_as_they_land(pass, layer, &home, &cpu, error));
    for (size_t i = 0; i < targets.count; i++)
        bring_home(pass, dense_of(pass, layer, &targets.items[i]), home_counts[i], row_count, home.targets[i].output,
                   cpu.targets[i].output);
    return OK;
}

bool is_pinned(const struct pass *pass, uint32_t layer, enum role role)
{
    const struct dense *dense = weights_dense(pass->weights, role, layer);
    struct piece piece;
    for (uint32_t p = 0; p < dense->page_count; p++)
        if (!pager_peek(pass->pager, dense->first_page + p, &piece))
            return false;
    return true;
}

status project_pinned(struct pass *pass, uint32_t layer, const struct input *input, uint32_t row_count,
                      struct projections targets, struct error *error)
{
    (void)error;
    struct site home = open_site(pass, layer, home_station(pass, input), row_count, targets);
    struct pieces pieces;
    pieces.count = 0;
    for (size_t i = 0; i < targets.count; i++) {
        const struct dense *dense = dense_of(pass, layer, &targets.items[i]);
        for (uint32_t p = 0; p < dense->page_count; p++) {
            if (pieces.count == PIECE_LIMIT) {
                multiply_pieces(pass, layer, &home, pieces.items, pieces.count);
                pieces.count = 0;
            }
            pager_peek(pass->pager, dense->first_page + p, &pieces.items[pieces.count++]);
        }
    }
    multiply_pieces(pass, layer, &home, pieces.items, pieces.count);
    return OK;
}

/* Pages of such a matrix hold whole heads. */
static void multiply_heads(struct pass *pass, const struct dense *dense, const struct input *input,
                           const struct head_projection *target, const struct pieces *pieces)
{
    const struct backend_ops *ops = pass->backend->ops;
    uint32_t head_count = pass->shape->head_count, head_rows = dense->matrix->row_count / head_count;
    unsigned forms = target->transposed ? 0 : form_bit(dense->matrix);
    struct product products[HEAD_PRODUCT_LIMIT];
    size_t count = 0;
    for (const struct piece *piece = pieces->items; piece < pieces->items + pieces->count; piece++) {
        struct row_range rows = rows_of(dense, piece);
        struct matrix page = rows_matrix(dense->matrix, rows.first, rows.count, piece->extents, pass->weights->vectors);
        for (uint32_t row = 0; row < rows.count; row += head_rows) {
            uint32_t head = (rows.first + row) / head_rows;
            products[count++] = (struct product){
                .weights = matrix_rows(page, row + target->first_row, target->row_count),
                .input = input_rows(input, head, input->row_count - head, forms),
                .picks = pass->work->head_picks,
                .token_count = pass->row_count,
                .output = target->output + (size_t)head * target->output_size,
                .output_stride = (size_t)head_count * target->output_size,
            };
            if (count == HEAD_PRODUCT_LIMIT ||
                (piece + 1 == pieces->items + pieces->count && row + head_rows == rows.count)) {
                (target->transposed ? ops->multiply_transposed : ops->multiply)(pass->backend, products, count);
                count = 0;
            }
        }
    }
}

status project_heads(struct pass *pass, uint32_t layer, const struct input *input, const struct head_projection *target,
                     struct error *error)
{
    const struct dense *dense = weights_dense(pass->weights, target->role, layer);
    pager_request_dense(pass->pager, dense->first_page, dense->page_count, 0);
    struct input rows = input_rows(input, 0, pass->row_count * pass->shape->head_count,
                                   target->transposed ? 0 : form_bit(dense->matrix));
    pass->backend->ops->quantize(pass->backend, &rows, 1);
    for (;;) {
        struct pieces pieces;
        TRY(pass_next_pieces(pass, &pieces, error));
        if (pieces.count == 0)
            return OK;
        multiply_heads(pass, dense, &rows, target, &pieces);
    }
}

struct input in_groups(struct pass *pass, const float *rows, struct input room, uint32_t width, uint32_t group_count)
{
    struct input groups = input_as(room, width / group_count);
    for (size_t group = 0; group < group_count; group++)
        copy_rows(pass, (float *)groups.rows[FORM_F32] + group * pass->row_count * groups.width, groups.width,
                  rows + group * groups.width, width, pass->row_count, groups.width);
    return groups;
}
