#include "policy/placement.h"

#include <math.h>
#include <stdlib.h>

#include "policy/drive_choice.h"

/* The dispatcher cuts what several drives hold this fine. */
enum { PIECE_BYTES = 256 << 10 };
enum { SIMULATED_TOKENS = 128 };

/* An expert that the census never saw will still be chosen now and then. */
static double use_of(const struct tally *tally, uint32_t layer, uint32_t expert)
{
    return tally_frequency(tally, layer, expert) + 0.02 * tally->shape.top_k / tally->shape.expert_count;
}

static int hottest_first(const void *first, const void *second)
{
    const struct ranked_expert *a = first, *b = second;
    if (a->frequency != b->frequency)
        return a->frequency > b->frequency ? -1 : 1;
    return (a->expert > b->expert) - (a->expert < b->expert);
}

/* A drive's part in one layer. */
struct share {
    uint64_t free_count;
    double use;
};

/* Gives the expert to the drive that it leaves least busy, if any lacks it and has room. */
static bool add_copy(const struct placement_problem *problem, struct share *shares, double use, uint32_t *holders)
{
    unsigned best = 0;
    double best_load = INFINITY;
    for (unsigned d = 0; d < problem->drive_count; d++) {
        double load = (shares[d].use + use) / problem->drives[d].bytes_per_s;
        if (shares[d].free_count > 0 && !(*holders >> d & 1) && load < best_load) {
            best = d;
            best_load = load;
        }
    }
    if (best_load == INFINITY)
        return false;
    *holders |= 1u << best;
    shares[best].free_count--;
    shares[best].use += use;
    return true;
}

static void fill_layer(const struct placement_problem *problem, uint32_t layer, struct share *shares,
                       struct ranked_expert *ranking, uint32_t *holders)
{
    uint32_t count = problem->tally->shape.expert_count;
    for (uint32_t e = 0; e < count; e++)
        ranking[e] = (struct ranked_expert){layer, e, use_of(problem->tally, layer, e)};
    qsort(ranking, count, sizeof *ranking, hottest_first);
    for (bool added = true; added;) {
        added = false;
        for (uint32_t r = 0; r < count; r++)
            added |= add_copy(problem, shares, ranking[r].frequency, &holders[ranking[r].expert]);
    }
}

bool placement_choose(const struct placement_problem *problem, uint32_t *holders)
{
    struct tally_shape shape = problem->tally->shape;
    struct ranked_expert *ranking = calloc(shape.expert_count, sizeof *ranking);
    if (!ranking)
        return false;
    uint64_t spent_bytes[PLACEMENT_DRIVE_LIMIT] = {0};
    for (uint32_t layer = 0; layer < shape.layer_count; layer++) {
        uint64_t column_bytes = problem->expert_bytes[layer]; /* one expert of each layer that is left */
        for (uint32_t later = layer + 1; later < shape.layer_count; later++)
            column_bytes += problem->expert_bytes[later];
        uint64_t quotas[PLACEMENT_DRIVE_LIMIT] = {0};
        struct share shares[PLACEMENT_DRIVE_LIMIT] = {{0}};
        for (unsigned d = 0; d < problem->drive_count; d++)
            shares[d].free_count = quotas[d] = (problem->drives[d].room_bytes - spent_bytes[d]) / column_bytes;
        fill_layer(problem, layer, shares, ranking, holders + (size_t)layer * shape.expert_count);
        for (unsigned d = 0; d < problem->drive_count; d++)
            spent_bytes[d] += (quotas[d] - shares[d].free_count) * problem->expert_bytes[layer];
    }
    free(ranking);
    return true;
}

/* Takes an expert out of `uses`, by their weights. */
static uint32_t draw(double *uses, uint32_t count, uint64_t *seed)
{
    double total = 0;
    for (uint32_t e = 0; e < count; e++)
        total += uses[e];
    *seed = *seed * UINT64_C(6364136223846793005) + 1;
    double point = total * ldexp((double)(*seed >> 11), -53);
    uint32_t expert = 0;
    for (; expert + 1 < count && point >= uses[expert]; expert++)
        point -= uses[expert];
    uses[expert] = 0;
    return expert;
}

static uint32_t readers_of(const struct placement_problem *problem, uint32_t holders)
{
    uint32_t readers = 0;
    for (unsigned d = 0; d < problem->drive_count; d++)
        readers |= (holders >> d & 1) << problem->drives[d].reader;
    return readers;
}

/* As the dispatcher does it: first what one drive alone holds, then the rest to whichever finishes first. */
static double layer_seconds(const struct placement_problem *problem, const uint32_t *readers, uint64_t expert_bytes)
{
    struct drive_load loads[PLACEMENT_DRIVE_LIMIT] = {{0}};
    for (unsigned d = 0; d < problem->drive_count; d++)
        loads[d].bytes_per_s = problem->drives[d].bytes_per_s;
    uint64_t piece_count = (expert_bytes + PIECE_BYTES - 1) / PIECE_BYTES, piece_bytes = expert_bytes / piece_count;
    for (int shared = 0; shared < 2; shared++)
        for (uint32_t k = 0; k < problem->tally->shape.top_k; k++)
            for (uint64_t p = 0; p < piece_count && (__builtin_popcount(readers[k]) > 1) == shared; p++)
                loads[choose_drive(loads, readers[k], piece_bytes)].queued_bytes += piece_bytes;
    double seconds = 0;
    for (unsigned d = 0; d < problem->drive_count; d++)
        seconds = fmax(seconds, (double)loads[d].queued_bytes / loads[d].bytes_per_s);
    return seconds;
}

double placement_read_seconds(const struct placement_problem *problem, const uint32_t *holders)
{
    struct tally_shape shape = problem->tally->shape;
    double *uses = calloc(shape.expert_count, sizeof *uses);
    uint32_t *readers = calloc(shape.top_k, sizeof *readers);
    double seconds = uses && readers ? 0 : -1;
    uint64_t seed = 1;
    for (uint32_t layer = 0; layer < shape.layer_count && uses && readers; layer++) {
        const uint32_t *layer_holders = holders + (size_t)layer * shape.expert_count;
        for (int token = 0; token < SIMULATED_TOKENS; token++) {
            for (uint32_t e = 0; e < shape.expert_count; e++)
                uses[e] = use_of(problem->tally, layer, e);
            for (uint32_t k = 0; k < shape.top_k; k++)
                readers[k] = readers_of(problem, layer_holders[draw(uses, shape.expert_count, &seed)]);
            seconds += layer_seconds(problem, readers, problem->expert_bytes[layer]) / SIMULATED_TOKENS;
        }
    }
    free(uses);
    free(readers);
    return seconds;
}
