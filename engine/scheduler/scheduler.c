/* The scheduler's thread: it loads the model, and then shares its time between the lanes. */
#include <stdlib.h>

#include "engine/batches.h"
#include "engine/cluster/cluster.h"
#include "engine/scheduler/parts.h"
#include "io/thread.h"

enum { USUAL_QUEUE_LIMIT = 64 };

/* A lane may get this far ahead of the others, since each change costs what was read ahead. */
#define SLICE_NS 50000000
#define SHORT_SLEEP_NS 5000000
#define STOCKING_SLEEP_NS 50000000
#define LONG_SLEEP_NS 1000000000

static bool note_loading(void *context, uint64_t done, uint64_t total)
{
    sluice_scheduler *scheduler = context;
    pthread_mutex_lock(&scheduler->mutex);
    scheduler->status.loaded_bytes = done;
    scheduler->status.load_bytes = total;
    pthread_mutex_unlock(&scheduler->mutex);
    return !scheduler->is_stopping;
}

static status load(sluice_scheduler *scheduler, struct error *error)
{
    sluice_model *model = scheduler->model;
    if (model->state != MODEL_LOADED)
        TRY((status)sluice_load(model, &(sluice_watcher){note_loading, scheduler}, (sluice_error *)(void *)error));
    TRY(lanes_create(scheduler, error));
    outlook_note_load(scheduler);
    outlook_note_status(scheduler, true);
    note_loading(scheduler, scheduler->status.load_bytes, scheduler->status.load_bytes);
    return OK;
}

static void clear_withdrawn(sluice_scheduler *scheduler)
{
    for (struct ticket *ticket = scheduler->first, *next; ticket; ticket = next) {
        next = ticket->next;
        if (ticket->is_withdrawn && !ticket->lane) {
            ticket_retire(scheduler, ticket);
            ticket_free(scheduler, ticket);
        }
    }
}

/* Time is shared equally between the lanes that have work, and none saves any up while it has not. */
static struct lane *choose_lane(sluice_scheduler *scheduler)
{
    struct lane *lanes = scheduler->lanes, *neediest = NULL, *last = scheduler->last_lane;
    for (struct lane *lane = lanes; lane < lanes + LANE_COUNT; lane++)
        if (lane_is_busy(lane) && (!neediest || lane->served_ns < neediest->served_ns))
            neediest = lane;
    if (!neediest)
        return NULL;
    for (struct lane *lane = lanes; lane < lanes + LANE_COUNT; lane++)
        if (!lane_is_busy(lane))
            lane->served_ns = neediest->served_ns;
    if (!last || !lane_is_busy(last) || last->served_ns > neediest->served_ns + SLICE_NS)
        scheduler->last_lane = neediest;
    return scheduler->last_lane;
}

static void sleep_for_news(sluice_scheduler *scheduler, uint64_t wait_ns)
{
    pthread_mutex_lock(&scheduler->mutex);
    if (!scheduler->has_news)
        desk_wait(scheduler, &scheduler->news, wait_ns);
    scheduler->has_news = false;
    pthread_mutex_unlock(&scheduler->mutex);
}

static void idle(sluice_scheduler *scheduler, bool is_saving)
{
    lanes_pause(scheduler);
    uint64_t wait_ns = pager_idle(scheduler->model->pager) > 0 ? STOCKING_SLEEP_NS : LONG_SLEEP_NS;
    outlook_note_status(scheduler, true);
    bool has_work_soon = is_saving || count_tickets(scheduler, is_live) > 0; /* once a parked pass yields */
    sleep_for_news(scheduler, has_work_soon ? SHORT_SLEEP_NS : wait_ns);
}

/* Fails if a cluster loses a rank. */
static status serve(sluice_scheduler *scheduler, struct error *error)
{
    status result = OK;
    while (!scheduler->is_stopping && (result = cluster_check(scheduler->model->cluster, error)) == OK) {
        lanes_park_deserted(scheduler);
        clear_withdrawn(scheduler);
        batch_mind_memory(scheduler->model);
        admit_jobs(scheduler);
        seat_jobs(scheduler);
        bool is_saving = prefixes_tend(scheduler->prefixes);
        struct lane *lane = choose_lane(scheduler);
        if (lane) {
            outlook_note_status(scheduler, false);
            lane_run(scheduler, lane);
        } else {
            idle(scheduler, is_saving);
        }
    }
    for (struct lane *lane = scheduler->lanes; lane < scheduler->lanes + LANE_COUNT; lane++)
        if (lane->ticket_count > 0)
            lane_give_up(scheduler, lane);
    return result;
}

static void end_all(sluice_scheduler *scheduler, status result, const struct error *error)
{
    EACH_TICKET (scheduler, ticket)
        if (is_live(ticket))
            ticket_end(scheduler, ticket, result, error);
    clear_withdrawn(scheduler);
}

static void note_state(sluice_scheduler *scheduler, status result)
{
    pthread_mutex_lock(&scheduler->mutex);
    scheduler->status.state = result == OK ? SLUICE_READY : SLUICE_BROKEN;
    pthread_mutex_unlock(&scheduler->mutex);
}

static void *run(void *context)
{
    sluice_scheduler *scheduler = context;
    status loaded = load(scheduler, &scheduler->load_error);
    note_state(scheduler, loaded);
    if (loaded == OK)
        note_state(scheduler, loaded = serve(scheduler, &scheduler->load_error));
    while (!scheduler->is_stopping) {
        end_all(scheduler, loaded, &scheduler->load_error);
        sleep_for_news(scheduler, LONG_SLEEP_NS);
    }
    struct error error;
    error_set(&error, "The scheduler was stopped.");
    end_all(scheduler, CANCELLED, &error);
    return NULL;
}

/* By default prefixes get the room that the experts have no use for, and a quarter of theirs. */
static status open_prefixes(sluice_scheduler *scheduler, struct error *error)
{
    sluice_model *model = scheduler->model;
    const sluice_scheduling *settings = &scheduler->settings;
    const struct tier_plan *tier = budget_home(&model->budget);
    struct prefixes_setup setup = {
        .ram_bytes =
            settings->prefix_ram_bytes ? settings->prefix_ram_bytes : tier->spare_bytes + tier->cache_bytes / 4,
        .disk_bytes = settings->prefix_disk_bytes,
        .folder = settings->prefix_folder,
    };
    return prefixes_open(model, &setup, &scheduler->prefixes, error);
}

static status start(sluice_scheduler *scheduler, struct error *error)
{
    const struct budget *budget = &scheduler->model->budget;
    if (scheduler->settings.queue_limit == 0)
        scheduler->settings.queue_limit = USUAL_QUEUE_LIMIT;
    scheduler->status.load_bytes = budget->ram.pinned_bytes;
    for (unsigned c = 0; c < budget->card_count; c++)
        scheduler->status.load_bytes += budget->cards[c].tier.pinned_bytes + budget->cards[c].tier.cache_bytes;
    scheduler->status.stats.ram_bytes = budget->ram_bytes;
    scheduler->line = calloc(budget->parallel, sizeof(struct ticket *));
    if (!scheduler->line)
        return FAIL_NO_MEMORY(error);
    TRY(gauges_create(scheduler, error));
    TRY(outlook_predict_costs(scheduler, error));
    TRY(open_prefixes(scheduler, error));
    if (scheduler->settings.logs_progress)
        TRY(thread_start(&scheduler->reporter, "sluice-progress", outlook_report, scheduler, error));
    scheduler->has_reporter = scheduler->settings.logs_progress;
    TRY(thread_start(&scheduler->thread, "sluice-model", run, scheduler, error));
    scheduler->has_thread = true;
    return OK;
}

sluice_status sluice_scheduler_start(sluice_model *model, const sluice_scheduling *scheduling,
                                     sluice_scheduler **scheduler, sluice_error *error)
{
    *scheduler = malloc(sizeof **scheduler);
    if (!*scheduler)
        return (sluice_status)FAIL_NO_MEMORY(inner_error(error));
    **scheduler = (sluice_scheduler){
        .model = model,
        .settings = scheduling ? *scheduling : (sluice_scheduling){0},
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .news = PTHREAD_COND_INITIALIZER,
        .call_ended = PTHREAD_COND_INITIALIZER,
        .stop_bell = PTHREAD_COND_INITIALIZER,
    };
    status result = start(*scheduler, inner_error(error));
    if (result != OK) {
        sluice_scheduler_stop(*scheduler);
        *scheduler = NULL;
    }
    return (sluice_status)result;
}

void sluice_scheduler_stop(sluice_scheduler *scheduler)
{
    if (!scheduler)
        return;
    uint64_t patience_ns = storage_lose_patience(&scheduler->model->storage);
    pthread_mutex_lock(&scheduler->mutex);
    scheduler->is_stopping = scheduler->has_news = true;
    pthread_cond_signal(&scheduler->news);
    pthread_cond_signal(&scheduler->stop_bell);
    pthread_mutex_unlock(&scheduler->mutex);
    if (scheduler->has_thread)
        pthread_join(scheduler->thread, NULL);
    if (scheduler->has_reporter)
        pthread_join(scheduler->reporter, NULL);
    scheduler->model->storage.patience_ns = patience_ns;

    while (scheduler->first)
        ticket_free(scheduler, scheduler->first);
    if (scheduler->prefixes)
        prefixes_close(scheduler->prefixes);
    lanes_free(scheduler);
    gauges_free(scheduler);
    free(scheduler->line);
    free(scheduler);
}
