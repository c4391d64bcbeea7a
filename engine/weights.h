/* A blueprint's matrices as pages, and its vectors and factors as floats in the back end's memory.
 *
 * A page holds gate, up and down in that order, or what it has of them. Each is an extent of rows, followed by one of
 * scales if those lie apart. A gate that is woven with up has none of its own. */
#pragma once

#include "cache/pager.h"
#include "engine/models/blueprint.h"

/* A dense matrix, cut by rows into pages. They carry the same rows of any gate. All is 0 if there is none. */
struct dense {
    const struct stored_matrix *matrix, *gate;
    page_id first_page;
    uint32_t page_count, page_rows;
    uint32_t group_count; /* see role_group_count(); no page has rows of two groups */
};

struct weights {
    const struct blueprint *blueprint;
    struct page_table pages;
    struct placement *placements;
    unsigned forms;        /* bit f is set if any product takes input form f */
    uint32_t types;        /* the same for its weights' type */
    uint32_t longest_side; /* of a dense matrix, but for the vocabulary */
    size_t vector_floats;  /* the factors come first */
    float *vectors;        /* once vectors_load() has run */
    float *host_vectors;   /* the same memory, unless the back end has its own */
};

/* Reads nothing. The blueprint outlives the weights. */
status weights_lay_out(const struct blueprint *blueprint, struct weights *weights, struct error *error);

void weights_free(struct weights *weights, struct backend *backend);

const struct dense *weights_dense(const struct weights *weights, enum role role, uint32_t layer);

static inline bool weights_have(const struct weights *weights, enum role role, uint32_t layer)
{
    return blueprint_matrix(weights->blueprint, role, layer, 0)->row_count > 0;
}

/* Each is NULL if the layer has none. The last gives the bias of a matrix's role, from one of its entries on. */
const float *weights_vector(const struct weights *weights, enum role role, uint32_t layer);
float *weights_host_vector(const struct weights *weights, enum role role, uint32_t layer);
const float *weights_bias(const struct weights *weights, enum role role, uint32_t layer, size_t first);

struct extent rows_extent(const struct stored_matrix *matrix, uint32_t first_row, uint32_t row_count);
struct extent scales_extent(const struct stored_matrix *matrix, uint32_t first_row, uint32_t row_count);

/* Rows of a stored matrix, once their extents are at `extents`. `factors` is the weights' `vectors`. */
struct matrix rows_matrix(const struct stored_matrix *matrix, uint32_t first_row, uint32_t row_count,
                          const uint8_t *const *extents, const float *factors);

/* How many of a page's extents it takes. */
static inline unsigned extents_of(const struct stored_matrix *matrix)
{
    return matrix->weave == EVEN_ROWS ? 0 : type_has_scales_apart(matrix->type) ? 2 : 1;
}

static inline unsigned form_bit(const struct stored_matrix *matrix)
{
    return 1u << type_infos[matrix->type].form;
}
