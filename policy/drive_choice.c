#include "policy/drive_choice.h"

#include <math.h>

#define GUESS_SECONDS 0.002
#define QUICK_SECONDS 0.25
#define STEADY_SECONDS 3.0
/* Short bursts never reach the rate of long ones, so a smaller fall proves nothing. */
#define SAGGED_SHARE 0.4
/* A drive that seems too slow to be of use gets a read now and then, or it could never show that it has recovered. */
#define RETRY_SECONDS 2.0

struct gauge gauge_start(double guessed_bytes_per_s)
{
    return (struct gauge){.quick = {guessed_bytes_per_s * GUESS_SECONDS, GUESS_SECONDS}};
}

static void fade_in(struct fading_rate *rate, double bytes, double seconds, double memory_seconds)
{
    double kept = exp(-seconds / memory_seconds);
    *rate = (struct fading_rate){rate->bytes * kept + bytes, rate->seconds * kept + seconds};
}

void gauge_add(struct gauge *gauge, uint64_t bytes, double seconds)
{
    /* One stall must not outweigh, for long, the short stretches that follow it. */
    double weight = fmin(1, QUICK_SECONDS / 8 / seconds);
    fade_in(&gauge->quick, (double)bytes * weight, seconds * weight, QUICK_SECONDS);
    fade_in(&gauge->steady, (double)bytes, seconds, STEADY_SECONDS);
    gauge->busy_seconds += seconds;
    if (gauge->busy_seconds > STEADY_SECONDS)
        gauge->best_bytes_per_s = fmax(gauge->best_bytes_per_s, rate_value(gauge->steady));
}

bool gauge_has_sagged(const struct gauge *gauge)
{
    return rate_value(gauge->steady) < SAGGED_SHARE * gauge->best_bytes_per_s;
}

unsigned choose_drive(const struct drive_load *loads, uint32_t candidates, uint64_t bytes)
{
    unsigned best = (unsigned)__builtin_ctz(candidates);
    double best_seconds = INFINITY;
    for (; candidates; candidates &= candidates - 1) {
        unsigned drive = (unsigned)__builtin_ctz(candidates);
        const struct drive_load *load = &loads[drive];
        double seconds = (double)(load->queued_bytes + bytes) / load->bytes_per_s;
        if (load->idle_seconds > RETRY_SECONDS + 100 * seconds) /* so that trying costs 1% at most */
            return drive;
        if (seconds < best_seconds) {
            best = drive;
            best_seconds = seconds;
        }
    }
    return best;
}
