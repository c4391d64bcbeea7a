/* Who gets the states of local layers. Every place has one, with which its job can always go on, in place. The spare
 * ones let a prompt's pass be given up without loss and leave snapshots, which have them until they are needed again.
 */
#include "engine/scheduler/parts.h"

static struct trail *trail_of(const struct ticket *ticket)
{
    return &ticket->sequence->table.trail;
}

/* Frees a state, unless passes have all that are spare. */
static bool can_spare_state(sluice_scheduler *scheduler)
{
    uint32_t count = scheduler->model->budget.parallel;
    EACH_TICKET (scheduler, ticket)
        count += ticket->sequence ? (uint32_t)left_after(trail_state_count(trail_of(ticket)), 1) : 0;
    return count < scheduler->model->budget.state_count && prefixes_free_states(scheduler->prefixes, 1);
}

bool open_trail(sluice_scheduler *scheduler, struct ticket *ticket, uint32_t row_count, bool is_step)
{
    struct trail *trail = trail_of(ticket);
    uint32_t end = ticket->done_count + row_count;
    bool in_place = is_step || !can_spare_state(scheduler);
    while (!trail_open(trail, end, in_place))
        if (!prefixes_free_states(scheduler->prefixes, 1) &&
            !prefixes_unshare_state(scheduler->prefixes, ticket->sequence))
            return false;
    for (uint32_t i = 0; !is_step && i < ticket->marks.count && trail->stop_count < STOP_LIMIT; i++) {
        uint32_t length = ticket->marks.items[i].length;
        if (length > ticket->done_count && length < end && can_spare_state(scheduler))
            trail_add_stop(trail, length);
    }
    return true;
}

void free_draft_states(sluice_scheduler *scheduler, uint32_t count)
{
    if (!scheduler->model->kv.locals.has_only_rings)
        prefixes_free_states(scheduler->prefixes, MIN(count, scheduler->model->budget.draft_state_count));
}

void keep_marked_stops(sluice_scheduler *scheduler, const struct ticket *ticket)
{
    const struct trail *trail = trail_of(ticket);
    for (const struct stop *stop = trail->stops; stop < trail->stops + trail->stop_count; stop++) {
        const struct mark *mark = ticket->marks.items, *end = mark + ticket->marks.count;
        while (mark < end && mark->length != stop->length)
            mark++;
        if (mark < end)
            prefixes_keep_snapshot(scheduler->prefixes, ticket->sequence, *stop, mark->is_milestone);
    }
}

void keep_present_state(sluice_scheduler *scheduler, const struct ticket *ticket)
{
    if (!trail_of(ticket)->is_in_place)
        prefixes_keep_snapshot(scheduler->prefixes, ticket->sequence, trail_of(ticket)->now, false);
}

uint32_t cuttable_rows(const sluice_scheduler *scheduler, const struct ticket *ticket, uint32_t row_count)
{
    const struct trail *trail = trail_of(ticket);
    uint32_t rows = 0;
    for (uint32_t s = 0; s < trail->stop_count && trail->stops[s].length <= ticket->done_count + row_count; s++)
        rows = trail->stops[s].length - ticket->done_count;
    return has_states(scheduler) ? rows : row_count;
}

uint32_t await_snapshot(struct ticket *leader, uint32_t length)
{
    const struct trail *trail = trail_of(leader);
    uint32_t settled = leader->done_count + (leader->lane ? segment_of(leader)->token_count : 0), last = 0;
    if (length > settled && length < leader->prompt_count)
        marks_add(&leader->marks, (struct mark){length, false});
    for (const struct mark *mark = leader->marks.items; mark < leader->marks.items + leader->marks.count; mark++) {
        bool is_coming = mark->length > settled;
        for (uint32_t s = 0; s < trail->stop_count; s++)
            is_coming |= trail->stops[s].length == mark->length;
        if (is_coming && mark->length <= length)
            last = MAX(last, mark->length);
    }
    return last;
}
