#include "engine/blocks/resident.h"

#include <math.h>
#include <string.h>

#include "engine/blocks/experts.h"
#include "engine/blocks/router.h"

static uint32_t routed(const struct pass *pass, uint32_t layer)
{
    return layer - pass->shape->dense_layer_count;
}

/* A ledger from one layer on. */
static struct ledger ledger_from(const struct pass *pass, struct ledger ledger, size_t routed_layer)
{
    size_t rows_before = routed_layer * pass->work->ledger_row_count, top_k = pass->shape->top_k;
    return (struct ledger){ledger.offsets + routed_layer * pass->shape->expert_count,
                           ledger.choices + rows_before * top_k,
                           ledger.shares + rows_before * (top_k + shared_part_count(pass->shape))};
}

static const struct stored_matrix *matrix_of(const struct pass *pass, enum role role, uint32_t layer, uint32_t expert)
{
    return blueprint_matrix(pass->weights->blueprint, role, layer, expert);
}

/* NVFP4_PACKED has a factor for each matrix, which lies outside its page. */
static bool are_alike(const struct stored_matrix *a, const struct stored_matrix *b)
{
    if (a->type != b->type || a->weave != b->weave || a->type == TYPE_NVFP4_PACKED)
        return false;
    return !type_has_scales_apart(a->type) ||
           (a->scales.type == b->scales.type && a->scales.row_shift == b->scales.row_shift &&
            a->scales.column_shift == b->scales.column_shift);
}

static enum likeness compare_experts(const struct pass *pass, uint32_t layer)
{
    for (enum role role = ROLE_EXPERT_GATE; role <= ROLE_EXPERT_DOWN; role++)
        for (uint32_t expert = 0; expert < pass->shape->expert_count; expert++)
            if (!are_alike(matrix_of(pass, role, layer, 0), matrix_of(pass, role, layer, expert)))
                return EXPERTS_UNLIKE;
    return EXPERTS_ALIKE;
}

bool resident_takes(struct pass *pass, uint32_t layer)
{
    if (pass->lossy.top_p > 0) /* only the host drops experts */
        return false;
    if (pass->row_count > pass->work->ledger_row_count || !pager_holds_layer(pass->pager, routed(pass, layer)))
        return false;
    struct ledger_entry *entry = &pass->work->host.entries[routed(pass, layer)];
    if (entry->likeness == EXPERTS_UNSEEN)
        entry->likeness = compare_experts(pass, layer);
    return entry->likeness == EXPERTS_ALIKE;
}

/* Each choice is a product of its own, which describes the first expert and selects another. */
static void multiply_choices(const struct pass *pass, uint32_t layer, const struct station *station,
                             const struct piece *first, struct ledger ledger)
{
    uint32_t top_k = pass->shape->top_k, count = pass->row_count * top_k;
    struct product all = expert_product(pass, layer, station, first, (struct part_run){0, count});
    unsigned forms = 1u << type_infos[all.weights.type].form;
    if (all.gate.data)
        forms |= 1u << type_infos[all.gate.type].form;
    all.input = input_rows(&all.input, 0, all.input.row_count, forms);
    pass->backend->ops->quantize(pass->backend, &all.input, 1);

    struct product products[LEDGER_CHOICE_LIMIT];
    for (uint32_t i = 0; i < count; i++) {
        products[i] = all;
        products[i].input = input_rows(&all.input, first->stage == STAGE_EARLY ? i / top_k : i, 1, forms);
        products[i].picks = NULL;
        products[i].token_count = 1;
        products[i].output += i * all.output_stride;
        products[i].selection = (struct selection){ledger.choices + i, ledger.offsets};
    }
    pass->backend->ops->multiply(pass->backend, products, count);
}

const struct share *resident_experts(struct pass *pass, uint32_t layer, const struct input *input, uint32_t share_count)
{
    struct backend *card = pass->backend;
    struct workspace *work = pass->work;
    uint32_t routed_layer = routed(pass, layer);
    struct ledger ledger = ledger_from(pass, work->ledger, routed_layer),
                  host = ledger_from(pass, work->host.ledger, routed_layer);
    struct ledger_entry *entry = &work->host.entries[routed_layer];
    entry->row_count = pass->row_count;
    entry->share_count = share_count;
    if (pass->unreported_count++ == 0)
        pass->first_unreported = routed_layer;

    struct router router = router_at_home(pass, layer, share_count);
    router.choices = ledger.choices;
    router.shares = ledger.shares;
    if (router.is_told)
        card->ops->upload(card, ledger.choices, told_choices(pass, layer),
                          (size_t)pass->row_count * router.top_k * sizeof *ledger.choices);
    card->ops->route(card, &router);
    if (pass->probe.steer) {
        pass->probe.steer(pass->probe.context, routed_layer, host.choices, pass->row_count);
        card->ops->upload(card, ledger.choices, host.choices,
                          (size_t)pass->row_count * router.top_k * sizeof *host.choices);
    }

    struct piece first;
    if (pager_locate_layer(pass->pager, routed_layer, &first, host.offsets))
        entry->card_has_offsets = false;
    if (!entry->card_has_offsets)
        card->ops->upload(card, ledger.offsets, host.offsets, router.expert_count * sizeof *host.offsets);
    struct input rows = *input;
    rows.row_count = pass->row_count;
    struct station station = {card, pass->weights->vectors, rows, work->hidden, work->picks, work->parts};
    for (first.stage = STAGE_EARLY; first.stage < STAGE_COUNT; first.stage++)
        multiply_choices(pass, layer, &station, &first, ledger);
    return ledger.shares;
}

void resident_recall(struct pass *pass)
{
    if (pass->unreported_count == 0)
        return;
    struct backend *card = pass->backend;
    struct ledger from = ledger_from(pass, pass->work->ledger, pass->first_unreported),
                  to = ledger_from(pass, pass->work->host.ledger, pass->first_unreported),
                  end = ledger_from(pass, to, pass->unreported_count);
    card->ops->queue_download(card, to.choices, from.choices, (size_t)(end.choices - to.choices) * sizeof *to.choices);
    card->ops->queue_download(card, to.shares, from.shares, (size_t)(end.shares - to.shares) * sizeof *to.shares);
}

status resident_report(struct pass *pass, struct error *error)
{
    struct workspace *work = pass->work;
    for (; pass->unreported_count > 0; pass->unreported_count--) {
        uint32_t routed_layer = pass->first_unreported++;
        struct ledger host = ledger_from(pass, work->host.ledger, routed_layer);
        struct ledger_entry *entry = &work->host.entries[routed_layer];
        entry->card_has_offsets = true;
        for (uint32_t i = 0; i < entry->row_count * entry->share_count; i++)
            if (!isfinite(host.shares[i].weight))
                return pass_blame_layer(pass, pass->shape->dense_layer_count + routed_layer, error);

        memcpy(work->host.choices, host.choices, (size_t)entry->row_count * pass->shape->top_k * sizeof *host.choices);
        pager_note_experts(pass->pager, routed_layer, work->host.choices, entry->row_count);
        report_choices(pass, routed_layer, entry->row_count);
        if (pass->probe.observe)
            pass->probe.observe(pass->probe.context, routed_layer, 0, 0);
    }
    return OK;
}
