/* A blueprint's matrices as pages, and its norms' weights and factors as floats in the back end's memory.
 *
 * A page holds gate, up and down in that order, or what it has of them. Each is an extent of rows, followed by one of
 * scales if those lie apart. */
#pragma once

#include "cache/pager.h"
#include "engine/models/blueprint.h"

/* A dense matrix, cut by rows into pages. ROLE_UP's pages carry the same rows of the gate. */
struct dense {
    const struct stored_matrix *matrix, *gate;
    page_id first_page;
    uint32_t page_count, page_rows;
};

struct weights {
    const struct blueprint *blueprint;
    struct page_table pages;
    struct placement *placements;
    unsigned forms;       /* bit f is set if any product takes input form f */
    uint32_t types;       /* the same for its weights' type */
    size_t vector_floats; /* the factors come first */
    float *vectors;       /* once loaded */
};

/* Reads nothing. The blueprint outlives the weights. */
status weights_lay_out(const struct blueprint *blueprint, struct weights *weights, struct error *error);

status weights_load_vectors(struct weights *weights, struct pager *pager, struct backend *backend, struct error *error);
void weights_free(struct weights *weights, struct backend *backend);

const struct dense *weights_dense(const struct weights *weights, enum role role, uint32_t layer);
const float *weights_vector(const struct weights *weights, enum role role, uint32_t layer);

struct extent rows_extent(const struct stored_matrix *matrix, uint32_t first_row, uint32_t row_count);

/* Rows of a stored matrix, once their extents are at `extents`. `factors` is the weights' `vectors`. */
struct matrix rows_matrix(const struct stored_matrix *matrix, uint32_t first_row, uint32_t row_count,
                          const uint8_t *const *extents, const float *factors);

/* How many of a page's extents it takes. */
static inline unsigned extents_of(const struct stored_matrix *matrix)
{
    return type_has_scales_apart(matrix->type) ? 2 : 1;
}

static inline unsigned form_bit(const struct stored_matrix *matrix)
{
    return 1u << type_infos[matrix->type].form;
}
