#include "engine/weights.h"

#include <stdlib.h>

#include "engine/factors.h"
#include "engine/vectors.h"
#include "io/units.h"

#define DENSE_PAGE_BYTES (4 * MIB)
enum { PAGE_ROW_UNIT = 32, VECTOR_UNIT = 16 };

/* Where a role of a layer went. */
struct placement {
    struct dense dense;
    size_t vector_offset;
};

/* Placements are in the order of use: each layer's roles, then those that a model has once. */
enum { LAYER_ROLE_COUNT = FIRST_EXPERT_ROLE - FIRST_LAYER_ROLE };

static size_t layers_placement_count(const struct weights *weights)
{
    return (size_t)weights->blueprint->shape.layer_count * LAYER_ROLE_COUNT;
}

static size_t placement_count(const struct weights *weights)
{
    return layers_placement_count(weights) + FIRST_LAYER_ROLE;
}

static struct placement *placement_of(const struct weights *weights, enum role role, uint32_t layer)
{
    return &weights->placements[role < FIRST_LAYER_ROLE ? layers_placement_count(weights) + role
                                                        : (size_t)layer * LAYER_ROLE_COUNT + role - FIRST_LAYER_ROLE];
}

static enum role role_at(const struct weights *weights, size_t index, uint32_t *layer)
{
    bool in_layer = index < layers_placement_count(weights);
    *layer = in_layer ? (uint32_t)(index / LAYER_ROLE_COUNT) : 0;
    return in_layer ? FIRST_LAYER_ROLE + index % LAYER_ROLE_COUNT : index - layers_placement_count(weights);
}

static uint64_t row_bytes(const struct stored_matrix *matrix)
{
    return type_bytes(matrix->type, matrix->width);
}

struct extent rows_extent(const struct stored_matrix *matrix, uint32_t first_row, uint32_t row_count)
{
    return (struct extent){matrix->offset + first_row * row_bytes(matrix), (uint32_t)(row_count * row_bytes(matrix)),
                           matrix->file};
}

struct extent scales_extent(const struct stored_matrix *matrix, uint32_t first_row, uint32_t row_count)
{
    const struct stored_scales *scales = &matrix->scales;
    return (struct extent){scales->offset + (first_row >> scales->row_shift) * stored_grid_bytes(matrix, 0, 1),
                           (uint32_t)stored_grid_bytes(matrix, first_row, row_count), scales->file};
}

static void add_rows(struct page *page, const struct stored_matrix *matrix, uint32_t first_row, uint32_t row_count)
{
    if (matrix->weave == EVEN_ROWS)
        return;
    if (matrix->weave == ODD_ROWS) {
        first_row *= 2;
        row_count *= 2;
    }
    page->extents[page->extent_count++] = rows_extent(matrix, first_row, row_count);
    if (type_has_scales_apart(matrix->type))
        page->extents[page->extent_count++] = scales_extent(matrix, first_row, row_count);
}

struct matrix rows_matrix(const struct stored_matrix *matrix, uint32_t first_row, uint32_t row_count,
                          const uint8_t *const *extents, const float *factors)
{
    unsigned step = matrix->weave == UNWOVEN ? 1 : 2, skipped = matrix->weave == ODD_ROWS;
    struct matrix rows = {extents[0] + skipped * row_bytes(matrix), matrix->type, row_count, matrix->width,
                          .row_bytes = step * row_bytes(matrix)};
    const struct stored_scales *scales = &matrix->scales;
    if (type_has_scales_apart(matrix->type))
        rows.scales = (struct scales){
            .data = extents[1] + skipped * stored_grid_bytes(matrix, 0, 1),
            .factor = matrix->type == TYPE_NVFP4_PACKED ? factors + scales->factor : NULL,
            .row_bytes = step * (uint32_t)stored_grid_bytes(matrix, 0, 1),
            .rows_before = first_row % (1u << scales->row_shift),
            .type = scales->type,
            .row_shift = scales->row_shift,
            .column_shift = scales->column_shift,
            .factor_divides = scales->factor_divides,
        };
    return rows;
}

/* Cuts into pages of nearly equal size. */
static struct dense cut(const struct stored_matrix *matrix, const struct stored_matrix *gate, uint32_t row_unit,
                        uint32_t group_count, page_id first_page)
{
    uint64_t bytes = stored_bytes(matrix, matrix->row_count) + (gate ? stored_bytes(gate, gate->row_count) : 0);
    uint32_t page_rows =
        (uint32_t)divide_up(divide_up(matrix->row_count, divide_up(bytes, DENSE_PAGE_BYTES)), row_unit) * row_unit;
    while (group_count > 1 && matrix->row_count / group_count % page_rows != 0)
        page_rows--;
    return (struct dense){matrix,    gate,       first_page, (uint32_t)divide_up(matrix->row_count, page_rows),
                          page_rows, group_count};
}

static void note_product(struct weights *weights, const struct stored_matrix *matrix)
{
    _Static_assert(TYPE_COUNT <= 32, "each type has a bit");
    weights->forms |= form_bit(matrix);
    weights->types |= 1u << matrix->type;
}

/* Returns the number of dense pages. */
static uint32_t place(struct weights *weights, uint64_t *longest_loose_bytes)
{
    page_id page_count = 0;
    for (size_t i = 0; i < placement_count(weights); i++) {
        uint32_t layer;
        enum role role = role_at(weights, i, &layer);
        const struct stored_matrix *matrix = blueprint_matrix(weights->blueprint, role, layer, 0);
        struct role_info info = role_infos[role];
        if (matrix->row_count == 0 || info.use == USE_GATE)
            continue;
        if (info.use == USE_ROWS || info.use == USE_TABLE) {
            *longest_loose_bytes = MAX(*longest_loose_bytes, row_bytes(matrix));
        } else if (info.use == USE_VECTOR) {
            *longest_loose_bytes = MAX(*longest_loose_bytes, vector_run_bytes(matrix));
            weights->placements[i].vector_offset = weights->vector_floats;
            weights->vector_floats += align_up(vector_length(matrix), VECTOR_UNIT);
        } else {
            const struct stored_matrix *gate =
                info.gate ? blueprint_matrix(weights->blueprint, info.gate, layer, 0) : NULL;
            uint32_t row_unit =
                info.use == USE_HEADS ? matrix->row_count / weights->blueprint->shape.head_count : PAGE_ROW_UNIT;
            weights->placements[i].dense =
                cut(matrix, gate, row_unit, role_group_count(&weights->blueprint->shape, role), page_count);
            page_count += weights->placements[i].dense.page_count;
            weights->longest_side =
                MAX(weights->longest_side, MAX(matrix->width, role == ROLE_OUTPUT ? 0 : matrix->row_count));
            note_product(weights, matrix);
            note_product(weights, gate ? gate : matrix);
        }
    }
    return page_count;
}

static void fill_dense_pages(const struct dense *dense, struct page *pages)
{
    for (uint32_t p = 0; p < dense->page_count; p++) {
        struct page *page = &pages[dense->first_page + p];
        uint32_t first_row = p * dense->page_rows, rows = MIN(dense->page_rows, dense->matrix->row_count - first_row);
        if (dense->gate)
            add_rows(page, dense->gate, first_row, rows);
        add_rows(page, dense->matrix, first_row, rows);
        page->early_count = page->extent_count;
        page->continues_matrix = p > 0;
    }
}

static status fill_expert_page(struct weights *weights, uint32_t routed_layer, uint32_t expert, struct error *error)
{
    struct page *page = &weights->pages.pages[expert_page(&weights->pages, routed_layer, expert)];
    uint32_t layer = weights->blueprint->shape.dense_layer_count + routed_layer;
    for (enum role role = ROLE_EXPERT_GATE; role <= ROLE_EXPERT_DOWN; role++) {
        const struct stored_matrix *matrix = blueprint_matrix(weights->blueprint, role, layer, expert);
        uint64_t bytes = matrix->row_count * row_bytes(matrix) << (matrix->weave != UNWOVEN);
        if (bytes > UINT32_MAX)
            return FAIL(error, "One matrix of an expert has %s, and sluice takes up to 4 GiB. Use a quantized file.",
                        size_text(bytes).text);
        if (role == ROLE_EXPERT_DOWN)
            page->early_count = page->extent_count;
        add_rows(page, matrix, 0, matrix->row_count);
        note_product(weights, matrix);
    }
    return OK;
}

status weights_lay_out(const struct blueprint *blueprint, struct weights *weights, struct error *error)
{
    *weights =
        (struct weights){.blueprint = blueprint, .vector_floats = align_up(blueprint->factor_count, VECTOR_UNIT)};
    weights->placements = calloc(placement_count(weights), sizeof *weights->placements);
    if (!weights->placements)
        return FAIL_NO_MEMORY(error);
    const struct shape *shape = &blueprint->shape;
    uint64_t longest_loose_bytes = blueprint->factor_count ? FACTOR_RUN_BYTES : 0;
    struct page_sizes counts = {
        .dense_count = place(weights, &longest_loose_bytes),
        .layer_count = routed_layer_count(shape),
        .expert_count = shape->expert_count,
        .top_k = shape->top_k,
    };
    TRY(page_table_create(&weights->pages, &counts, error));
    for (size_t i = 0; i < placement_count(weights); i++)
        fill_dense_pages(&weights->placements[i].dense, weights->pages.pages);
    for (uint32_t layer = 0; layer < counts.layer_count; layer++)
        for (uint32_t expert = 0; expert < counts.expert_count; expert++)
            TRY(fill_expert_page(weights, layer, expert, error));
    page_table_measure(&weights->pages, longest_loose_bytes);
    return OK;
}

void weights_free(struct weights *weights, struct backend *backend)
{
    if (weights->host_vectors != weights->vectors)
        free(weights->host_vectors);
    if (weights->vectors)
        backend->ops->release(backend, weights->vectors);
    page_table_free(&weights->pages);
    free(weights->placements);
    *weights = (struct weights){0};
}

const struct dense *weights_dense(const struct weights *weights, enum role role, uint32_t layer)
{
    return &placement_of(weights, role, layer)->dense;
}

const float *weights_vector(const struct weights *weights, enum role role, uint32_t layer)
{
    return weights_have(weights, role, layer) ? weights->vectors + placement_of(weights, role, layer)->vector_offset
                                              : NULL;
}

float *weights_host_vector(const struct weights *weights, enum role role, uint32_t layer)
{
    return weights_have(weights, role, layer)
               ? weights->host_vectors + placement_of(weights, role, layer)->vector_offset
               : NULL;
}

const float *weights_bias(const struct weights *weights, enum role role, uint32_t layer, size_t first)
{
    const float *bias = role_infos[role].bias ? weights_vector(weights, role_infos[role].bias, layer) : NULL;
    return bias ? bias + first : NULL;
}
