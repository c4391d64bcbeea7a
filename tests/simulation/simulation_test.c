/* Requests come and go while the drives misbehave, all as a seed says. docs/reliability.md has the promises.
 *
 * Opening a model costs more than a seed, so an engine serves a life of several. A seed fixes that engine, the jobs,
 * the faults and the layers at which they come, but not how the threads interleave. */
#include <criterion/criterion.h>
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>

#include "io/log.h"
#include "tests/support/sim_engine.h"

enum { USUAL_SEED_COUNT = 400 / CASE_STRIDE, SEEDS_PER_LIFE = 10, EVENT_LIMIT = 8 };

/* Fewer may lack some kind by chance. */
enum { TELLING_SEED_COUNT = 400 };

enum tally {
    WENT_ROUGH = SIM_EVENT_COUNT,
    WENT_FLAKY,
    VANISHED_ALONE,
    VANISHED_WITH_COPY,
    WENT_LOSSY,
    STALLED,
    HEALED,
    FAILED_OVER,
    TIMED_OUT,
    CAME_BACK,
    SHARED_PASS,
    WITHDRAWN,
    ENDED_WELL,
    ENDED_WELL_BESIDE_STALL,
    ENDED_BY_FAILURE,
    ENDED_BY_STALL,
    ENDED_BY_STOP,
    SERVED_AFTERWARDS,
    LOAD_FAILED,
    CLOSED_STALLED,
    TALLY_COUNT,
};

static const char *const tally_names[TALLY_COUNT] = {
    [SIM_READ] = "reads",
    [SIM_REORDERED] = "reads out of order",
    [SIM_SHORT] = "short reads",
    [SIM_PUT_OFF] = "reads put off (EAGAIN and its like)",
    [SIM_FAILED] = "failed reads (EIO, ENODEV)",
    [SIM_PAUSE] = "pauses within the time-out",
    [SIM_HUNG] = "reads that hung",
    [SIM_LATE] = "of those, landed later",
    [WENT_ROUGH] = "a drive began to cut and put off reads",
    [WENT_FLAKY] = "a drive began to fail some",
    [VANISHED_ALONE] = "the only drive vanished",
    [VANISHED_WITH_COPY] = "one of two vanished",
    [WENT_LOSSY] = "a drive began to lose some",
    [STALLED] = "a drive stalled",
    [HEALED] = "a drive healed",
    [FAILED_OVER] = "a drive was dropped for another",
    [TIMED_OUT] = "time-outs",
    [CAME_BACK] = "a drive answered after its time-out",
    [SHARED_PASS] = "jobs that came while another ran",
    [WITHDRAWN] = "jobs cancelled",
    [ENDED_WELL] = "jobs with the reference bits",
    [ENDED_WELL_BESIDE_STALL] = "of those, begun while a stalled drive was dropped",
    [ENDED_BY_FAILURE] = "jobs ended by a failed read",
    [ENDED_BY_STALL] = "jobs ended by a time-out",
    [ENDED_BY_STOP] = "jobs ended by stopping",
    [SERVED_AFTERWARDS] = "jobs served after all that",
    [LOAD_FAILED] = "loads that failed",
    [CLOSED_STALLED] = "models closed with reads still out",
};

static _Atomic uint64_t tallies[TALLY_COUNT];

struct ask {
    struct trial_job *job;
    uint32_t script;
    bool is_withdrawn, began_in_stall;
};

/* One seed's. */
static struct story {
    struct ask asks[2 * EVENT_LIMIT + 1];
    uint32_t ask_count, events_left, layers_to_event;
    uint32_t failing, hanging; /* the drives that have done so */
    bool is_in_step;           /* the scheduler's thread brings events on itself, and not the test's */
} story;

static pthread_mutex_t story_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t news;
static sluice_error error;

static uint32_t drive_count(void)
{
    return stage.model->storage.mount_count;
}

static void read_log(void *context, const char *line)
{
    (void)context;
    tallies[FAILED_OVER] += strstr(line, "serves only what no other holds") != NULL;
    tallies[TIMED_OUT] += strstr(line, "has answered no read") != NULL;
    tallies[CAME_BACK] += strstr(line, "answers again") != NULL;
}

static void announce(void)
{
    sem_post(&news);
}

/* ---- Events ---- */

static bool is_open(const struct ask *ask)
{
    return !ask->is_withdrawn && ask->job->end_rank == 0;
}

static struct ask *open_ask(uint32_t from)
{
    for (uint32_t i = 0; i < story.ask_count; i++)
        if (is_open(&story.asks[(from + i) % story.ask_count]))
            return &story.asks[(from + i) % story.ask_count];
    return NULL;
}

static bool has_timed_out(uint32_t drive)
{
    return stage.drives[drive]->is_stalled && sluice_get_drive_stats(stage.model, drive).dropped;
}

static void submit(uint32_t script)
{
    tallies[SHARED_PASS] += open_ask(0) != NULL;
    struct ask *ask = &story.asks[story.ask_count++];
    *ask = (struct ask){.job = job_make(sim_scripts[script]), .script = script};
    for (uint32_t drive = 0; drive < drive_count(); drive++)
        ask->began_in_stall |= has_timed_out(drive);
    job_submit(ask->job);
}

/* A retry may take over the pass. */
static void withdraw(uint32_t from, bool retries)
{
    struct ask *ask = open_ask(from);
    if (!ask)
        return;
    scheduler_withdraw(stage.scheduler, &ask->job->job);
    ask->is_withdrawn = true;
    if (retries)
        submit(ask->script);
    announce();
}

static void afflict(uint32_t index, enum tally affliction)
{
    struct sim_drive *drive = stage.drives[index];
    bool vanishes = affliction == VANISHED_ALONE;
    tallies[vanishes && drive_count() > 1 ? VANISHED_WITH_COPY : affliction]++;
    if (affliction == HEALED) {
        sim_drive_heal(drive);
    } else if (affliction == WENT_ROUGH) {
        drive->short_percent = 40;
    } else if (affliction == WENT_FLAKY || vanishes) {
        drive->failure = vanishes ? ENODEV : EIO;
        drive->failure_percent = vanishes ? 100 : 4;
        story.failing |= 1u << index;
    } else {
        drive->loss_percent = 4;
        drive->is_stalled = affliction == STALLED;
        story.hanging |= 1u << index;
    }
}

static void afflict_at_random(void)
{
    static const enum tally afflictions[] = {WENT_ROUGH, WENT_FLAKY, VANISHED_ALONE, WENT_LOSSY,
                                             STALLED,    HEALED,     HEALED};
    uint32_t drive = sim_draw(drive_count());
    afflict(drive, afflictions[sim_draw(COUNT_OF(afflictions))]);
}

/* What it draws does not depend on what has happened. */
static void bring_event(void)
{
    uint32_t kind = sim_draw(8), pick = sim_draw(SIM_SCRIPT_COUNT);
    if (kind < 4)
        submit(pick);
    else if (kind == 4)
        withdraw(pick, sim_draw(2));
    else
        afflict_at_random();
    story.events_left--;
    story.layers_to_event = sim_draw(4);
}

static bool event_is_due(void)
{
    return story.events_left > 0 && story.layers_to_event == 0;
}

static void note_layer(void *context, uint32_t layer, const uint32_t *choices, uint32_t row_count)
{
    (void)context, (void)layer, (void)choices, (void)row_count;
    pthread_mutex_lock(&story_lock);
    story.layers_to_event -= story.layers_to_event > 0;
    bool was_due = event_is_due();
    while (story.is_in_step && event_is_due())
        bring_event();
    if (was_due && (!story.is_in_step || story.events_left == 0))
        announce();
    pthread_mutex_unlock(&story_lock);
}

/* While no job is open, no layer runs, so the next event comes at once. */
static void play(bool awaits_jobs)
{
    pthread_mutex_lock(&story_lock);
    while (story.events_left > 0 || (awaits_jobs && open_ask(0))) {
        if (event_is_due() || (story.events_left > 0 && !open_ask(0))) {
            bring_event();
            continue;
        }
        pthread_mutex_unlock(&story_lock);
        sem_wait(&news);
        pthread_mutex_lock(&story_lock);
    }
    pthread_mutex_unlock(&story_lock);
}

/* ---- Verdicts ---- */

static bool names_drive(const char *message, uint32_t drives)
{
    for (uint32_t m = 0; m < drive_count(); m++)
        if (drives >> m & 1 && strstr(message, stage.model->storage.mounts[m].folder))
            return true;
    return false;
}

/* A failed read may end a job only if no drive was left to serve it. */
static enum tally judge_failure(const char *message)
{
    if (strstr(message, "does not answer") && names_drive(message, story.hanging))
        return ENDED_BY_STALL;
    bool none_is_left = (story.failing | story.hanging) == (1u << drive_count()) - 1;
    SIM_REQUIRE(none_is_left && strstr(message, "Cannot read") && names_drive(message, story.failing),
                "With drives %#x failing and %#x hanging, nothing explains: %s", story.failing, story.hanging, message);
    return ENDED_BY_FAILURE;
}

static enum tally judge(const struct ask *ask)
{
    const struct trial_job *job = ask->job;
    sim_audit_bits(job, ask->script, job->end_rank > 0 && job->result == OK);
    if (job->end_rank == 0) {
        SIM_REQUIRE(ask->is_withdrawn, "A job never ended");
        return WITHDRAWN;
    }
    if (job->result == CANCELLED && !stage.scheduler)
        return ENDED_BY_STOP;
    tallies[ENDED_WELL_BESIDE_STALL] += job->result == OK && ask->began_in_stall;
    return job->result == OK ? ENDED_WELL : judge_failure(job->error.message);
}

static void judge_all(void)
{
    for (uint32_t i = 0; i < story.ask_count; i++)
        tallies[judge(&story.asks[i])]++;
    stage_clear();
}

/* ---- Seeds and lives ---- */

static void start_scheduler(void)
{
    SIM_REQUIRE(sluice_scheduler_start(stage.model, NULL, &stage.scheduler, &error) == SLUICE_OK, "%s", error.message);
}

static void stop_scheduler(void)
{
    sluice_scheduler_stop(stage.scheduler);
    stage.scheduler = NULL;
}

static void begin_story(struct story fresh)
{
    pthread_mutex_lock(&story_lock);
    story = fresh;
    pthread_mutex_unlock(&story_lock);
}

static void run_one_job(uint32_t script)
{
    pthread_mutex_lock(&story_lock);
    submit(script);
    pthread_mutex_unlock(&story_lock);
    play(true);
}

static void serve_afterwards(void)
{
    for (uint32_t drive = 0; drive < drive_count(); drive++)
        sim_drive_heal(stage.drives[drive]);
    if (!stage.scheduler)
        start_scheduler();
    begin_story((struct story){0});
    run_one_job(sim_draw(SIM_SCRIPT_COUNT));
    tallies[SERVED_AFTERWARDS] += judge(story.asks) == ENDED_WELL;
    stage_clear();
}

static void run_seed(uint64_t seed)
{
    sim_begin(seed);
    sim_empty_cache();
    for (uint32_t drive = 0; drive < drive_count(); drive++)
        stage.drives[drive]->delay_percent = 30 * sim_draw(3);
    bool stops_early = sim_draw(8) == 0, is_in_step = sim_draw(4) > 0;
    begin_story((struct story){.events_left = 3 + sim_draw(EVENT_LIMIT - 2), .is_in_step = is_in_step});
    start_scheduler();
    play(!stops_early);
    if (stops_early)
        stop_scheduler();
    judge_all();
    serve_afterwards();
    stop_scheduler();
    sim_audit_model();
}

static void close_model(void)
{
    for (uint32_t drive = 0; drive < drive_count(); drive++)
        for (enum sim_event event = 0; event < SIM_EVENT_COUNT; event++)
            tallies[event] += stage.drives[drive]->event_counts[event];
    stage_stop();
    sim_audit_process();
}

static void load_in_trouble(void)
{
    sim_open();
    begin_story((struct story){0});
    for (uint32_t drive = 0; drive < drive_count(); drive++)
        afflict(drive, sim_draw(2) ? STALLED : VANISHED_ALONE);
    SIM_REQUIRE(sluice_load(stage.model, NULL, &error) == SLUICE_FAILED, "A model was loaded from no drive");
    judge_failure(error.message);
    tallies[LOAD_FAILED]++;
    close_model();
}

static void end_in_stall(void)
{
    begin_story((struct story){0});
    for (uint32_t drive = 0; drive < drive_count(); drive++)
        afflict(drive, STALLED);
    start_scheduler();
    run_one_job(0);
    tallies[CLOSED_STALLED] += judge(story.asks) == ENDED_BY_STALL;
}

/* The seeds from `first` to `end` belong to one life. */
static void live(uint64_t first, uint64_t end)
{
    sim_begin(align_down(first, SEEDS_PER_LIFE));
    bool begins_badly = sim_draw(6) == 0, ends_badly = sim_draw(3) == 0;
    if (begins_badly)
        load_in_trouble();
    sim_open();
    SIM_REQUIRE(sluice_load(stage.model, NULL, &error) == SLUICE_OK, "%s", error.message);
    stage.model->pass.observer.route = note_layer; /* sluice_observe() would have the I/O thread watch every read */
    for (uint64_t seed = first; seed < end; seed++)
        run_seed(seed);
    if (ends_badly)
        end_in_stall();
    close_model();
}

static uint64_t number_from(const char *variable, uint64_t usual)
{
    const char *text = getenv(variable);
    return text ? strtoull(text, NULL, 10) : usual;
}

Test(simulation, every_job_gets_the_reference_bits_or_a_clear_error_and_nothing_hangs_or_leaks, .fini = sim_clean_up)
{
    uint64_t count = number_from("SIMULATION_SEEDS", USUAL_SEED_COUNT);
    uint64_t first = number_from("SIMULATION_FIRST", 0), end = first + count;
    sem_init(&news, 0, 0);
    log_redirect(read_log, NULL);
    sim_prepare();
    stage.on_end = announce;
    for (uint64_t seed = align_down(first, SEEDS_PER_LIFE); seed < end; seed += SEEDS_PER_LIFE)
        live(seed, MIN(seed + SEEDS_PER_LIFE, end));

    fprintf(stderr, "Simulated %" PRIu64 " seeds from %" PRIu64 ":\n", count, first);
    for (enum tally tally = 0; tally < TALLY_COUNT; tally++) {
        fprintf(stderr, "%12" PRIu64 "  %s\n", (uint64_t)tallies[tally], tally_names[tally]);
        cr_expect(tallies[tally] > 0 || count < TELLING_SEED_COUNT, "There were no %s", tally_names[tally]);
    }
}
