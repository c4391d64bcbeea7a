/* Turns activations into int8. A warp takes 256 values of a row, eight to a thread. */
#include "kernels/cuda/batch.cuh"
#include "kernels/cuda/inputs.cuh"

constexpr unsigned THREAD_VALUES = 8, WARP_VALUES = THREAD_VALUES * WARP_LANES, WARPS = 4;

template <unsigned BLOCK_VALUES>
DEVICE void write_form(uint8_t *row, uint32_t width, uint32_t column, const float (&values)[THREAD_VALUES])
{
    uint32_t peak_bits = 0;
    for (float value : values)
        peak_bits = max(peak_bits, float_bits(value) & FLOAT_MAGNITUDE_BITS);
    for (unsigned step = 1; step < BLOCK_VALUES / THREAD_VALUES; step *= 2)
        peak_bits = max(peak_bits, __shfl_xor_sync(WHOLE_WARP, peak_bits, step));
    struct input_scale rule = input_scale(peak_bits);

    uint64_t codes = 0;
    int sum = 0;
    for (unsigned i = 0; i < THREAD_VALUES; i++) {
        int code = isnan(rule.scale) ? 0 : __float2int_rn(values[i] * rule.inverse);
        codes |= (uint64_t)(uint8_t)code << 8 * i;
        sum += code;
    }
    sum += __shfl_xor_sync(WHOLE_WARP, sum, 1);

    if (column >= width)
        return;
    *(uint64_t *)(row + column) = codes;
    if (column % GROUP_WEIGHTS == 0)
        ((int16_t *)(row + input_sums_offset(width)))[column / GROUP_WEIGHTS] = (int16_t)sum;
    if (BLOCK_VALUES == 256) {
        unsigned group = column % BLOCK_VALUES / GROUP_WEIGHTS, is_high = column / THREAD_VALUES % 2;
        int8_t *split = (int8_t *)row + input_split_sums_offset(width) + column / BLOCK_VALUES * 32;
        split[16 * is_high + group] = (int8_t)(is_high ? sum >> LOW_SUM_BITS : sum & ((1 << LOW_SUM_BITS) - 1));
    }
    if (column % BLOCK_VALUES == 0)
        ((float *)(row + input_scales_offset(width)))[column / BLOCK_VALUES] = rule.scale;
}

static __global__ void quantize_rows(const batch<input> batch)
{
    uint32_t block;
    const input &input = own_job(batch, &block);
    uint32_t warp = block * WARPS + threadIdx.x / WARP_LANES, row_warps = (input.width - 1) / WARP_VALUES + 1;
    uint32_t row = warp / row_warps, column = warp % row_warps * WARP_VALUES + threadIdx.x % WARP_LANES * THREAD_VALUES;
    if (row >= input.row_count)
        return;

    const float *floats = (const float *)input_row(input, FORM_F32, row);
    float values[THREAD_VALUES];
    for (unsigned i = 0; i < THREAD_VALUES; i++)
        values[i] = column < input.width ? floats[column + i] : 0.0f;
    if (input.rows[FORM_Q32])
        write_form<32>(input_row(input, FORM_Q32, row), input.width, column, values);
    if (input.rows[FORM_Q256])
        write_form<256>(input_row(input, FORM_Q256, row), input.width, column, values);
}

static uint32_t blocks_for(const input &input)
{
    bool wanted = input.rows[FORM_Q32] || input.rows[FORM_Q256];
    return wanted ? divide_up(input.row_count * divide_up(input.width, WARP_VALUES), WARPS) : 0;
}

void cuda_quantize(backend *backend, const input *inputs, size_t count)
{
    launch_batches(backend, quantize_rows, WARPS * WARP_LANES, inputs, count, blocks_for);
}

void cuda_load_quantize(card *card)
{
    load_kernels(card, quantize_rows);
}
