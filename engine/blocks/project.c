#include "engine/blocks/project.h"

static struct product product_of(const struct pass *pass, uint32_t layer, const struct input *input,
                                 const struct projection *target, const struct piece *piece)
{
    const struct dense *dense = weights_dense(pass->weights, target->role, layer);
    while (piece->page - dense->first_page >= dense->page_count)
        dense = weights_dense(pass->weights, (++target)->role, layer);

    uint32_t first_row = (piece->page - dense->first_page) * dense->page_rows;
    uint32_t row_count = MIN(dense->page_rows, dense->matrix->row_count - first_row);
    const uint8_t *const *extents = piece->extents + (dense->gate ? extents_of(dense->gate) : 0);
    struct product product = {
        .weights = rows_matrix(dense->matrix, first_row, row_count, extents, pass->weights->vectors),
        .input = *input,
        .token_count = input->row_count,
        .output = target->output + first_row,
        .output_stride = dense->matrix->row_count,
    };
    if (dense->gate)
        product.gate = rows_matrix(dense->gate, first_row, row_count, piece->extents, pass->weights->vectors);
    return product;
}

status project(struct pass *pass, uint32_t layer, const struct input *input, uint32_t row_count,
               struct projections targets, struct error *error)
{
    struct backend *backend = pass->backend;
    unsigned forms = 0;
    for (size_t i = 0; i < targets.count; i++) {
        const struct dense *dense = weights_dense(pass->weights, targets.items[i].role, layer);
        pager_request_dense(pass->pager, dense->first_page, dense->page_count);
        forms |= form_bit(dense->matrix) | (dense->gate ? form_bit(dense->gate) : 0);
    }
    struct input rows = input_rows(input, 0, row_count, forms);
    backend->ops->quantize(backend, &rows, 1);

    for (;;) {
        struct pieces pieces;
        TRY(pass_next_pieces(pass, &pieces, error));
        if (pieces.count == 0)
            return OK;
        struct product products[PIECE_LIMIT];
        for (uint32_t i = 0; i < pieces.count; i++)
            products[i] = product_of(pass, layer, &rows, targets.items, &pieces.items[i]);
        backend->ops->multiply(backend, products, pieces.count);
    }
}

bool project_pinned(struct pass *pass, uint32_t layer, const struct input *input, uint32_t row_count,
                    struct projection target)
{
    const struct dense *dense = weights_dense(pass->weights, target.role, layer);
    struct input rows = input_rows(input, 0, row_count, form_bit(dense->matrix));
    struct product products[PIECE_LIMIT];
    for (uint32_t p = 0; p < dense->page_count; p++) {
        struct piece piece;
        if (p == PIECE_LIMIT || !pager_peek(pass->pager, dense->first_page + p, &piece))
            return false;
        products[p] = product_of(pass, layer, &rows, &target, &piece);
    }
    pass->backend->ops->quantize(pass->backend, &rows, 1);
    pass->backend->ops->multiply(pass->backend, products, dense->page_count);
    return true;
}
