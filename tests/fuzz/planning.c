#include "tests/fuzz/planning.h"

#include <assert.h>
#include <stdlib.h>

#include "engine/advice.h"
#include "engine/budget.h"
#include "tests/fuzz/bundle.h"

static void check_range(const struct checkpoint *checkpoint, uint32_t file, uint64_t offset, uint64_t bytes)
{
    assert(file < checkpoint->file_count);
    assert(offset <= checkpoint->files[file].bytes && bytes <= checkpoint->files[file].bytes - offset);
}

static void check_places(const struct checkpoint *checkpoint, const struct weights *weights)
{
    const struct blueprint *blueprint = weights->blueprint;
    for (uint32_t layer = 0; layer < blueprint->shape.layer_count; layer++) {
        for (enum role role = 0; role < FIRST_EXPERT_ROLE; role++) {
            const struct stored_matrix *matrix = blueprint_matrix(blueprint, role, layer, 0);
            check_range(checkpoint, matrix->file, matrix->offset,
                        matrix->row_count * type_bytes(matrix->type, matrix->width));
        }
    }
    for (uint32_t f = 0; f < blueprint->factor_count; f++)
        check_range(checkpoint, blueprint->factors[f].file, blueprint->factors[f].offset, sizeof(float));
    for (page_id p = 0; p < first_loose_page(&weights->pages); p++) {
        const struct page *page = &weights->pages.pages[p];
        for (const struct extent *extent = page->extents; extent < page->extents + page->extent_count; extent++)
            check_range(checkpoint, extent->file, extent->offset, extent->bytes);
    }
}

static status plan_memory(const struct checkpoint *checkpoint, const struct blueprint *blueprint, struct error *error)
{
    struct weights weights;
    struct budget budget = {0};
    status result = weights_lay_out(blueprint, &weights, error);
    if (result == OK) {
        check_places(checkpoint, &weights);
        result = budget_make(&weights, KV_F16, &(sluice_options){0}, &(struct means){.available_bytes = 8 * GIB},
                             &budget, error);
    }
    budget_free(&budget);
    weights_free(&weights, NULL);
    return result;
}

static status plan_with_head(const struct checkpoint *checkpoint, const struct blueprint *blueprint,
                             struct error *error)
{
    struct advice advice = {0};
    status result = advice_read(checkpoint, blueprint->shape.vocabulary_size, &advice, error);
    free(advice.bans.bytes);
    TRY(result);
    TRY(plan_memory(checkpoint, blueprint, error));

    struct blueprint head;
    TRY(blueprint_read_mtp(checkpoint, blueprint, &head, error));
    result = plan_memory(checkpoint, &head, error);
    blueprint_free(&head);
    return result;
}

static status plan_model(const char *model, struct error *error)
{
    struct checkpoint *checkpoint;
    TRY(checkpoint_open(model, &checkpoint, error));
    struct blueprint blueprint;
    status result = blueprint_read(checkpoint, &blueprint, error);
    if (result == OK)
        result = plan_with_head(checkpoint, &blueprint, error);
    blueprint_free(&blueprint);
    checkpoint_close(checkpoint);
    return result;
}

void plan_bundle(const uint8_t *input, size_t size)
{
    struct bundle bundle;
    bundle_unpack(input, size, &bundle);
    struct error error;
    error.message[0] = '\0';
    status result = plan_model(bundle_model(&bundle), &error);
    assert(result == OK || error.message[0]);
    bundle_remove(&bundle);
}
