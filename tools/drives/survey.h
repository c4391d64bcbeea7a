/* What `sluice drives` finds out. Each file of this folder does one step of it. */
#pragma once

#include <jansson.h>
#include <limits.h>

#include "io/drive_probe.h"
#include "tools/arguments.h"
#include "tools/progress.h"

enum { SURVEY_DRIVE_LIMIT = REPEAT_LIMIT + 1, SURVEY_FILE_LIMIT = 512 };

/* The ways to read: a ring mode, or reader threads. */
enum { WAY_THREADS = RING_IOPOLL + 1, WAY_COUNT };

/* The files that lie on one device, or under one rate cap. */
struct surveyed_drive {
    char folder[PATH_MAX]; /* the first that led to it */
    uint64_t identity;
    double cap_bytes_per_s; /* or 0 */
    struct weight_file files[SURVEY_FILE_LIMIT];
    size_t file_count;
    struct probe *probe; /* once the files are open */

    struct probe_result ways[WAY_COUNT]; /* at the chosen setting; zeroed if the way was not tried */
    unsigned best_way;
    double first_bytes_per_s, last_bytes_per_s; /* of one setting, before and after all the others */
    double together_bytes_per_s;
    bool saved;
};

struct survey {
    const char *root; /* as for io/topology.h */
    double seconds_each;
    bool has_ring;
    uint64_t token_bytes; /* what a token reads with no cache; 0 without a model */
    bool has_experts;
    struct progress progress;
    uint64_t read_bytes;
    size_t drive_count;
    struct surveyed_drive drives[SURVEY_DRIVE_LIMIT];
};

/* Takes all the steps but printing. The caller frees the survey, on failure too. */
status survey_run(const char *root, const struct arguments *arguments, struct survey **result, struct error *error);
void survey_free(struct survey *survey);

status survey_find_drives(struct survey *survey, const struct arguments *arguments, struct error *error);
status survey_measure(struct survey *survey, struct error *error);

/* Lists of sentences on what will hurt: on one drive, and on the machine as a whole. */
json_t *drive_warnings(const struct surveyed_drive *drive);
json_t *machine_warnings(const struct survey *survey);

void survey_print(const struct survey *survey);
json_t *survey_describe(const struct survey *survey);

static inline const char *way_name(unsigned way)
{
    static const char *const names[WAY_COUNT] = {"uring", "uring-sqpoll", "uring-iopoll", "threads"};
    return names[way];
}

static inline const struct probe_result *best_result(const struct surveyed_drive *drive)
{
    return &drive->ways[drive->best_way];
}

static inline double cpu_s_per_gb(const struct probe_result *result)
{
    return result->cpu_s / (double)MAX(result->bytes, 1) * 1e9;
}

/* Under a cap the figure is the cap's, wherever the bytes come from. */
static inline bool measured_a_cache(const struct surveyed_drive *drive)
{
    return drive->cap_bytes_per_s == 0 && probe_met_cache(drive->probe);
}

struct survey_total {
    double alone_bytes_per_s, together_bytes_per_s; /* sums over the drives */
    bool emulated, cached;                          /* any of them */
};

struct survey_total survey_total(const struct survey *survey);

/* For the first bits of `enum storage_trait`. */
static const char *const LAYER_NAMES[] = {"LVM", "md", "dm-crypt", "loop device"};

static inline double latency_ms(const struct probe_result *result, double percent)
{
    return (double)histogram_percentile(&result->latency, percent) * 1e-6;
}
