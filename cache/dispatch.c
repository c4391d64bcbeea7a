#include "cache/dispatch.h"

#include <errno.h>
#include <string.h>

#include "io/clock.h"
#include "io/log.h"

/* What several drives hold is cut this fine, so that they finish together. */
#define SHARED_REQUEST_BYTES (256 * KIB)
#define LEAST_REQUEST_BYTES (128 * KIB)

/* How long the next demand may have to wait for other reads, in a drive's own time. */
#define NARROW_WINDOW_SECONDS 0.0004
#define WIDE_WINDOW_SECONDS 0.01
#define WRONG_GUESS_SECONDS 0.00012

/* How far down a queue an idle drive looks for something that it holds. */
enum { LOOKAHEAD_TRANSFERS = 12 };

enum { PROBATION_DOUBLING_LIMIT = 5 };

void dispatch_init(struct dispatch *dispatch, const struct storage *storage, struct arena *arena)
{
    *dispatch = (struct dispatch){.storage = storage,
                                  .arena = arena,
                                  .preferred = UINT32_MAX,
                                  .pace.fill_gate = FILL_WHEN_QUIET,
                                  .last_demand_ns = clock_ns()};
    for (uint32_t m = 0; m < storage->mount_count; m++)
        channel_init(&dispatch->channels[m], &storage->mounts[m]);
    for (enum urgency urgency = 0; urgency < URGENCY_COUNT; urgency++)
        TAILQ_INIT(&dispatch->queues[urgency]);
    TAILQ_INIT(&dispatch->ended);
    TAILQ_INIT(&dispatch->overdue);
    for (struct errand *errand = dispatch->errands; errand < dispatch->errands + ERRAND_LIMIT; errand++) {
        errand->next_idle = dispatch->idle;
        dispatch->idle = errand;
    }
}

static uint64_t first_byte(const struct transfer *transfer)
{
    return align_down(transfer->extent.offset, BLOCK_BYTES);
}

static uint32_t unstarted_bytes(const struct transfer *transfer)
{
    uint64_t end = align_up(transfer->extent.offset + transfer->extent.bytes, BLOCK_BYTES);
    return (uint32_t)(end - first_byte(transfer) - transfer->started_bytes);
}

static void enqueue(struct dispatch *dispatch, struct transfer *transfer)
{
    TAILQ_INSERT_TAIL(&dispatch->queues[transfer->urgency], transfer, link);
    transfer->is_queued = true;
}

static void dequeue(struct dispatch *dispatch, struct transfer *transfer)
{
    if (transfer->is_queued)
        TAILQ_REMOVE(&dispatch->queues[transfer->urgency], transfer, link);
    transfer->is_queued = false;
}

void dispatch_add(struct dispatch *dispatch, struct transfer *transfer)
{
    *transfer = (struct transfer){
        .extent = transfer->extent, .room = transfer->room, .urgency = transfer->urgency, .stage = transfer->stage};
    enqueue(dispatch, transfer);
}

struct transfer *dispatch_take(struct dispatch *dispatch, bool *has_ended)
{
    *has_ended = !TAILQ_EMPTY(&dispatch->ended);
    struct transfers *list = *has_ended ? &dispatch->ended : &dispatch->overdue;
    struct transfer *transfer = TAILQ_FIRST(list);
    if (transfer) {
        TAILQ_REMOVE(list, transfer, link);
        transfer->is_news = false;
    }
    return transfer;
}

void dispatch_hurry(struct dispatch *dispatch, struct transfer *transfer, enum urgency urgency)
{
    if (!transfer->is_queued || transfer->urgency <= urgency)
        return;
    dequeue(dispatch, transfer);
    transfer->urgency = urgency;
    enqueue(dispatch, transfer);
}

bool dispatch_cancel(struct dispatch *dispatch, struct transfer *transfer)
{
    if (!transfer->is_queued)
        return false;
    dequeue(dispatch, transfer);
    transfer->failure = ECANCELED;
    return transfer->request_count == 0;
}

static uint32_t if_any(uint32_t drives, uint32_t better)
{
    return drives & better ? drives & better : drives;
}

/* The drives to choose from for a stretch of a transfer; 0 if all that hold it have been tried. */
static uint32_t candidates_for(const struct dispatch *dispatch, const struct transfer *transfer, uint32_t inset_bytes,
                               uint32_t bytes, uint32_t tried)
{
    uint32_t holders =
        storage_holders(dispatch->storage, transfer->extent.file, first_byte(transfer) + inset_bytes, bytes) & ~tried;
    return if_any(if_any(holders, ~dispatch->dropped), dispatch->preferred);
}

static uint32_t candidates_for_rest(const struct dispatch *dispatch, const struct transfer *transfer)
{
    return candidates_for(dispatch, transfer, transfer->started_bytes, unstarted_bytes(transfer), 0);
}

static bool is_one(uint32_t drives)
{
    return (drives & (drives - 1)) == 0;
}

static unsigned first_to_finish(const struct dispatch *dispatch, uint32_t candidates, uint32_t bytes)
{
    if (is_one(candidates))
        return (unsigned)__builtin_ctz(candidates);
    struct drive_load loads[DRIVE_LIMIT];
    uint64_t now_ns = clock_ns();
    for (uint32_t m = 0; m < dispatch->storage->mount_count; m++)
        loads[m] = channel_load(&dispatch->channels[m], now_ns);
    return choose_drive(loads, candidates, bytes);
}

static void send(struct dispatch *dispatch, struct errand *errand, uint32_t bytes, unsigned drive)
{
    const struct transfer *transfer = errand->transfer;
    uint64_t offset = first_byte(transfer) + errand->inset_bytes, at;
    uint8_t *buffer = transfer->room + errand->inset_bytes;
    errand->copy = storage_locate(dispatch->storage, transfer->extent.file, offset, bytes, drive, &at);
    errand->request.read = (struct read){.file = &errand->copy->file,
                                         .offset = at,
                                         .buffer = buffer,
                                         .bytes = bytes,
                                         .slab = arena_slab_of(dispatch->arena, buffer)};
    errand->request.needed_end = at + (transfer->extent.offset + transfer->extent.bytes - offset);
    channel_push(&dispatch->channels[drive], &errand->request);
}

/* Starts the next request of a transfer: one of the fewest equal ones that have at most `most_bytes`. */
static void start(struct dispatch *dispatch, struct transfer *transfer, unsigned drive, uint64_t most_bytes)
{
    struct errand *errand = dispatch->idle;
    dispatch->idle = errand->next_idle;
    *errand =
        (struct errand){.transfer = transfer, .inset_bytes = transfer->started_bytes, .urgency = transfer->urgency};

    most_bytes = MIN(most_bytes, dispatch->storage->mounts[drive].profile.request_bytes);
    uint64_t left = unstarted_bytes(transfer);
    uint64_t even_bytes = align_up(left / divide_up(left, most_bytes + BLOCK_BYTES), BLOCK_BYTES);
    uint8_t *buffer = transfer->room + transfer->started_bytes;
    uint32_t bytes = (uint32_t)arena_run_bytes(dispatch->arena, buffer, even_bytes);
    arena_warm(dispatch->arena, buffer);
    transfer->started_bytes += bytes;
    transfer->request_count++;
    if (unstarted_bytes(transfer) == 0)
        dequeue(dispatch, transfer);
    send(dispatch, errand, bytes, drive);
}

/* What only one drive holds goes first, so that what several hold can even out the load. */
static void start_demand(struct dispatch *dispatch)
{
    struct transfers *queue = &dispatch->queues[URGENCY_DEMAND];
    if (!TAILQ_EMPTY(queue))
        dispatch->last_demand_ns = clock_ns();
    const struct transfer *first = TAILQ_FIRST(queue);
    if (first && dispatch->channels[0].flying_count == 0 && dispatch->storage->mount_count == 1)
        dispatch->holds_late = dispatch->pace.in_bursts && first->stage == STAGE_EARLY;
    for (int round = 0; round < 2; round++) {
        for (struct transfer *transfer = TAILQ_FIRST(queue), *next; transfer && dispatch->idle; transfer = next) {
            next = TAILQ_NEXT(transfer, link);
            if (transfer->stage == STAGE_LATE && dispatch->holds_late)
                continue;
            uint32_t candidates = candidates_for_rest(dispatch, transfer);
            uint64_t most_bytes = is_one(candidates) ? GIB : SHARED_REQUEST_BYTES;
            while (transfer->is_queued && dispatch->idle && (round == 1 || is_one(candidates)))
                start(dispatch, transfer, first_to_finish(dispatch, candidates, (uint32_t)most_bytes), most_bytes);
        }
    }
}

/* A window is two requests or more, so that one is in flight while the other is replaced. */
static uint64_t window_bytes(const struct channel *channel, double seconds)
{
    uint64_t bytes = (uint64_t)(rate_value(channel->gauge.quick) * seconds);
    return MAX(align_down(bytes, 2 * BLOCK_BYTES), 2 * LEAST_REQUEST_BYTES);
}

static uint32_t drives_running_dry(const struct dispatch *dispatch, double window_seconds)
{
    uint32_t drives = 0;
    for (uint32_t m = 0; m < dispatch->storage->mount_count; m++) {
        const struct channel *channel = &dispatch->channels[m];
        drives |= (uint32_t)(channel->queued_bytes < window_bytes(channel, window_seconds) * 3 / 4) << m;
    }
    return drives;
}

static void start_in_idle_time(struct dispatch *dispatch, enum urgency urgency, double window_seconds)
{
    struct transfer *transfer = TAILQ_FIRST(&dispatch->queues[urgency]);
    for (uint32_t dry, passed = 0; transfer && dispatch->idle && passed < LOOKAHEAD_TRANSFERS &&
                                   (dry = drives_running_dry(dispatch, window_seconds));) {
        struct transfer *next = TAILQ_NEXT(transfer, link);
        uint32_t candidates = candidates_for_rest(dispatch, transfer) & dry;
        if (candidates) {
            unsigned drive = first_to_finish(dispatch, candidates, LEAST_REQUEST_BYTES);
            start(dispatch, transfer, drive, window_bytes(&dispatch->channels[drive], window_seconds) / 2);
        }
        passed += !candidates;
        transfer = candidates && transfer->is_queued ? transfer : next;
    }
}

/* A right guess delays nothing, as it has to be read anyway. So only the wrong ones are counted. */
static double guess_window_seconds(const struct dispatch *dispatch)
{
    return MIN(WRONG_GUESS_SECONDS / (1.001 - dispatch->pace.guess_precision), WIDE_WINDOW_SECONDS);
}

static void start_all(struct dispatch *dispatch)
{
    start_demand(dispatch);
    if (!TAILQ_EMPTY(&dispatch->queues[URGENCY_DEMAND]))
        return;
    start_in_idle_time(dispatch, URGENCY_SOON, WIDE_WINDOW_SECONDS);
    start_in_idle_time(dispatch, URGENCY_GUESS, guess_window_seconds(dispatch));
    if (dispatch->pace.fill_gate == FILL_SHUT || TAILQ_EMPTY(&dispatch->queues[URGENCY_FILL]))
        return;
    if (clock_ns() - dispatch->last_demand_ns >= QUIET_NS)
        start_in_idle_time(dispatch, URGENCY_FILL, WIDE_WINDOW_SECONDS);
    else if (dispatch->pace.fill_gate == FILL_IN_GAPS)
        start_in_idle_time(dispatch, URGENCY_FILL, NARROW_WINDOW_SECONDS);
}

/* Returns false if no drive is left to try. */
static bool resend(struct dispatch *dispatch, struct errand *errand)
{
    uint32_t bytes = errand->request.bytes;
    uint32_t candidates = candidates_for(dispatch, errand->transfer, errand->inset_bytes, bytes, errand->tried);
    if (candidates)
        send(dispatch, errand, bytes, first_to_finish(dispatch, candidates, bytes));
    return candidates != 0;
}

static void drop(struct dispatch *dispatch, unsigned drive)
{
    struct channel *channel = &dispatch->channels[drive];
    struct probation *probation = &dispatch->probations[drive];
    probation->end_ns = clock_ns() + (dispatch->storage->patience_ns << probation->failure_count);
    probation->failure_count += probation->failure_count < PROBATION_DOUBLING_LIMIT;
    dispatch->dropped |= 1u << drive;

    STAILQ_HEAD(, request) recalled = STAILQ_HEAD_INITIALIZER(recalled);
    for (struct request *request; (request = channel_recall(channel));)
        STAILQ_INSERT_TAIL(&recalled, request, link);
    for (struct request *request; (request = STAILQ_FIRST(&recalled));) {
        STAILQ_REMOVE_HEAD(&recalled, link);
        resend(dispatch, CONTAINER_OF(request, struct errand, request)); /* at worst to this drive again */
    }
}

static void end_probations(struct dispatch *dispatch)
{
    for (uint32_t drives = dispatch->dropped; drives; drives &= drives - 1) {
        unsigned drive = (unsigned)__builtin_ctz(drives);
        if (!channel_is_stalled(&dispatch->channels[drive]) && clock_ns() >= dispatch->probations[drive].end_ns)
            dispatch->dropped &= ~(1u << drive);
    }
}

static const char *reason_for(int failure)
{
    return failure == ENODATA ? "the file is short" : failure == ESTALE ? "the file has changed" : strerror(failure);
}

/* Hands a failed request to another drive, if one has the data; the failed drive is then dropped. */
static bool fail_over(struct dispatch *dispatch, struct errand *errand, unsigned drive)
{
    int failure = errand->request.failure;
    errand->tried |= 1u << drive;
    if (!resend(dispatch, errand))
        return false;
    if (dispatch->dropped & 1u << drive)
        return true;
    log_line("A read from %s failed (%s). For a while that drive serves only what no other holds.",
             dispatch->storage->mounts[drive].folder, reason_for(failure));
    drop(dispatch, drive);
    return true;
}

static void fail(struct dispatch *dispatch, const struct errand *errand, int failure)
{
    struct transfer *transfer = errand->transfer;
    dequeue(dispatch, transfer);
    if (transfer->failure)
        return;
    transfer->failure = failure;
    transfer->failed_copy = errand->copy;
}

static void end(struct dispatch *dispatch, struct transfer *transfer)
{
    if (transfer->is_news)
        TAILQ_REMOVE(&dispatch->overdue, transfer, link);
    dispatch->overdue_count -= transfer->is_overdue;
    TAILQ_INSERT_TAIL(&dispatch->ended, transfer, link);
}

static void finish(struct dispatch *dispatch, struct request *request, unsigned drive)
{
    struct errand *errand = CONTAINER_OF(request, struct errand, request);
    struct transfer *transfer = errand->transfer;
    dispatch->holds_late = false;
    if (dispatch->watcher.landed)
        dispatch->watcher.landed(dispatch->watcher.context, drive, errand->urgency, request->bytes, request->start_ns);
    if (!request->failure)
        request->failure = file_watch_check(&errand->copy->watch, &errand->copy->file);
    if (request->failure) {
        if (!transfer->failure && fail_over(dispatch, errand, drive))
            return;
        fail(dispatch, errand, request->failure);
    }
    errand->next_idle = dispatch->idle;
    dispatch->idle = errand;
    if (--transfer->request_count == 0 && !transfer->is_queued)
        end(dispatch, transfer);
}

/* No other drive can take its reads over, as their rooms are still the kernel's to write to. */
static void write_off(struct dispatch *dispatch, unsigned drive)
{
    struct channel *channel = &dispatch->channels[drive];
    log_line("The drive of %s has answered no read for %.0f s. It gets no more until it does.", channel->mount->folder,
             (double)channel->silent_ns * 1e-9);
    for (struct request *request; (request = channel_write_off(channel));) {
        struct errand *errand = CONTAINER_OF(request, struct errand, request);
        struct transfer *transfer = errand->transfer;
        fail(dispatch, errand, ETIME);
        if (transfer->is_overdue)
            continue;
        transfer->is_overdue = transfer->is_news = true;
        dispatch->overdue_count++;
        TAILQ_INSERT_TAIL(&dispatch->overdue, transfer, link);
    }
    dispatch->holds_late = false;
    dispatch->last_stalled = drive;
    drop(dispatch, drive);
}

void dispatch_pump(struct dispatch *dispatch, bool punctual)
{
    for (bool started = true; started;) {
        for (unsigned m = 0; m < dispatch->storage->mount_count; m++) {
            for (struct request *request; (request = channel_reap(&dispatch->channels[m], punctual));)
                finish(dispatch, request, m);
            if (channel_is_silent(&dispatch->channels[m], dispatch->storage->patience_ns))
                write_off(dispatch, m);
        }
        end_probations(dispatch);
        start_all(dispatch);
        started = false;
        for (unsigned m = 0; m < dispatch->storage->mount_count; m++)
            started |= channel_refill(&dispatch->channels[m]);
    }
}

bool dispatch_has_backlog(const struct dispatch *dispatch)
{
    for (enum urgency urgency = 0; urgency < URGENCY_COUNT && !dispatch->holds_late; urgency++)
        if (!TAILQ_EMPTY(&dispatch->queues[urgency]) &&
            (urgency != URGENCY_FILL || dispatch->pace.fill_gate != FILL_SHUT))
            return true;
    for (unsigned m = 0; m < dispatch->storage->mount_count; m++)
        if (!STAILQ_EMPTY(&dispatch->channels[m].waiting))
            return true;
    return false;
}
