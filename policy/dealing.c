#include "policy/dealing.h"

#include <math.h>
#include <stdlib.h>

#include "policy/predict.h"

enum { HALVING_COUNT = 40, CHOICE_LIMIT = 64 };

static double miss_rate(const struct dealing *dealing, unsigned rank, double weight)
{
    double cache_share = dealing->ranks[rank].cache_share;
    if (weight <= cache_share)
        return 0;
    return 1 - predict_hit_rate(dealing->policy, cache_share / weight, dealing->expert_count, dealing->top_k);
}

static double seconds_per_byte(const struct dealing *dealing, unsigned rank, double weight)
{
    const struct rank_capacity *capacity = &dealing->ranks[rank];
    return weight * overlapped_seconds(1 / capacity->compute_bytes_per_s, miss_rate(dealing, rank, weight),
                                       capacity->drive_bytes_per_s);
}

/* Gives each rank the most that it gets done in that time, and returns the sum. */
static double weigh_within(const struct dealing *dealing, double seconds, double *weights)
{
    double sum = 0;
    for (unsigned rank = 0; rank < dealing->rank_count; rank++) {
        double low = 0, high = dealing->ranks[rank].room_share;
        for (int i = 0; i < HALVING_COUNT; i++) {
            double middle = (low + high) / 2;
            *(seconds_per_byte(dealing, rank, middle) <= seconds ? &low : &high) = middle;
        }
        sum += weights[rank] = high;
    }
    return sum;
}

void deal_weights(const struct dealing *dealing, double *weights)
{
    double low = 0, high = seconds_per_byte(dealing, 0, 1);
    for (int i = 0; i < HALVING_COUNT; i++) {
        double middle = (low + high) / 2;
        *(weigh_within(dealing, middle, weights) < 1 ? &low : &high) = middle;
    }
    double sum = weigh_within(dealing, high, weights);
    for (unsigned rank = 0; rank < dealing->rank_count; rank++)
        weights[rank] /= sum;
}

double deal_seconds_per_byte(const struct dealing *dealing, const double *weights)
{
    double most = 0;
    for (unsigned rank = 0; rank < dealing->rank_count; rank++)
        most = fmax(most, seconds_per_byte(dealing, rank, weights[rank]));
    return most;
}

struct lot {
    double load;
    uint32_t expert;
};

static int heaviest_first(const void *left, const void *right)
{
    const struct lot *a = left, *b = right;
    if (a->load != b->load)
        return a->load < b->load ? 1 : -1;
    return a->expert > b->expert ? 1 : -1;
}

/* The loads go on from layer to layer, so that a rank which got too little in one gets more in the next. */
static void deal_layer(const struct dealing *dealing, double *loads, const struct lot *lots, const double *weights,
                       const uint64_t *takers, uint8_t *owners)
{
    uint32_t counts[RANK_LIMIT] = {0};
    for (const struct lot *lot = lots; lot < lots + dealing->expert_count; lot++) {
        unsigned owner = 0;
        double least = INFINITY;
        for (unsigned rank = 0; rank < dealing->rank_count; rank++) {
            double burden = (loads[rank] + lot->load / 2) / weights[rank];
            bool has_room = counts[rank] + 1 <= dealing->ranks[rank].room_share * dealing->expert_count;
            if (takers[lot->expert] >> rank & 1 && has_room && burden < least) {
                least = burden;
                owner = rank;
            }
        }
        owners[lot->expert] = (uint8_t)owner;
        loads[owner] += lot->load;
        counts[owner]++;
    }
}

/* An expert's load is half its use and half its room, since the cold ones are those that are missed. */
bool deal_experts(const struct dealing *dealing, const double *weights, const uint64_t *takers, uint8_t *owners)
{
    struct lot *lots = calloc(dealing->expert_count, sizeof *lots);
    if (!lots)
        return false;
    double mean_use = (double)dealing->top_k / dealing->expert_count, loads[RANK_LIMIT] = {0};
    for (uint32_t layer = 0; layer < dealing->layer_count; layer++) {
        size_t first = (size_t)layer * dealing->expert_count;
        for (uint32_t expert = 0; expert < dealing->expert_count; expert++)
            lots[expert] = (struct lot){mean_use + (dealing->prior ? dealing->prior[first + expert] : 0), expert};
        qsort(lots, dealing->expert_count, sizeof *lots, heaviest_first);
        deal_layer(dealing, loads, lots, weights, takers + first, owners + first);
    }
    free(lots);
    return true;
}

/* Multiplies a polynomial by the first terms of exp(chance · x), up to that of degree `most`. */
static void convolve(double *terms, uint32_t degree, double chance, uint32_t most)
{
    for (uint32_t power = degree; power > 0; power--) {
        double factor = 1;
        for (uint32_t own = 1; own <= most && own <= power; own++) {
            factor *= chance / own;
            terms[power] += terms[power - own] * factor;
        }
    }
}

/* The mean of the largest count, when each of so many draws falls to a rank with its chance, or to none. */
static double mean_of_most(uint32_t draw_count, const double *chances, unsigned rank_count)
{
    double mean = 0;
    for (uint32_t most = 0; most < draw_count; most++) {
        double terms[CHOICE_LIMIT + 1] = {1}, none = 1;
        for (unsigned rank = 0; rank < rank_count; rank++) {
            convolve(terms, draw_count, chances[rank], most);
            none -= chances[rank];
        }
        convolve(terms, draw_count, none, draw_count);
        mean += 1 - terms[draw_count] * tgamma(draw_count + 1);
    }
    return fmax(mean, 0);
}

struct layer_outlook deal_outlook(const struct dealing *dealing, const double *weights)
{
    double misses[RANK_LIMIT], hit_rate = 1;
    for (unsigned rank = 0; rank < dealing->rank_count; rank++)
        hit_rate -= misses[rank] = weights[rank] * miss_rate(dealing, rank, weights[rank]);
    uint32_t draw_count = dealing->top_k < CHOICE_LIMIT ? dealing->top_k : CHOICE_LIMIT;
    return (struct layer_outlook){hit_rate, mean_of_most(draw_count, weights, dealing->rank_count),
                                  mean_of_most(draw_count, misses, dealing->rank_count)};
}
