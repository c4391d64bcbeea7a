/* The gated delta rule, in three kernels: one convolves the inputs into the scratch memory, as [row][channel], where
 * any retentions of key channels follow them; one remembers the last inputs; one takes each column of S through all
 * rows. */
#include "kernels/cuda/card.cuh"

constexpr unsigned REMEMBERED = DELTA_TAPS - 1;

/* With what device code cannot ask delta_state.h for. */
struct delta_work : recurrence {
    uint32_t channels;
    size_t matrix_floats;
    float *retentions; /* [row][key channel]; NULL where a head has but one */
};

/* A channel's input at one step, where the rows follow the steps that the state remembers. */
DEVICE float input_at(const delta_work &work, uint32_t channel, size_t step)
{
    if (step >= REMEMBERED)
        return work.inputs[(step - REMEMBERED) * work.channels + channel];
    return work.from ? ((const float *)work.from)[work.matrix_floats + step * work.channels + channel] : 0.0f;
}

/* A thread block for each head of each row, and a thread for each of its channels. */
static __global__ __launch_bounds__(DELTA_HEAD_LIMIT) void convolve(const delta_work work)
{
    __shared__ float values[DELTA_HEAD_LIMIT];
    size_t row = own_index() / work.channels;
    uint32_t channel = own_index() % work.channels, head = channel / work.heads.size;
    float sum = 0;
    for (unsigned tap = 0; tap < DELTA_TAPS; tap++)
        sum = fmaf(work.taps[tap * work.channels + channel], input_at(work, channel, row + tap), sum);
    float value = times_sigmoid(sum, sum);
    if (head < 2 * work.heads.key_count) {
        values[threadIdx.x] = value;
        __syncthreads();
        float squares = square_sum<DELTA_HEAD_UNIT / SUM_LANES>(values, work.heads.size);
        value *= l2_factor(squares, head < work.heads.key_count, work.heads.size);
    }
    work.scratch[own_index()] = value;
    if (work.retentions && head < work.heads.key_count) {
        size_t at = row * work.heads.key_count * work.heads.size + channel;
        work.retentions[at] =
            channel_retention(work.rates[head], work.decays[at], work.decay_biases[channel], work.heads.decay_floor);
    }
}

/* A thread for each channel. Where the state is changed in place, a step is read before it is overwritten. */
static __global__ void remember(const delta_work work)
{
    if (own_index() >= work.channels)
        return;
    float *remembered = (float *)work.to + work.matrix_floats + own_index();
    for (size_t step = 0; step < REMEMBERED; step++)
        remembered[step * work.channels] = input_at(work, own_index(), work.row_count + step);
}

/* A thread's column of S. That of the usual size lies in registers, and so needs its loops unrolled. */
struct usual_column {
    static constexpr unsigned LIMIT = 128, UNROLLING = LIMIT;
    float entries[LIMIT];

    DEVICE uint32_t size(const delta_work &)
    {
        return LIMIT;
    }

    __device__ __forceinline__ float &operator[](uint32_t i)
    {
        return entries[i];
    }
};

struct any_column {
    static constexpr unsigned LIMIT = DELTA_HEAD_LIMIT, UNROLLING = 4;

    DEVICE uint32_t size(const delta_work &work)
    {
        return work.heads.size;
    }

    __device__ __forceinline__ float &operator[](uint32_t i)
    {
        __shared__ float columns[LIMIT][WARP_LANES];
        return columns[i][threadIdx.x];
    }
};

/* What one row brings to one row of S. */
struct alignas(16) factors {
    float key, query, retention;
};

/* A thread's share of what one row brings to a warp. */
template <unsigned LIMIT> struct delta_row {
    factors some[LIMIT / WARP_LANES];
    float value, strength, decay;
};

template <typename Column> DEVICE delta_row<Column::LIMIT> read_row(const delta_work &work, uint32_t head, size_t row)
{
    delta_heads heads = work.heads;
    uint32_t size = Column::size(work), key_floats = heads.key_count * size;
    uint32_t key_head = heads.keys_cycle ? head % heads.key_count : head / (heads.value_count / heads.key_count);
    const float *convolved = work.scratch + row * work.channels;
    delta_row<Column::LIMIT> read;
#pragma unroll
    for (unsigned i = 0; i < COUNT_OF(read.some); i++) {
        uint32_t at = key_head * size + min(i * WARP_LANES + threadIdx.x, size - 1);
        read.some[i] = {convolved[key_floats + at], convolved[at],
                        work.retentions ? work.retentions[row * key_floats + at] : 1.0f};
    }
    read.value = convolved[2 * key_floats + own_index()];
    read.strength = work.strengths[row * heads.value_count + head];
    read.decay = work.decays[row * heads.value_count + head];
    return read;
}

/* A warp takes some columns of a head. It fetches each row while it computes on the one before. */
template <typename Column> static __global__ __launch_bounds__(WARP_LANES) void recur(const delta_work work)
{
    static_assert(DELTA_HEAD_UNIT == WARP_LANES);
    __shared__ factors stage[Column::LIMIT];
    __shared__ float recalling_keys[Column::LIMIT];
    uint32_t size = Column::size(work), head = own_index() / size;
    size_t top = (size_t)head * size * size + own_index() % size;
    Column column;
#pragma unroll Column::UNROLLING
    for (uint32_t i = 0; i < size; i++)
        column[i] = work.from ? ((const float *)work.from)[top + i * size] : 0.0f;

    float rate = work.rates[head], decay_bias = work.decay_biases[head];
    auto next = read_row<Column>(work, head, 0);
#pragma unroll 1
    for (size_t row = 0; row < work.row_count; row++) {
        float retention = work.retentions ? 1.0f : delta_retention(rate, next.decay, decay_bias);
        float value = next.value, strength = times_sigmoid(1, next.strength), recalled = 0, output = 0;
        __syncwarp();
#pragma unroll
        for (unsigned i = 0; i < COUNT_OF(next.some); i++) {
            factors own = next.some[i]; /* either retention is 1 */
            recalling_keys[i * WARP_LANES + threadIdx.x] = own.key * own.retention;
            stage[i * WARP_LANES + threadIdx.x] = {own.key, own.query, own.retention * retention};
        }
        __syncwarp();
        next = read_row<Column>(work, head, min((uint32_t)row + 1, work.row_count - 1));

#pragma unroll Column::UNROLLING
        for (uint32_t i = 0; i < size; i++)
            recalled = fmaf(recalling_keys[i], column[i], recalled);
        float change = delta_change(retention, strength, value, recalled);
#pragma unroll Column::UNROLLING
        for (uint32_t i = 0; i < size; i++) {
            factors factors = stage[i];
            column[i] = delta_updated(column[i], factors.retention, factors.key, change);
            output = fmaf(factors.query, column[i], output);
        }
        work.output[row * work.heads.value_count * size + own_index()] = output;
    }

#pragma unroll Column::UNROLLING
    for (uint32_t i = 0; i < size; i++)
        ((float *)work.to)[top + i * size] = column[i];
}

void cuda_recur(backend *backend, const recurrence *recurrence)
{
    delta_heads heads = recurrence->heads;
    delta_work work = {*recurrence, delta_channels(heads), delta_matrix_floats(heads), NULL};
    if (heads.decay_floor != 0)
        work.retentions = work.scratch + (size_t)work.row_count * work.channels;
    launch(backend, convolve, {(uint64_t)work.row_count * (work.channels / heads.size), heads.size}, work);
    launch(backend, remember, thread_for_each(work.channels), work);
    launch(backend, heads.size == usual_column::LIMIT ? recur<usual_column> : recur<any_column>,
           {heads.value_count * heads.size / WARP_LANES, WARP_LANES}, work);
}

void cuda_load_delta(card *card)
{
    load_kernels(card, convolve, remember, recur<usual_column>, recur<any_column>);
}
