#include "policy/pressure.h"

#include <math.h>

#define LEAST_MARGIN_BYTES (UINT64_C(256) << 20)
#define MOST_MARGIN_BYTES (UINT64_C(2) << 30)

enum {
    SETTLING_SECONDS = 1, /* until what was given shows in a reading */
    STALL_SECONDS = 10,   /* until it shows in the average of stalls */
    TAKING_SECONDS = 5,   /* between two portions */
    LEAST_PATIENCE_SECONDS = 30,
    MOST_PATIENCE_SECONDS = 960,
    STALLED_PERCENT = 10,
    CALM_PERCENT = 2,
};

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static uint64_t most(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

struct pressure pressure_start(uint64_t margin_bytes, uint64_t step_bytes)
{
    return (struct pressure){
        /* Under two steps, taking one could itself cause a shortage. */
        .margin_bytes = most(least(margin_bytes, MOST_MARGIN_BYTES), most(LEAST_MARGIN_BYTES, 2 * step_bytes)),
        .step_bytes = step_bytes,
        .gave_at = -INFINITY,
        .took_at = -INFINITY,
        .troubled_at = -INFINITY,
        .patience_seconds = LEAST_PATIENCE_SECONDS,
    };
}

/* To the nearest, both ways, so that no remainder of giving is taken again. */
static uint64_t in_steps(const struct pressure *pressure, uint64_t bytes)
{
    return (bytes + pressure->step_bytes / 2) / pressure->step_bytes * pressure->step_bytes;
}

static uint64_t portion_bytes(const struct pressure *pressure)
{
    return in_steps(pressure, pressure->margin_bytes / 2);
}

static void note_shortage(struct pressure *pressure, double now)
{
    if (now - pressure->took_at > MOST_PATIENCE_SECONDS && now - pressure->troubled_at > MOST_PATIENCE_SECONDS)
        pressure->patience_seconds = LEAST_PATIENCE_SECONDS;
    else if (pressure->is_on_probation)
        pressure->patience_seconds = fmin(2 * pressure->patience_seconds, MOST_PATIENCE_SECONDS);
    pressure->is_on_probation = false;
    pressure->troubled_at = now;
}

static uint64_t bytes_to_give(struct pressure *pressure, struct pressure_reading reading, bool is_short)
{
    note_shortage(pressure, reading.seconds);
    if (reading.seconds - pressure->gave_at < (is_short ? SETTLING_SECONDS : STALL_SECONDS))
        return 0;
    pressure->gave_at = reading.seconds;
    return least(is_short ? in_steps(pressure, pressure->margin_bytes - reading.available_bytes)
                          : portion_bytes(pressure),
                 reading.givable_bytes);
}

static uint64_t bytes_to_take(struct pressure *pressure, struct pressure_reading reading, bool is_calm)
{
    if (!is_calm)
        pressure->troubled_at = reading.seconds;
    if (reading.seconds - pressure->troubled_at < pressure->patience_seconds ||
        reading.seconds - pressure->took_at < TAKING_SECONDS)
        return 0;
    uint64_t spare_bytes = reading.available_bytes - least(reading.available_bytes, pressure->margin_bytes);
    uint64_t bytes = least(in_steps(pressure, least(spare_bytes, portion_bytes(pressure))), reading.given_bytes);
    if (bytes > 0) {
        pressure->took_at = reading.seconds;
        pressure->is_on_probation = true;
    }
    return bytes;
}

struct pressure_advice pressure_advise(struct pressure *pressure, struct pressure_reading reading)
{
    uint64_t margin_bytes = pressure->margin_bytes;
    bool is_short = reading.available_bytes < margin_bytes / 2;
    /* Page cache counts as available even while it thrashes. With plenty available, stalls are another cgroup's. */
    double stall_percent = reading.available_bytes < 2 * margin_bytes ? reading.stall_percent : 0;
    if (is_short || stall_percent >= STALLED_PERCENT)
        return (struct pressure_advice){.give_bytes = bytes_to_give(pressure, reading, is_short)};

    /* While anything is given, calm means room to take some of it: a neighbour that pauses for a moment is no calm. */
    bool has_room = reading.available_bytes >= margin_bytes + pressure->step_bytes / 2;
    bool is_calm = stall_percent < CALM_PERCENT && (has_room || reading.given_bytes == 0);
    return (struct pressure_advice){.take_bytes = bytes_to_take(pressure, reading, is_calm)};
}
