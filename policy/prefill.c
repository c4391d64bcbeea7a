#include "policy/prefill.h"

#include <math.h>

#define PASS_S 60.0
#define PASS_READINGS 4
#define GAIN 0.4

/* Fewer rows are limited by the memory's speed, and tell nothing of a long prompt's computing. */
enum { FEWEST_TELLING_ROWS = 16 };

static double compute_seconds(const struct prefill_costs *costs, uint32_t position, uint32_t row_count)
{
    return costs->token_s * row_count * (1 + (position + row_count / 2.0) / costs->doubling_position);
}

static double read_seconds(const struct prefill_costs *costs, uint32_t row_count)
{
    double touched_share = 1 - pow(1 - costs->chosen_share, row_count);
    return (costs->streamed_bytes + touched_share * costs->absent_bytes) / costs->drive_bytes_per_s;
}

double prefill_pass_seconds(const struct prefill_costs *costs, uint32_t position, uint32_t row_count)
{
    return fmax(compute_seconds(costs, position, row_count), read_seconds(costs, row_count));
}

uint32_t prefill_pass_rows(const struct prefill_costs *costs, uint32_t position, uint32_t token_count)
{
    double most_s = fmax(PASS_S, PASS_READINGS * read_seconds(costs, token_count));
    uint32_t fitting = 1, too_many = token_count + 1;
    while (too_many - fitting > 1) {
        uint32_t rows = fitting + (too_many - fitting) / 2;
        *(compute_seconds(costs, position, rows) <= most_s ? &fitting : &too_many) = rows;
    }
    return token_count - fitting <= fitting / 4 ? token_count : fitting; /* a short tail is not worth a reading */
}

double prefill_seconds(const struct prefill_costs *costs, uint32_t position, uint32_t token_count)
{
    if (token_count == 0)
        return 0;
    double pass_count = ceil((double)token_count / costs->row_limit);
    double reading_s = pass_count * read_seconds(costs, (uint32_t)ceil(token_count / pass_count));
    return fmax(compute_seconds(costs, position, token_count), reading_s);
}

void prefill_learn(struct prefill_costs *costs, uint32_t position, uint32_t row_count, double seconds, double wait_s)
{
    if (row_count >= FEWEST_TELLING_ROWS && seconds > wait_s)
        costs->token_s *= pow((seconds - wait_s) / compute_seconds(costs, position, row_count), GAIN);

    /* A pass that hardly waits shows only that the reading took no longer than it did. */
    double reading_s = read_seconds(costs, row_count);
    if (reading_s > 0 && seconds > 0 && (wait_s > seconds / 8 || reading_s > seconds))
        costs->drive_bytes_per_s *= pow(reading_s / seconds, GAIN);
}
