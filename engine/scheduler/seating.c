/* Who goes into the next pass of each lane. */
#include "engine/batches.h"
#include "engine/scheduler/parts.h"

enum need { NEED_NOTHING, NEED_STEP, NEED_SHORT_PASS, NEED_LONG_PASS };

static enum need need_of(const sluice_scheduler *scheduler, const struct ticket *ticket)
{
    if (!runs(ticket) || ticket->lane)
        return NEED_NOTHING;
    if (ticket->progress.phase == SLUICE_DECODING && tokens_left(ticket) <= STEP_TOKEN_LIMIT)
        return NEED_STEP;
    return tokens_left(ticket) <= short_prompt_tokens(scheduler) ? NEED_SHORT_PASS : NEED_LONG_PASS;
}

/* Suspects first. Then the answer that has waited longest, or the prompt of the lowest rank. */
static uint64_t place_in_line(const struct ticket *ticket, enum need need)
{
    if (ticket->is_suspect)
        return 0;
    return need == NEED_STEP ? ticket->turn_ended_ns : ticket->rank;
}

/* Lists those with that need in the scheduler's `line`, in order, and returns their number. */
static uint32_t line_up(sluice_scheduler *scheduler, enum need need)
{
    struct ticket **line = scheduler->line;
    uint32_t count = 0;
    EACH_TICKET (scheduler, ticket) {
        if (need_of(scheduler, ticket) != need)
            continue;
        assert(count < scheduler->model->budget.parallel);
        uint32_t place = count++;
        for (; place > 0 && place_in_line(line[place - 1], need) > place_in_line(ticket, need); place--)
            line[place] = line[place - 1];
        line[place] = ticket;
    }
    return count;
}

/* Whether a prompt that is not short would still be done, in the side lane's small passes, long before the main lane is
 * free. */
static bool can_overtake(const sluice_scheduler *scheduler, const struct ticket *ticket)
{
    const struct lane *busy = &scheduler->lanes[LANE_MAIN];
    if (!lane_is_busy(busy))
        return false;
    struct prefill_costs costs = scheduler->costs;
    double left_share = 1 - (double)busy->pass.next_layer / busy->pass.shape->layer_count;
    double busy_s = left_share * prefill_pass_seconds(&costs, busy->tickets[0]->done_count, busy->row_count);
    costs.row_limit = scheduler->lanes[LANE_SIDE].row_limit;
    return 2 * prefill_seconds(&costs, ticket->done_count, tokens_left(ticket)) < busy_s;
}

/* The first of a pass may be cut; others join it only with all that they have left. */
static uint32_t rows_for(sluice_scheduler *scheduler, const struct lane *lane, const struct ticket *ticket,
                         enum need need)
{
    uint32_t left = tokens_left(ticket);
    if (lane->ticket_count > 0)
        return lane->row_count + left <= lane->row_limit ? left : 0;
    if (need != NEED_STEP)
        left = prefill_pass_rows(&scheduler->costs, ticket->done_count, left);
    if (lane == &scheduler->lanes[LANE_MAIN])
        return batch_size(scheduler->model, ticket->done_count, left);
    return need != NEED_LONG_PASS || can_overtake(scheduler, ticket) ? MIN(left, lane->row_limit) : 0;
}

static void fill(sluice_scheduler *scheduler, struct lane *lane, enum need need, bool may_displace)
{
    if (lane->row_limit == 0 || (lane->ticket_count > 0 && !(may_displace && lane_may_yield(lane))))
        return;
    uint32_t count = line_up(scheduler, need);
    if (count == 0)
        return;
    if (lane->ticket_count > 0)
        lane_give_up(scheduler, lane);
    if (need == NEED_STEP)
        scheduler->answer_count = count;

    bool goes_alone = need == NEED_LONG_PASS || (need == NEED_STEP && scheduler->turns.is_apart);
    for (uint32_t i = 0; i < count; i++) {
        struct ticket *ticket = scheduler->line[i];
        uint32_t rows = ticket->is_running ? rows_for(scheduler, lane, ticket, need) : 0; /* else just set back */
        if (rows > 0 && lane_seat(scheduler, lane, ticket, rows, need == NEED_STEP) &&
            (goes_alone || ticket->is_suspect))
            break;
    }
    lane_open(scheduler, lane, need == NEED_STEP);
}

void seat_jobs(sluice_scheduler *scheduler)
{
    struct lane *lanes = scheduler->lanes;
    fill(scheduler, &lanes[lanes[LANE_STEP].row_limit > 0 ? LANE_STEP : LANE_MAIN], NEED_STEP, true);
    fill(scheduler, &lanes[LANE_MAIN], NEED_LONG_PASS, true);
    fill(scheduler, &lanes[LANE_MAIN], NEED_SHORT_PASS, false);
    fill(scheduler, &lanes[LANE_SIDE], NEED_SHORT_PASS, true);
    fill(scheduler, &lanes[LANE_SIDE], NEED_LONG_PASS, false);
}
