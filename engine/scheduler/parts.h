/* What the scheduler's files share. docs/scheduling.md has the rules that they follow.
 *
 *     desk.c       where other threads meet the scheduler's: jobs come and go, and are called
 *     outlook.c    progress, time left and the status
 *     gauges.c     where the experts are, and where a token's time goes
 *     admission.c  who runs, and who gets the context
 *     states.c     who gets the states of local layers, and where they are kept
 *     seating.c    who goes into which pass
 *     lanes.c      a pass, from its first layer to its end
 *     drafts.c     the drafts in the step of an answer that has it to itself
 *     scheduler.c  the thread, which shares its time between the lanes
 *
 * Only that thread uses the model. It alone writes what is marked as published, with the mutex held, and so reads it
 * without. Nobody holds the mutex for more than a moment. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "engine/prefixes/prefixes.h"
#include "engine/scheduler/job.h"
#include "policy/prefill.h"
#include "policy/turns.h"

/* How far a prompt had come at some time. */
struct outlook {
    uint64_t noted_ns;
    const struct lane *lane;      /* that it was in, only to compare */
    double done_tokens, left_s;   /* the second if it had the machine to itself */
    double layer_tokens, layer_s; /* what the layer that began then adds, and should take; or 0 */
};

/* The scheduler's record of a job, which outlives it while its rows are in a pass. */
struct ticket {
    struct ticket *_Atomic next; /* in order of arrival; changed with the mutex held */
    atomic_bool is_withdrawn;    /* the same */
    struct job *job;
    uint64_t rank; /* prompts are taken by it, lowest first */
    uint32_t prompt_count;
    bool prompt_only;

    /* Published. */
    sluice_progress progress; /* but for the times, which are worked out from: */
    uint64_t phase_ns[SLUICE_ENDED + 1];
    struct outlook outlook;
    bool is_running;

    /* The thread's. */
    int32_t *tokens;            /* the prompt, and what the job has added */
    uint32_t count, done_count; /* of those; finished passes have computed the first `done_count` */
    sluice_sequence *sequence;  /* while it runs */
    struct marks marks;         /* where its prompt is to leave snapshots */
    uint32_t shareable_count;   /* of its tokens, those whose blocks it can have in common with earlier jobs */
    struct lane *lane;          /* while it is in a pass */
    bool is_suspect;            /* a pass that it shared has failed, so it has the next to itself */
    uint64_t turn_ended_ns;
};

/* A workspace, and the pass that is open in it, if any. */
struct lane {
    uint32_t row_limit;    /* 0 if the plan has no such lane */
    struct workspace work; /* the main lane has the model's */
    uint64_t served_ns;    /* the lane that has had least goes next */

    struct ticket **tickets;
    struct segment *segments; /* one for each of those */
    uint32_t ticket_count, row_count;
    struct pass pass;
    bool is_step, has_begun;
    bool speculates; /* the step is one answer's, and may have drafts */
    uint64_t busy_ns;
    uint64_t parked_ns; /* when all of its jobs had been withdrawn; else 0 */
};

/* Answers, long prompts, and short ones. With only the main lane, everything goes through that. */
enum { LANE_STEP, LANE_MAIN, LANE_SIDE, LANE_COUNT };

#define RATE_MEMORY_S 10.0

/* A rate in which the past fades. */
struct recent_rate {
    double tokens, seconds;
};

/* The sums of a sluice_pace, in which the past fades likewise. */
struct recent_steps {
    double tokens, trunk_s, experts_s, wait_s, choosing_s, hits, lookups, read_bytes;
};

struct sluice_scheduler {
    sluice_model *model;
    sluice_scheduling settings;
    struct prefixes *prefixes;
    pthread_t thread, reporter;
    bool has_thread, has_reporter;

    pthread_mutex_t mutex;
    pthread_cond_t news, call_ended, stop_bell;
    struct ticket *_Atomic first;
    bool has_news;
    atomic_bool is_stopping;
    uint64_t ticket_count;

    /* Published. */
    const struct ticket *called; /* whose job is being called */
    sluice_scheduler_status status;
    struct error load_error;
    struct prefill_costs costs;
    uint64_t prefilled_count; /* of all tokens that prompts' passes have finished */
    sluice_expert *experts;

    /* The thread's. */
    struct lane lanes[LANE_COUNT], *current; /* the pager is in the middle of the current one's pass */
    struct lane *last_lane;
    struct workspace borrowed; /* the main lane's, for a pass beyond the plan's batch */
    struct ticket **line;      /* scratch, for each job that runs */
    float *logits;             /* for each job of the pass that is ending, or each row of its drafts */
    struct turns turns;
    uint64_t followed_number; /* of the job that drafts are made for */
    uint32_t answer_count;    /* that could have been in the open step */
    struct recent_rate prefill_rate, decode_rate;
    struct recent_steps steps;
    struct heat heat;
    sluice_expert *next_experts;
    uint64_t tiers_noted_ns, experts_noted_ns;
};

#define EACH_TICKET(scheduler, each) for (struct ticket * (each) = (scheduler)->first; each; (each) = (each)->next)

static inline bool is_live(const struct ticket *ticket)
{
    return !ticket->is_withdrawn && ticket->progress.phase != SLUICE_ENDED;
}

static inline bool runs(const struct ticket *ticket)
{
    return is_live(ticket) && ticket->is_running;
}

static inline uint32_t count_tickets(const sluice_scheduler *scheduler, bool (*counts)(const struct ticket *))
{
    uint32_t count = 0;
    EACH_TICKET (scheduler, ticket)
        count += counts(ticket);
    return count;
}

static inline uint32_t tokens_left(const struct ticket *ticket)
{
    return ticket->count - ticket->done_count;
}

static inline bool lane_is_busy(const struct lane *lane)
{
    return lane->ticket_count > 0 && !lane->parked_ns;
}

/* The most tokens of a prompt that may pass a long one in the side lane. */
static inline uint32_t short_prompt_tokens(const sluice_scheduler *scheduler)
{
    return 4 * scheduler->model->budget.side_limits.row_count;
}

/* ---- desk.c ---- */

/* Publishes the phase, unless the ticket has come further. */
void ticket_enter(sluice_scheduler *scheduler, struct ticket *ticket, unsigned phase);

/* Shows the job its logits, and appends the tokens that it yields: none if it is finished or withdrawn. */
status ticket_advance(sluice_scheduler *scheduler, struct ticket *ticket, float *logits, struct error *error);

/* Tells the job, unless it is withdrawn. The ticket no longer runs. */
void ticket_end(sluice_scheduler *scheduler, struct ticket *ticket, status result, const struct error *error);

/* For one that is withdrawn, and does not run. */
void ticket_free(sluice_scheduler *scheduler, struct ticket *ticket);

/* With the mutex held: waits for the bell, for that long at most. */
void desk_wait(sluice_scheduler *scheduler, pthread_cond_t *bell, uint64_t wait_ns);

/* ---- outlook.c ---- */

status outlook_predict_costs(sluice_scheduler *scheduler, struct error *error);

/* Corrects them by what loading has shown. */
void outlook_note_load(sluice_scheduler *scheduler);

/* Publishes how far the ticket's prompt is, and whether a layer of it begins now. */
void outlook_note(sluice_scheduler *scheduler, struct ticket *ticket, bool layer_begins);

/* Publishes the status; the tiers' only now and then, unless `is_thorough`. */
void outlook_note_status(sluice_scheduler *scheduler, bool is_thorough);

void recent_rate_add(struct recent_rate *rate, double tokens, double seconds);

/* On any thread, with the mutex held: as scheduler_progress(). */
void outlook_read(const sluice_scheduler *scheduler, const struct ticket *ticket, sluice_progress *progress);

struct arrival {
    sluice_progress progress;
    uint32_t ahead_count; /* of jobs that must end before it can run */
    double alone_s;       /* for its prompt */
    bool is_loading;
};

void outlook_log_arrival(const struct arrival *arrival);

/* The reporter's thread, given the scheduler. */
void *outlook_report(void *context);

/* ---- gauges.c ---- */

status gauges_create(sluice_scheduler *scheduler, struct error *error);
void gauges_free(sluice_scheduler *scheduler);

/* Takes in a step, from the model's counts before it. `seconds` are all of it, and `pass_s` those of its pass. */
void gauges_note_step(sluice_scheduler *scheduler, const struct pass *pass, sluice_stats before, double pass_s,
                      double seconds);
sluice_pace gauges_pace(const sluice_scheduler *scheduler);

/* Publishes the experts' tiers and heat, if that is due. */
void gauges_note_experts(sluice_scheduler *scheduler);

/* ---- admission.c ---- */

/* Lets waiting jobs run, as far as there are places and room for them. */
void admit_jobs(sluice_scheduler *scheduler);

/* Extends the ticket's sequence and opens its trail, at the cost of prefixes, parked passes and later jobs. Returns
 * false if it has to wait, or has been ended as there is nothing to wait for. */
bool claim_context(sluice_scheduler *scheduler, struct ticket *ticket, uint32_t row_count, bool is_step);

/* Keeps what is computed as a prefix, and stops the ticket from running. It is in no pass. */
void ticket_retire(sluice_scheduler *scheduler, struct ticket *ticket);

/* ---- states.c ---- */

static inline bool has_states(const sluice_scheduler *scheduler)
{
    return scheduler->model->budget.state_count > 0;
}

/* Opens the ticket's trail for so many rows, at the cost of snapshots. Those of a prompt stop at its marks, as far as
 * states can be spared. */
bool open_trail(sluice_scheduler *scheduler, struct ticket *ticket, uint32_t row_count, bool is_step);

/* Frees states for so many drafts, at the cost of snapshots beyond the fewest that a plan has. */
void free_draft_states(sluice_scheduler *scheduler, uint32_t count);

/* After a prompt's pass, whose blocks have been kept. */
void keep_marked_stops(sluice_scheduler *scheduler, const struct ticket *ticket);

/* That after the finished passes, unless an open one is overwriting it. */
void keep_present_state(sluice_scheduler *scheduler, const struct ticket *ticket);

/* The most rows, up to `row_count`, that the ticket's open pass can be cut to. */
uint32_t cuttable_rows(const sluice_scheduler *scheduler, const struct ticket *ticket, uint32_t row_count);

/* Asks a running ticket for a snapshot at `length`. Returns the last up to there that it is yet to leave, or 0. */
uint32_t await_snapshot(struct ticket *leader, uint32_t length);

/* ---- seating.c ---- */

/* Opens passes in the free lanes. */
void seat_jobs(sluice_scheduler *scheduler);

/* ---- drafts.c ---- */

/* For a pass that is about to begin: adds any drafts to its step, and lets a head see its rows. A step runs through, so
 * drafts have only the states and blocks that all lanes have left over, and none of those when anyone else asks. */
void drafts_join(sluice_scheduler *scheduler, struct lane *lane);

/* Shows the job the logits before each draft, for as long as it yields just that token, and then those that follow. The
 * segment and the sequence are cut back to what was right, and the trail has yet to arrive. */
status drafts_verify(sluice_scheduler *scheduler, struct ticket *ticket, struct segment *segment, double seconds,
                     struct error *error);

/* ---- lanes.c ---- */

status lanes_create(sluice_scheduler *scheduler, struct error *error);
void lanes_free(sluice_scheduler *scheduler);

/* Adds rows to a free lane, if claim_context() allows. The second call then makes them a pass, if there are any. */
bool lane_seat(sluice_scheduler *scheduler, struct lane *lane, struct ticket *ticket, uint32_t row_count, bool is_step);
void lane_open(sluice_scheduler *scheduler, struct lane *lane, bool is_step);

/* Parks or gives up the passes that nobody waits for. */
void lanes_park_deserted(sluice_scheduler *scheduler);

/* Runs a whole step, or one layer of prompts. */
void lane_run(sluice_scheduler *scheduler, struct lane *lane);

/* Tells the pager that no pass is running. */
void lanes_pause(sluice_scheduler *scheduler);

/* Forgets the lane's pass. Its tickets go on from where they were before it; those whose state it has overwritten are
 * set back. */
void lane_give_up(sluice_scheduler *scheduler, struct lane *lane);

/* Whether the lane's pass is parked, and has waited long enough for a retry to make way for other work. */
bool lane_may_yield(const struct lane *lane);

/* The rows of a ticket that is in a pass. */
struct segment *segment_of(const struct ticket *ticket);

/* Puts `heir`, which has the sequence of `ticket` now, in its seat, with the first `row_count` of its rows. */
void lane_hand_over(sluice_scheduler *scheduler, struct ticket *ticket, struct ticket *heir, uint32_t row_count);
