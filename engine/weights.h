/* A blueprint's matrices as pages, and its norms' weights as floats in the back end's memory. */
#pragma once

#include "cache/pager.h"
#include "engine/models/blueprint.h"

/* The extents of an expert's page. A page of a dense FFN has the first two. */
enum { EXTENT_GATE, EXTENT_UP, EXTENT_DOWN };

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
    unsigned forms; /* bit f is set if any product takes input form f */
    uint32_t types; /* the same for its weights' type */
    size_t vector_floats;
    float *vectors; /* once loaded */
};

/* Reads nothing. The blueprint outlives the weights. */
status weights_lay_out(const struct blueprint *blueprint, struct weights *weights, struct error *error);

status weights_load_vectors(struct weights *weights, struct pager *pager, struct backend *backend, struct error *error);
void weights_free(struct weights *weights, struct backend *backend);

const struct dense *weights_dense(const struct weights *weights, enum role role, uint32_t layer);
const float *weights_vector(const struct weights *weights, enum role role, uint32_t layer);

struct extent rows_extent(const struct stored_matrix *matrix, uint32_t first_row, uint32_t row_count);

/* `row_count` rows of a stored matrix, once they are at `data`. */
struct matrix rows_matrix(const struct stored_matrix *matrix, const void *data, uint32_t row_count);

static inline unsigned form_bit(const struct stored_matrix *matrix)
{
    return 1u << type_infos[matrix->type].form;
}
