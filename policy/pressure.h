/* The good neighbour: when to give cache memory back to a system that runs short, and when to take it again.
 *
 * Once less than half of the margin is available, enough is given to restore all of it. Memory is taken again little by
 * little, down to the margin, and only after half a minute of calm; that wait doubles whenever taking was followed
 * by another shortage. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct pressure_reading {
    double seconds; /* on any steady clock; a reading every second or so is enough */
    /* As host_available_bytes() gives it. Subtract memory that the cache owns but has yet to touch. */
    uint64_t available_bytes;
    double stall_percent;   /* "some avg10" of /proc/pressure/memory; 0 if unknown */
    uint64_t givable_bytes; /* what the cache can still do without */
    uint64_t given_bytes;   /* what it has given, and not taken again */
};

/* At most one is above 0. Each is a multiple of the step, or all that is givable or given. */
struct pressure_advice {
    uint64_t give_bytes, take_bytes;
};

/* Its fields are private. */
struct pressure {
    uint64_t margin_bytes, step_bytes;
    double gave_at, took_at, troubled_at, patience_seconds;
    bool is_on_probation; /* memory was taken since the last shortage */
};

/* `margin_bytes` is what the plan left to the system. It is held between 256 MiB and 2 GiB: others may fill a large
 * margin without any harm. `step_bytes`, above 0, is the unit in which the cache gives and takes. */
struct pressure pressure_start(uint64_t margin_bytes, uint64_t step_bytes);

/* The caller may do less than advised: the next reading tells. */
struct pressure_advice pressure_advise(struct pressure *pressure, struct pressure_reading reading);
