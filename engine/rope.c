#include "engine/rope.h"

#include <math.h>

static double clamp(double value, double low, double high)
{
    return fmin(fmax(value, low), high);
}

/* The pair that turns `turn_count` times over the original context. */
static double pair_turning(const struct rope *rope, double turn_count)
{
    return rope->dimensions * log(rope->original_context / (2 * M_PI * turn_count)) / (2 * log(rope->theta));
}

/* How much of the slowing a pair gets: slow pairs all of it, fast ones none. */
static double slowed_share(const struct rope *rope, uint32_t pair, double frequency)
{
    switch (rope->scaling) {
    case ROPE_LINEAR:
        return 1;
    case ROPE_YARN: {
        double fast = pair_turning(rope, rope->beta_fast), slow = pair_turning(rope, rope->beta_slow);
        double low = fmax(rope->unrounded ? fast : floor(fast), 0);
        double high = fmin(rope->unrounded ? slow : ceil(slow), rope->dimensions - 1);
        return clamp((pair - low) / fmax(high - low, 0.001), 0, 1);
    }
    case ROPE_LLAMA3: {
        double turn_count = rope->original_context * frequency / (2 * M_PI);
        double band = rope->high_frequency_factor - rope->low_frequency_factor;
        return clamp((rope->high_frequency_factor - turn_count) / band, 0, 1);
    }
    default:
        return 0;
    }
}

static const struct rope *rope_of(const struct shape *shape, enum turning turning)
{
    return turning == TURN_WINDOW || turning == TURN_WINDOW_BACK ? &shape->window.rope : &shape->rope;
}

uint32_t turning_pair_count(const struct shape *shape, enum turning turning)
{
    bool is_used = !shape->unturned && (turning <= TURN_WINDOW || shape->global_mixer == MIXER_COMPRESSED);
    return is_used ? rope_of(shape, turning)->dimensions / 2 : 0;
}

void rope_frequencies(const struct shape *shape, enum turning turning, struct frequencies *frequencies)
{
    static const uint32_t lags[TURNING_COUNT] = {
        [TURN_FINE_START] = FINE_RATIO - 1, [TURN_COARSE_START] = COARSE_RATIO - 1};
    const struct rope *rope = rope_of(shape, turning);
    float sign = turning == TURN_GLOBAL_BACK || turning == TURN_WINDOW_BACK ? -1 : 1;
    *frequencies =
        (struct frequencies){turning_pair_count(shape, turning), lags[turning], .magnitude = rope->magnitude};
    for (uint32_t pair = 0; pair < (uint32_t)(rope->moving_share * frequencies->pair_count); pair++) {
        double frequency = pow(rope->theta, -2.0 * pair / rope->dimensions);
        double share = slowed_share(rope, pair, frequency);
        frequencies->of_pairs[pair] =
            sign * (float)(share == 0 ? frequency : frequency * (1 - share + share / rope->factor));
    }
}

void rope_turns(const struct frequencies *frequencies, uint32_t position, float *turns)
{
    position = (uint32_t)left_after(position, frequencies->lag);
    for (uint32_t pair = 0; pair < frequencies->pair_count; pair++) {
        double angle = (float)position * frequencies->of_pairs[pair]; /* rounded to float, as it was in training */
        turns[pair] = (float)(cos(angle) * frequencies->magnitude);
        turns[frequencies->pair_count + pair] = (float)(sin(angle) * frequencies->magnitude);
    }
}
