/* Searches each drive's settings, one at a time: request size, then depth, then the way to read. Then reads them all at
 * once. */
#include <string.h>

#include "io/clock.h"
#include "io/profile.h"
#include "io/thread.h"
#include "tools/drives/survey.h"

/* Request sizes and depths double from the smallest. A glance is a run of the search; figures that are reported come
 * from longer looks. */
enum { SMALLEST_REQUEST_BYTES = 256 * KIB, SIZE_COUNT = 5, DEPTH_COUNT = 5, GLANCES_IN_A_LOOK = 2 };

/* A probe refills the queue at once, but the engine's cores are busy: it needs some reads in hand. */
enum { SMALLEST_DEPTH = 4 };

/* Looks: one before, one for each way, one after, and one at all drives together. */
enum { GLANCE_COUNT = SIZE_COUNT + DEPTH_COUNT + (WAY_COUNT + 3) * GLANCES_IN_A_LOOK };

static const double NEARLY_BEST = 0.96, NOISE = 0.9, CLEAR_WIN = 1.1;

static double glance_seconds(const struct survey *survey)
{
    return survey->seconds_each / GLANCE_COUNT;
}

static void show_progress(void *context, uint32_t bytes)
{
    struct survey *survey = context;
    survey->read_bytes += bytes;
    double share = seconds_since(survey->progress.start_ns) / (survey->seconds_each * (double)survey->drive_count);
    progress_update(&survey->progress, survey->read_bytes, (uint64_t)((double)survey->read_bytes / MIN(share, 0.99)));
}

/* A way that falls back on another leaves a zeroed result. */
static status read_one_way(struct surveyed_drive *drive, unsigned way, struct probe_setting setting,
                           struct probe_result *result, struct error *error)
{
    struct drive *reader;
    TRY(way == WAY_THREADS ? thread_drive_open(&reader, error)
                           : drive_open(IO_URING, (enum ring_mode)way, &reader, error));
    if (drive->cap_bytes_per_s > 0)
        TRY(capped_drive_open(reader, drive->cap_bytes_per_s, &reader, error));
    status outcome = probe_run(drive->probe, reader, setting, result, error);
    if (strcmp(reader->name, way_name(way)) != 0)
        *result = (struct probe_result){0};
    reader->ops->close(reader);
    return outcome;
}

/* Doubles `*knob`, a field of `*setting`, from `least` on, and leaves it at the least that is nearly the best. */
static status search(struct surveyed_drive *drive, struct probe_setting *setting, uint32_t *knob, uint32_t least,
                     unsigned step_count, struct error *error)
{
    double rates[SIZE_COUNT + DEPTH_COUNT] = {0}, best = 0;
    for (unsigned step = 0; step < step_count; step++) {
        struct probe_result result;
        *knob = least << step;
        TRY(read_one_way(drive, drive->best_way, *setting, &result, error));
        rates[step] = result.bytes_per_s;
        best = MAX(best, rates[step]);
        if (knob == &setting->depth && result.depth < setting->depth)
            break;
    }
    unsigned step = 0;
    while (rates[step] < NEARLY_BEST * best)
        step++;
    *knob = least << step;
    return OK;
}

static bool is_worth_trying(const struct survey *survey, const struct surveyed_drive *drive, unsigned way)
{
    const struct topology *topology = probe_topology(drive->probe);
    if (way == RING_PLAIN || !survey->has_ring)
        return false;
    if (way == RING_IOPOLL && (topology->disk_count == 0 || !topology->disks[0].can_poll))
        return false;
    return way == WAY_THREADS || drive->cap_bytes_per_s == 0;
}

/* Polling costs a core, so it must clearly beat all that the plain ring did. Threads are only shown beside them. */
static status compare_ways(const struct survey *survey, struct surveyed_drive *drive, struct probe_setting setting,
                           struct error *error)
{
    double to_beat = CLEAR_WIN * MAX(best_result(drive)->bytes_per_s, drive->first_bytes_per_s);
    for (unsigned way = 0; way < WAY_COUNT; way++) {
        if (!is_worth_trying(survey, drive, way))
            continue;
        TRY(read_one_way(drive, way, setting, &drive->ways[way], error));
        if (way != WAY_THREADS && drive->ways[way].bytes_per_s > to_beat) {
            drive->best_way = way;
            to_beat = drive->ways[way].bytes_per_s;
        }
    }
    return OK;
}

static status tune(struct survey *survey, struct surveyed_drive *drive, struct error *error)
{
    unsigned plain_way = drive->best_way = survey->has_ring ? RING_PLAIN : WAY_THREADS;
    struct probe_setting usual = {PROFILE_DEFAULT.request_bytes,
                                  PROFILE_DEFAULT.depth,
                                  GLANCES_IN_A_LOOK * glance_seconds(survey),
                                  true,
                                  show_progress,
                                  survey};
    struct probe_result result, *chosen = &drive->ways[plain_way];
    TRY(read_one_way(drive, plain_way, usual, &result, error));
    drive->first_bytes_per_s = result.bytes_per_s;

    struct probe_setting setting = usual;
    setting.seconds = glance_seconds(survey);
    TRY(search(drive, &setting, &setting.request_bytes, SMALLEST_REQUEST_BYTES, SIZE_COUNT, error));
    TRY(search(drive, &setting, &setting.depth, SMALLEST_DEPTH, DEPTH_COUNT, error));
    setting.seconds = usual.seconds;
    TRY(read_one_way(drive, plain_way, setting, chosen, error));
    if (chosen->bytes_per_s < NOISE * result.bytes_per_s) /* a lucky glance misled the search */
        *chosen = result;
    setting.request_bytes = chosen->request_bytes;
    setting.depth = chosen->depth;
    TRY(compare_ways(survey, drive, setting, error));

    TRY(read_one_way(drive, plain_way, usual, &result, error));
    drive->last_bytes_per_s = result.bytes_per_s;
    drive->together_bytes_per_s = best_result(drive)->bytes_per_s;
    return OK;
}

struct racer {
    struct surveyed_drive *drive;
    double seconds;
    pthread_t thread;
    status outcome;
    struct error error;
};

static void *race(void *argument)
{
    struct racer *racer = argument;
    struct surveyed_drive *drive = racer->drive;
    struct probe_result result = *best_result(drive);
    struct probe_setting setting = {result.request_bytes, result.depth, racer->seconds, .pin = true};
    racer->outcome = read_one_way(drive, drive->best_way, setting, &result, &racer->error);
    drive->together_bytes_per_s = result.bytes_per_s;
    return NULL;
}

static status read_together(struct survey *survey, struct error *error)
{
    struct racer racers[SURVEY_DRIVE_LIMIT];
    double seconds = GLANCES_IN_A_LOOK * glance_seconds(survey) * (double)survey->drive_count;
    status outcome = OK;
    size_t count = 0;
    while (outcome == OK && count < survey->drive_count) {
        racers[count] = (struct racer){.drive = &survey->drives[count], .seconds = seconds};
        outcome = thread_start(&racers[count].thread, "sluice-probe", race, &racers[count], error);
        count += outcome == OK;
    }
    for (size_t d = 0; d < count; d++) {
        pthread_join(racers[d].thread, NULL);
        if (racers[d].outcome != OK)
            outcome = FAIL(error, "%s", racers[d].error.message);
    }
    return outcome;
}

status survey_measure(struct survey *survey, struct error *error)
{
    survey->progress = progress_begin("Measuring", PROGRESS_BYTES, 0);
    status outcome = OK;
    for (size_t d = 0; d < survey->drive_count && outcome == OK; d++)
        outcome = tune(survey, &survey->drives[d], error);
    if (outcome == OK && survey->drive_count > 1)
        outcome = read_together(survey, error);
    progress_end(&survey->progress);
    return outcome;
}
