#include "engine/pass.h"

#include "engine/blocks/blocks.h"
#include "engine/blocks/resident.h"
#include "engine/cluster/talk.h"
#include "engine/pass_rows.h"
#include "io/clock.h"
#include "kernels/formulas.h"

enum { NOTABLE_WAIT_NS = 20000 };

status pass_begin(struct pass *pass, const struct segment *segments, uint32_t segment_count, struct error *error)
{
    for (unsigned p = 0; p < pass->processors->count; p++) { /* a pass that was given up may still be uploading */
        struct backend *processor = processor_backend(pass->processors, p);
        TRY(processor->ops->wait(processor, error));
    }
    pass->segments = segments;
    pass->segment_count = segment_count;
    pass->stretches = pass->work->host.stretches;
    pass->row_count = pass->stretch_count = pass->next_layer = pass->unreported_count = 0;
    pass->mixed = false;
    return rows_enter(pass, error);
}

bool pass_reaches_ffn(struct pass *pass)
{
    if (pass->next_layer + 1 == pass->shape->layer_count && !pass_routes_all_rows(pass))
        rows_keep_wanted(pass);
    return pass->row_count > 0;
}

status pass_run_layer(struct pass *pass, struct error *error)
{
    uint64_t start_ns = clock_ns();
    if (pass->body)
        TRY(mtp_join(pass, error));
    if (pass->next_layer == 0)
        TRY(foresee(pass, 0, error));
    TRY(pass->weights->blueprint->run_layer(pass, pass->next_layer, error));
    pass_note_span(pass, "layer", start_ns);
    if (++pass->next_layer < pass->shape->layer_count)
        return OK;
    if (pass->onlooker.see) {
        TRY(pass_wait(pass, error));
        TRY(pass->onlooker.see(pass->onlooker.context, pass, error));
    }
    if (pass_routes_all_rows(pass))
        rows_keep_wanted(pass);
    return OK;
}

void pass_shorten(struct pass *pass, uint32_t count)
{
    pass->row_count -= count;
    while (pass->stretch_count > 0 && pass->stretches[pass->stretch_count - 1].first_row >= pass->row_count)
        pass->stretch_count--;
    if (pass->stretch_count > 0) {
        struct stretch *last = &pass->work->host.stretches[pass->stretch_count - 1];
        last->row_count = pass->row_count - last->first_row;
    }
}

/* Rows come in ascending order, and are computed as many at once as the workspace holds. */
static status deliver_row(struct pass *pass, uint32_t row, float *logits, struct error *error)
{
    const struct shape *shape = pass->shape;
    const struct workspace *work = pass->work;
    size_t place = row % work->logit_row_count;
    if (place == 0)
        TRY(output_block(pass, row, MIN(pass->row_count - row, work->logit_row_count), error));
    pass->backend->ops->queue_download(pass->backend, logits, work->logits + place * shape->vocabulary_size,
                                       shape->vocabulary_size * sizeof(float));
    TRY(pass_wait(pass, error));
    TRY(pass_check_finite(pass, logits, shape->vocabulary_size, error));
    return pass->reader.read ? pass->reader.read(pass->reader.context, logits, error) : OK;
}

status pass_finish(struct pass *pass, struct error *error)
{
    size_t stride = pass->reader.read ? 0 : pass->shape->vocabulary_size;
    uint32_t row = 0;
    for (const struct segment *segment = pass->segments; segment < pass->segments + pass->segment_count; segment++)
        for (uint32_t i = 0; i < wanted_rows(segment); i++)
            TRY(deliver_row(pass, row++, segment->logits + i * stride, error));
    return pass_wait(pass, error);
}

status pass_wait(struct pass *pass, struct error *error)
{
    resident_recall(pass);
    TRY(pass->backend->ops->wait(pass->backend, error));
    return resident_report(pass, error);
}

void pass_note_span(const struct pass *pass, const char *name, uint64_t start_ns)
{
    if (pass->observer.span)
        pass->observer.span(pass->observer.context,
                            &(sluice_span){name, -1, pass->next_layer, 0, start_ns, clock_ns()});
}

status pass_next_pieces(struct pass *pass, struct pieces *pieces, struct error *error)
{
    uint64_t start_ns = clock_ns();
    status result = pager_next(pass->pager, pieces, error);
    uint64_t wait_ns = clock_ns() - start_ns;
    pass->wait_ns += wait_ns;
    if (wait_ns > NOTABLE_WAIT_NS)
        pass_note_span(pass, "wait", start_ns);
    return result;
}

static bool all_finite(const float *values, size_t count)
{
    enum { LANES = 16 }; /* a fixed inner count, which compilers turn into vector code */
    uint32_t carries[LANES] = {0}, carry = 0;
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        for (size_t lane = 0; lane < LANES; lane++) /* an exponent of all ones carries into the sign */
            carries[lane] |= (float_bits(values[i + lane]) & FLOAT_INFINITY_BITS) + (1u << 23);
    for (size_t lane = 0; lane < LANES; lane++)
        carry |= carries[lane];
    while (i < count && isfinite(values[i]))
        i++;
    return i == count && carry >> 31 == 0;
}

#define VERIFY_ADVICE "Run `sluice verify` on the model: it names what to fetch again, and how."

static void blame_files(const struct pass *pass, const struct page *page, struct error *error)
{
    unsigned count = 0;
    for (unsigned e = 0; e < page->extent_count; e++) {
        unsigned first = 0;
        while (page->extents[first].file != page->extents[e].file)
            first++;
        if (first == e)
            error_append(error, "%s%s", count++ ? " or " : "",
                         storage_original(pass->storage, page->extents[e].file)->path);
    }
    error_append(error, " is damaged. " VERIFY_ADVICE);
}

/* Looks through the previous layer's experts, whose inputs the router had found finite. */
static status blame_expert(struct pass *pass, struct error *error)
{
    const struct workspace *work = pass->work;
    uint32_t layer = pass->next_layer - 1, width = pass->shape->expert_width;
    for (uint32_t expert = 0; expert < pass->shape->expert_count; expert++) {
        struct part_run group = work->host.groups[expert];
        for (size_t part = group.first_part; part < group.first_part + group.part_count; part++) {
            TRY(pass->backend->ops->download(pass->backend, work->host.residual, work->parts + part * width,
                                             width * sizeof(float), error));
            if (all_finite(work->host.residual, width))
                continue;
            const struct page_table *table = &pass->weights->pages;
            page_id page = expert_page(table, layer - pass->shape->dense_layer_count, expert);
            unsigned rank = pass->cluster ? pass->cluster->owners[page - expert_page(table, 0, 0)] : 0;
            error_set(error, "Expert %u of layer %u gives values that are not finite, so ", expert, layer);
            blame_files(pass, &table->pages[page], error);
            if (rank > 0)
                error_append(error, " %s computed it, from its own copy; `sluice-mpi place` mends a share.",
                             rank_name(pass->cluster, rank).text);
            return FAILED;
        }
    }
    return OK;
}

status pass_check_finite(struct pass *pass, const float *values, size_t count, struct error *error)
{
    if (all_finite(values, count))
        return OK;
    if (pass->mixed)
        TRY(blame_expert(pass, error));
    return pass_blame_layer(pass, pass->next_layer, error);
}

status pass_blame_layer(const struct pass *pass, uint32_t layer, struct error *error)
{
    if (layer < pass->shape->layer_count)
        error_set(error, "Layer %u has values that are not finite", layer);
    else
        error_set(error, "The logits are not finite");
    error_append(error, ", so the model's files are probably damaged. " VERIFY_ADVICE);
    return FAILED;
}
