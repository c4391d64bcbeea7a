#include "engine/blocks/project.h"

enum { HEAD_PRODUCT_LIMIT = 128 };

struct row_range {
    uint32_t first, count;
};

static struct row_range rows_of(const struct dense *dense, const struct piece *piece)
{
    uint32_t first = (piece->page - dense->first_page) * dense->page_rows;
    return (struct row_range){first, MIN(dense->page_rows, dense->matrix->row_count - first)};
}

static struct product product_of(const struct pass *pass, uint32_t layer, const struct input *input,
                                 const struct projection *target, const struct piece *piece)
{
    const struct weights *weights = pass->weights;
    const struct dense *dense = weights_dense(weights, target->role, layer);
    while (piece->page - dense->first_page >= dense->page_count)
        dense = weights_dense(weights, (++target)->role, layer);

    struct row_range rows = rows_of(dense, piece);
    const uint8_t *const *extents = piece->extents + (dense->gate ? extents_of(dense->gate) : 0);
    struct product product = {
        .weights = rows_matrix(dense->matrix, rows.first, rows.count, extents, weights->vectors),
        .input = *input,
        .token_count = input->row_count,
        .output = target->output + rows.first,
        .output_stride = dense->matrix->row_count,
        .bias = weights_bias(weights, target->role, layer, rows.first),
        .activation = pass->shape->activation,
    };
    if (dense->gate)
        product.gate = rows_matrix(dense->gate, rows.first, rows.count, piece->extents, weights->vectors);
    return product;
}

static struct input quantize_for(struct pass *pass, uint32_t layer, const struct input *input, uint32_t row_count,
                                 struct projections targets)
{
    unsigned forms = 0;
    for (size_t i = 0; i < targets.count; i++) {
        const struct dense *dense = weights_dense(pass->weights, targets.items[i].role, layer);
        forms |= (dense->matrix ? form_bit(dense->matrix) : 0) | (dense->gate ? form_bit(dense->gate) : 0);
    }
    struct input rows = input_rows(input, 0, row_count, forms);
    pass->backend->ops->quantize(pass->backend, &rows, 1);
    return rows;
}

status project(struct pass *pass, uint32_t layer, const struct input *input, uint32_t row_count,
               struct projections targets, struct error *error)
{
    for (size_t i = 0; i < targets.count; i++) {
        const struct dense *dense = weights_dense(pass->weights, targets.items[i].role, layer);
        pager_request_dense(pass->pager, dense->first_page, dense->page_count);
    }
    struct input rows = quantize_for(pass, layer, input, row_count, targets);
    for (;;) {
        struct pieces pieces;
        TRY(pass_next_pieces(pass, &pieces, error));
        if (pieces.count == 0)
            return OK;
        struct product products[PIECE_LIMIT];
        for (uint32_t i = 0; i < pieces.count; i++)
            products[i] = product_of(pass, layer, &rows, targets.items, &pieces.items[i]);
        pass->backend->ops->multiply(pass->backend, products, pieces.count);
    }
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
    struct input rows = quantize_for(pass, layer, input, row_count, targets);
    for (const struct projection *target = targets.items; target < targets.items + targets.count; target++) {
        const struct dense *dense = weights_dense(pass->weights, target->role, layer);
        struct product products[PIECE_LIMIT];
        for (uint32_t p = 0; p < dense->page_count; p++) {
            struct piece piece;
            pager_peek(pass->pager, dense->first_page + p, &piece);
            products[p % PIECE_LIMIT] = product_of(pass, layer, &rows, target, &piece);
            if (p + 1 == dense->page_count || (p + 1) % PIECE_LIMIT == 0)
                pass->backend->ops->multiply(pass->backend, products, p % PIECE_LIMIT + 1);
        }
    }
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
    pager_request_dense(pass->pager, dense->first_page, dense->page_count);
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
