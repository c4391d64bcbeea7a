/* Learns how fast each drive is, and sends a read to the one that will finish it first. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Bytes over busy seconds, in which the past fades. */
struct fading_rate {
    double bytes, seconds;
};

struct gauge {
    struct fading_rate quick, steady; /* the first steers reads, the second is for people */
    double busy_seconds, best_bytes_per_s;
};

struct gauge gauge_start(double guessed_bytes_per_s);

/* Learns from a stretch of time throughout which the drive had work. */
void gauge_add(struct gauge *gauge, uint64_t bytes, double seconds);

static inline double rate_value(struct fading_rate rate)
{
    return rate.seconds > 0 ? rate.bytes / rate.seconds : 0;
}

/* Whether the drive has for some seconds been far slower than it was. */
bool gauge_has_sagged(const struct gauge *gauge);

struct drive_load {
    double bytes_per_s;
    uint64_t queued_bytes;
    double idle_seconds;
};

/* `candidates` has a bit for each drive that may serve, and at least one. */
unsigned choose_drive(const struct drive_load *loads, uint32_t candidates, uint64_t bytes);
