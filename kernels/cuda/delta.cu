/* The gated delta rule, in three kernels: one convolves the inputs into the scratch memory, as [row][channel]; one
 * remembers the last of them; one takes each column of S through all rows. */
#include "kernels/cuda/card.cuh"

constexpr unsigned REMEMBERED = DELTA_TAPS - 1;

/* With what device code cannot ask delta_state.h for. */
struct delta_work : recurrence {
    uint32_t channels;
    size_t matrix_floats;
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

/* A thread for each column, which it alone keeps in shared memory. */
static __global__ __launch_bounds__(DELTA_HEAD_UNIT) void recur(const delta_work work)
{
    extern __shared__ float columns[][DELTA_HEAD_UNIT];
    auto entry = [&](uint32_t i) -> float & { return columns[i][threadIdx.x]; };
    delta_heads heads = work.heads;
    uint32_t size = heads.size, head = own_index() / size, key_floats = heads.key_count * size;
    uint32_t key_head = heads.keys_cycle ? head % heads.key_count : head / (heads.value_count / heads.key_count);
    size_t top = (size_t)head * size * size + own_index() % size;
    for (uint32_t i = 0; i < size; i++)
        entry(i) = work.from ? ((const float *)work.from)[top + i * size] : 0.0f;

    for (size_t row = 0; row < work.row_count; row++) {
        const float *convolved = work.scratch + row * work.channels;
        const float *query = convolved + key_head * size, *key = query + key_floats;
        size_t at = row * heads.value_count + head;
        float recalled = 0, output = 0;
        for (uint32_t i = 0; i < size; i++)
            recalled = fmaf(__ldg(key + i), entry(i), recalled);
        float retention = delta_retention(work.rates[head], work.decays[at], work.decay_biases[head]);
        float change = delta_change(retention, times_sigmoid(1, work.strengths[at]),
                                    convolved[2 * key_floats + own_index()], recalled);
        for (uint32_t i = 0; i < size; i++) {
            entry(i) = delta_updated(entry(i), retention, __ldg(key + i), change);
            output = fmaf(__ldg(query + i), entry(i), output);
        }
        work.output[row * heads.value_count * size + own_index()] = output;
    }

    for (uint32_t i = 0; i < size; i++)
        ((float *)work.to)[top + i * size] = entry(i);
}

void cuda_recur(backend *backend, const recurrence *recurrence)
{
    delta_heads heads = recurrence->heads;
    delta_work work = {*recurrence, delta_channels(heads), delta_matrix_floats(heads)};
    launch(backend, convolve, {(uint64_t)work.row_count * (work.channels / heads.size), heads.size, 0}, work);
    launch(backend, remember, thread_for_each(work.channels), work);
    uint64_t column_count = heads.value_count * heads.size;
    launch(backend, recur,
           {column_count / DELTA_HEAD_UNIT, DELTA_HEAD_UNIT, heads.size * DELTA_HEAD_UNIT * sizeof(float)}, work);
}

void cuda_load_delta(card *card)
{
    load_kernels(card, convolve, remember, recur);
}
