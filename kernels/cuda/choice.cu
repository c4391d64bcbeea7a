/* The second half of choose_entries(): lists the entries with the best scores. A thread block finds the merit of the
 * last that is wanted, digit by digit, and then writes the list in order.
 *
 * Few rows with long contexts would leave the card idle. Their entries are cut into heats, each of which sends its best
 * on to a final. Heats and lists are in ascending order, so ties go the same way. */
#include "kernels/cuda/choice.cuh"

constexpr unsigned THREADS = 1024, WARPS = THREADS / WARP_LANES;
constexpr unsigned DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS;
constexpr unsigned STEPS = 4;       /* whose loads are in flight together */
constexpr unsigned LEAST_HEATS = 4; /* that are worth a launch */

struct contest : choosing {
    uint32_t heat_count; /* the most that a row has; 0 if all entries go to the final */
    float *final_scores; /* [row][heat][limit] */
    uint32_t *finalists; /* the same */
    bool is_final;
};

/* The sum of the values of earlier threads. All threads of the block call it. */
DEVICE uint32_t sum_before(uint32_t value)
{
    __shared__ uint32_t warp_sums[WARPS];
    uint32_t sum = value;
    for (unsigned step = 1; step < WARP_LANES; step *= 2) {
        uint32_t earlier = __shfl_up_sync(WHOLE_WARP, sum, step);
        sum += own_lane() >= step ? earlier : 0;
    }
    __syncthreads();
    if (own_lane() == WARP_LANES - 1)
        warp_sums[threadIdx.x / WARP_LANES] = sum;
    __syncthreads();
#pragma unroll 4
    for (unsigned warp = 0; warp < threadIdx.x / WARP_LANES; warp++)
        sum += warp_sums[warp];
    return sum - value;
}

/* Each warp takes a run of the scores, and calls visit(index, merit) on all its threads. Beyond the last score the
 * merit is 0, which no score has. */
template <typename Visit> DEVICE void each_merit(const float *scores, uint32_t count, Visit visit)
{
    constexpr unsigned STRIDE = STEPS * WARP_LANES;
    uint32_t run = ((count - 1) / (WARPS * STRIDE) + 1) * STRIDE, first = threadIdx.x / WARP_LANES * run;
#pragma unroll 1
    for (uint32_t start = first; start < min(first + run, count); start += STRIDE) {
        uint32_t own = start + own_lane(), merits[STEPS];
#pragma unroll
        for (unsigned i = 0; i < STEPS; i++)
            merits[i] = own + i * WARP_LANES < count ? merit_of(__ldg(scores + own + i * WARP_LANES)) : 0;
#pragma unroll
        for (unsigned i = 0; i < STEPS; i++)
            visit(own + i * WARP_LANES, merits[i]);
    }
}

/* The merit of the last that is wanted, and how many are wanted of just that. */
struct cut {
    uint32_t merit, tie_count;
};

DEVICE cut find_cut(const float *scores, uint32_t count, uint32_t wanted)
{
    /* Leading digits are mostly the same, so each lane has tallies of its own, in a bank of its own. */
    __shared__ uint32_t tallies[DIGITS][WARP_LANES];
    __shared__ cut found;
    cut cut = {0, wanted};
    uint32_t settled = 0, own_digit = DIGITS - 1 - threadIdx.x;
#pragma unroll 1
    for (int shift = 32 - DIGIT_BITS; shift >= 0; shift -= DIGIT_BITS) {
        for (unsigned digit = threadIdx.x / WARP_LANES; digit < DIGITS; digit += WARPS)
            tallies[digit][own_lane()] = 0;
        __syncthreads();
        each_merit(scores, count, [&](uint32_t, uint32_t merit) {
            if ((merit & settled) == cut.merit)
                atomicAdd(&tallies[(merit >> shift) % DIGITS][own_lane()], 1);
        });
        __syncthreads();
        uint32_t tally = 0;
        for (unsigned lane = 0; threadIdx.x < DIGITS && lane < WARP_LANES; lane++)
            tally += tallies[own_digit][lane ^ own_lane()];
        uint32_t higher = sum_before(tally);
        if (higher < cut.tie_count && cut.tie_count <= higher + tally)
            found = {cut.merit | own_digit << shift, cut.tie_count - higher};
        __syncthreads();
        cut = found;
        settled = UINT32_MAX << shift;
    }
    return cut;
}

/* Calls put(place, index, is_faulty) for each of the best. */
template <typename Put> DEVICE void list_best(const float *scores, uint32_t count, uint32_t wanted, Put put)
{
    cut cut = find_cut(scores, count, wanted);
    uint32_t better = 0, tied = 0, faulty = 0;
    each_merit(scores, count, [&](uint32_t, uint32_t merit) {
        better += merit > cut.merit;
        tied += merit == cut.merit;
        faulty |= merit == UINT32_MAX;
    });
    bool is_faulty = __syncthreads_or(faulty);
    better = __shfl_sync(WHOLE_WARP, sum_before(better), 0);
    tied = __shfl_sync(WHOLE_WARP, sum_before(tied), 0);

    uint32_t earlier_lanes = (1u << own_lane()) - 1;
    each_merit(scores, count, [&](uint32_t index, uint32_t merit) {
        uint32_t better_lanes = __ballot_sync(WHOLE_WARP, merit > cut.merit);
        uint32_t tied_lanes = __ballot_sync(WHOLE_WARP, merit == cut.merit);
        uint32_t tied_before = tied + __popc(tied_lanes & earlier_lanes);
        if (merit > cut.merit || (merit == cut.merit && tied_before < cut.tie_count))
            put(better + __popc(better_lanes & earlier_lanes) + min(tied_before, cut.tie_count), index, is_faulty);
        better += __popc(better_lanes);
        tied += __popc(tied_lanes);
    });
}

/* A thread block takes a heat, or a row's final. No heat has fewer entries than it sends on. */
static __global__ __launch_bounds__(THREADS) void choose(const contest work)
{
    size_t row = blockIdx.x % work.row_count, first_finalist = row * work.heat_count * work.limit;
    uint32_t heat = blockIdx.x / work.row_count, count = candidate_count(work, row), first = 0;
    uint32_t heat_count = min(work.heat_count, count / work.limit);
    if (work.is_final ? count == 0 : heat >= heat_count)
        return;
    const float *scores = work.scores + row * work.score_stride;
    if (!work.is_final) {
        first = heat * (count / heat_count);
        count = heat + 1 < heat_count ? count / heat_count : count - first;
        scores += first;
    } else if (heat_count > 0) {
        count = heat_count * work.limit;
        scores = work.final_scores + first_finalist;
    }
    list_best(scores, count, work.limit, [&](uint32_t place, uint32_t index, bool is_faulty) {
        if (work.is_final) {
            uint32_t number = heat_count > 0 ? work.finalists[first_finalist + index] : index;
            work.chosen[row * work.limit + place] = place == 0 && is_faulty ? FAULTY_ENTRY : number;
        } else {
            work.final_scores[first_finalist + heat * work.limit + place] = scores[index];
            work.finalists[first_finalist + heat * work.limit + place] = first + index;
        }
    });
}

/* The two rounds take least time together if a heat is as large as the final. */
static uint32_t heats_for(const card *card, const choosing &work)
{
    size_t heat_bytes = (size_t)work.row_count * work.limit * (sizeof(float) + sizeof(uint32_t));
    size_t count = (size_t)sqrtf((float)work.score_stride / (float)work.limit);
    count = MIN(count, MIN(card->multiprocessor_count / work.row_count, card->scratch_bytes / heat_bytes));
    return count < LEAST_HEATS ? 0 : (uint32_t)count;
}

void cuda_choose_entries(backend *backend, const choosing *choosing)
{
    cuda_score_entries(backend, *choosing);
    if (choosing->row_count == 0 || !may_choose(*choosing))
        return;
    card *card = card_of(backend);
    contest work = {*choosing, heats_for(card, *choosing), (float *)card->scratch, NULL, false};
    work.finalists = (uint32_t *)work.final_scores + (size_t)work.row_count * work.heat_count * work.limit;
    launch(backend, choose, {(uint64_t)work.row_count * work.heat_count, THREADS}, work);
    work.is_final = true;
    launch(backend, choose, {work.row_count, THREADS}, work);
}

void cuda_load_choice(card *card)
{
    load_kernels(card, choose);
    cuda_load_scores(card);
}
