/* A sweep: what it is to measure, and what it found. Its steps are declared in the order in which they run. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "io/units.h"
#include "policy/predict.h"
#include "tools/bench/speculating.h"

enum { SIZE_LIMIT = 32, SERIES_LIMIT = 8, CURVE_LIMIT = SIZE_LIMIT + 48 };

struct measurement {
    double share;
    double tok_s, slowest_tok_s, fastest_tok_s; /* of the repeats; the first, and what follows, is the median's */
    double hit_rate;
    uint64_t read_bytes; /* for each token */
    struct tally tally;
};

/* One policy on one set of drives, with one size of the cards' cache. */
struct series {
    const char *policy; /* from eviction_name() */
    uint32_t drives;
    double vram_share;
    char name[96];
    double drive_bytes_per_s;
    struct measurement measured[SIZE_LIMIT];
    size_t measured_count;
    struct curve_point curve[CURVE_LIMIT]; /* ascending, with every measured size; empty if there is none */
    size_t curve_count;
};

struct sweep {
    const struct arguments *arguments;
    struct trial trial;
    double shares[SIZE_LIMIT]; /* ascending */
    size_t share_count;
    struct series series[SERIES_LIMIT];
    size_t series_count;

    uint32_t warmup_count, token_count;
    struct routing routing;    /* the same at every point; the warm-up counts as a prompt */
    double trunk_s, experts_s; /* a token's computing */
    bool compute_timed_alone, interrupted;
    size_t finished_count;
};

/* Reads the sizes and the series from the flags, for a trial that is open. */
status sweep_choose(struct sweep *sweep, struct error *error);

/* Measures on a trial that is loaded. The finished points stay, whatever it returns. */
status sweep_measure(struct sweep *sweep, struct error *error);

status sweep_predict(struct sweep *sweep, struct error *error);

/* What the figures were taken on, as lines for people. */
struct circumstances {
    char processor[128];
    uint64_t memory_bytes;
    bool emulated;
    char machine[256], workload[320];
};

struct circumstances sweep_circumstances(const struct sweep *sweep);

json_t *sweep_describe(const struct sweep *sweep);
void sweep_print_table(const struct sweep *sweep, FILE *out);
void sweep_print_csv(const struct sweep *sweep, FILE *out);
void sweep_print_json(const struct sweep *sweep, FILE *out);
void sweep_print_svg(const struct sweep *sweep, FILE *out);

/* The largest cache in RAM that the plan has room for. */
static inline double sweep_largest_share(const struct sweep *sweep)
{
    return sweep->trial.model->budget.ram.cache_share;
}

static inline uint64_t sweep_cache_bytes(const struct sweep *sweep, double share)
{
    return (uint64_t)(share * (double)expert_bytes(&sweep->trial.model->weights));
}

/* NULL if that size was not measured. */
static inline const struct measurement *series_at(const struct series *series, double share)
{
    for (size_t i = 0; i < series->measured_count; i++)
        if (series->measured[i].share == share)
            return &series->measured[i];
    return NULL;
}

/* Adds a share to an ascending list that has room, unless it is there. Returns the new count. */
size_t shares_insert(double *shares, size_t count, double share);
