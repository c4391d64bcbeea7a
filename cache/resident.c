/* Layers whose experts all lie on the card that is home. They are computed on without a request, and the pager hears
 * afterwards which were chosen. */
#include <string.h>

#include "cache/pager_parts.h"

bool pager_holds_layer(struct pager *pager, uint32_t layer)
{
    const struct page_table *table = pager->setup.table;
    if (!pager->setup.trunk_is_on_card)
        return false;
    const struct slots *slots = tier_slots(pager->home);
    for (uint32_t expert = 0; expert < table->sizes.expert_count; expert++) {
        const struct slot *slot = slots_find(slots, expert_page(table, layer, expert));
        if (!slot || slot->state != SLOT_READY || slot->is_guest)
            return false;
    }
    return true;
}

bool pager_locate_layer(struct pager *pager, uint32_t layer, struct piece *first, int64_t *offsets)
{
    const struct page_table *table = pager->setup.table;
    const struct slots *slots = tier_slots(pager->home);
    const struct slot *origin = slots_find(slots, expert_page(table, layer, 0));
    *first = tier_piece(pager->home, origin, STAGE_LATE);
    first->processor = pager->cards->processor;
    bool have_moved = false;
    for (uint32_t expert = 0; expert < table->sizes.expert_count; expert++) {
        int64_t offset = slots_find(slots, origin->page + expert)->data - origin->data;
        have_moved |= offsets[expert] != offset;
        offsets[expert] = offset;
    }
    return have_moved;
}

/* The prefetcher is not told: it makes no guess at such a layer, and judges its worth by the others. */
void pager_note_experts(struct pager *pager, uint32_t layer, const uint32_t *choices, uint32_t token_count)
{
    const struct page_table *table = pager->setup.table;
    struct slots *ram = tier_slots(pager->ram);
    slots_route(tier_slots(pager->home), layer, choices, token_count);
    slots_route(ram, layer, choices, token_count);

    bool *is_counted = memset(pager->flags, 0, table->sizes.expert_count * sizeof *is_counted);
    for (const uint32_t *expert = choices; expert < choices + (size_t)token_count * table->sizes.top_k; expert++) {
        if (is_counted[*expert])
            continue;
        is_counted[*expert] = true;
        pager->stats.expert_hits++;
        page_id page = expert_page(table, layer, *expert);
        if (!slots_find(ram, page) || card_spares_ram(pager, layer, page))
            slots_forget(ram, page);
    }
}
