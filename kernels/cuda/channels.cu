/* convolve() and pool(), by the rules of kernels/channels.h. A thread block takes CHANNEL_UNIT channels through all
 * rows, which its teams share out. A team has a thread for each channel. States may be changed in place, so they are
 * written after a barrier. */
#include "kernels/cuda/card.cuh"

#include "kernels/channels.h"

constexpr unsigned TEAM_LIMIT = 32, REMEMBERED = CONVOLUTION_TAPS - 1, TEAM_ROWS = 8;

DEVICE uint32_t own_channel()
{
    return blockIdx.x * CHANNEL_UNIT + threadIdx.x % CHANNEL_UNIT;
}

DEVICE uint32_t own_team()
{
    return threadIdx.x / CHANNEL_UNIT;
}

DEVICE uint32_t team_count()
{
    return blockDim.x / CHANNEL_UNIT;
}

static grid teams_for(uint32_t channel_count, uint64_t task_count)
{
    return {channel_count / CHANNEL_UNIT, (unsigned)MIN(task_count, TEAM_LIMIT) * CHANNEL_UNIT};
}

/* The thread's input at one step, where the rows follow the steps that the state remembers. */
DEVICE float input_at(const convolution &work, size_t step)
{
    if (step >= REMEMBERED)
        return work.rows[(step - REMEMBERED) * work.width + own_channel()];
    return work.from ? work.from[step * work.width + own_channel()] : 0.0f;
}

/* Rounds go from the last rows to the first, so none is changed before those after it have read it. */
static __global__ __launch_bounds__(TEAM_LIMIT *CHANNEL_UNIT) void convolve(const convolution work)
{
    float taps[CONVOLUTION_TAPS];
    for (unsigned tap = 0; tap < CONVOLUTION_TAPS; tap++)
        taps[tap] = work.taps[tap * work.width + own_channel()];
    float remembered = own_team() < REMEMBERED ? input_at(work, work.row_count + own_team()) : 0.0f;

    uint32_t round_rows = team_count() * TEAM_ROWS;
    for (uint32_t round = work.row_count / round_rows + 1; round-- > 0;) {
        size_t first = round * round_rows + own_team() * TEAM_ROWS;
        float inputs[REMEMBERED + TEAM_ROWS];
#pragma unroll
        for (unsigned i = 0; i < COUNT_OF(inputs); i++)
            inputs[i] = first + i < work.row_count + REMEMBERED ? input_at(work, first + i) : 0.0f;
        __syncthreads();
#pragma unroll
        for (unsigned i = 0; i < TEAM_ROWS; i++) {
            float sum = 0;
            for (unsigned tap = 0; tap < CONVOLUTION_TAPS; tap++)
                sum = fmaf(taps[tap], inputs[i + tap], sum);
            if (first + i < work.row_count)
                work.rows[(first + i) * work.width + own_channel()] = inputs[i + REMEMBERED] + sum;
        }
    }
    if (own_team() < REMEMBERED)
        work.to[own_team() * work.width + own_channel()] = remembered;
}

void cuda_convolve(backend *backend, const convolution *convolution)
{
    launch(backend, convolve, teams_for(convolution->width, convolution->row_count / TEAM_ROWS + REMEMBERED),
           *convolution);
}

/* Groups are counted from that of the first row. The last is the one that stays open, and may have no rows yet. */
FORMULA uint32_t open_group(const pooling &work)
{
    return (work.position % work.ratio + work.row_count) / work.ratio;
}

DEVICE uint32_t first_row_of(const pooling &work, uint32_t group)
{
    return group ? min(group * work.ratio - work.position % work.ratio, work.row_count) : 0;
}

/* Adds a group's rows in the input channel `at` to a pool. That of the first group is the state's. */
DEVICE pool with_group(const pooling &work, pool pool, uint32_t group, size_t at)
{
    size_t width = work.width, end = first_row_of(work, group + 1);
    if (group == 0 && work.from)
        pool = {work.from[at], work.from[width + at], work.from[2 * width + at]};
    const float *biases = work.biases + (group ? 0 : work.position % work.ratio) * width + at;
#pragma unroll 4
    for (size_t row = first_row_of(work, group); row < end; row++, biases += width)
        pool = pool_with(pool, work.gates[row * width + at] + *biases, work.values[row * width + at]);
    return pool;
}

DEVICE void keep_pool(const pooling &work, pool pool, size_t at)
{
    work.to[at] = pool.peak;
    work.to[work.width + at] = pool.total;
    work.to[2 * work.width + at] = pool.sum;
}

static __global__ __launch_bounds__(TEAM_LIMIT *CHANNEL_UNIT) void pool_groups(const pooling work)
{
    const pool empty = {-INFINITY, 0, 0};
    uint32_t channel = own_channel(), last_half = work.width - work.size + channel, open = open_group(work);
    bool overlaps = work.width > work.size, keeps = own_team() == open % team_count();
    pool own = empty;
    for (uint32_t group = own_team(); group <= open; group += team_count()) {
        own = overlaps && group > 0 ? with_group(work, empty, group - 1, channel) : empty;
        own = with_group(work, own, group, last_half);
        for (size_t row = first_row_of(work, group), end = first_row_of(work, group + 1); row < end; row++)
            work.output[row * work.size + channel] = group < open && row + 1 == end ? own.sum / own.total : 0.0f;
    }
    pool next = keeps && overlaps ? with_group(work, empty, open, channel) : empty;
    __syncthreads();
    if (keeps)
        keep_pool(work, own, last_half);
    if (keeps && overlaps)
        keep_pool(work, next, channel);
}

void cuda_pool(backend *backend, const pooling *pooling)
{
    launch(backend, pool_groups, teams_for(pooling->size, open_group(*pooling) + 1), *pooling);
}

void cuda_load_channels(card *card)
{
    load_kernels(card, convolve, pool_groups);
}
