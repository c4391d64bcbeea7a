/* Products, one weight at a time. This file defines their bits. */
#include "kernels/cpu/kernels.h"
#include "kernels/unpack.h"

/* A quantized row here is its codes, then a scale for each block. */
static void quantize(enum input_form form, const float *values, uint32_t width, void *row)
{
    uint32_t block_weights = form == FORM_Q32 ? 32 : 256;
    int8_t *codes = row;
    float *scales = (float *)(void *)(codes + width);
    for (uint32_t first = 0; first < width; first += block_weights) {
        uint32_t peak_bits = 0;
        for (uint32_t i = first; i < first + block_weights; i++)
            peak_bits = MAX(peak_bits, float_bits(values[i]) & FLOAT_MAGNITUDE_BITS);
        struct input_scale rule = input_scale(peak_bits);
        *scales++ = rule.scale;
        for (uint32_t i = first; i < first + block_weights; i++)
            codes[i] = (int8_t)(isnan(rule.scale) ? 0 : rintf(values[i] * rule.inverse));
    }
}

static float dot_floats(const struct matrix *weights, uint32_t row, const float *input)
{
    float lanes[SUM_LANES] = {0}, values[SUM_LANES];
    for (uint32_t first = 0; first < weights->width; first += SUM_LANES) {
        uint32_t count = MIN(SUM_LANES, weights->width - first);
        matrix_widen(weights, row, first, count, values);
        for (uint32_t i = 0; i < count; i++)
            lanes[i] = fmaf(values[i], input[first + i], lanes[i]);
    }
    return join_lanes(lanes);
}

/* Adds block `b` of the weights to one token's total. */
static float add_block(const struct matrix *weights, const struct unpacked_block *block, uint32_t b,
                       const int8_t *input, float total)
{
    uint32_t block_weights = type_infos[weights->type].block_weights;
    const int8_t *codes = input + (size_t)b * block_weights;
    int32_t sum = 0, min_sum = 0;
    for (const struct group *group = block->groups; group < block->groups + block_weights / GROUP_WEIGHTS; group++)
        for (unsigned i = 0; i < GROUP_WEIGHTS; i++, codes++) {
            sum += group->scale * group->codes[i] * *codes;
            min_sum += group->min * *codes;
        }
    const float *input_scales = (const float *)(const void *)(input + weights->width);
    return chain_block(total, block->d, sum, block->dmin, min_sum, input_scales[b]);
}

static void multiply(const struct matrix *weights, const void *const *inputs, uint32_t token_count, float *output,
                     size_t output_stride, void *scratch)
{
    (void)scratch;
    const struct type_info *info = &type_infos[weights->type];
    for (uint32_t r = 0; r < weights->row_count; r++) {
        for (uint32_t t = 0; t < token_count; t++)
            output[t * output_stride + r] = info->form == FORM_F32 ? dot_floats(weights, r, inputs[t]) : 0;
        for (uint32_t b = 0; info->form != FORM_F32 && b < weights->width / info->block_weights; b++) {
            struct unpacked_block block;
            unpack_block(weights, r, b, &block);
            for (uint32_t t = 0; t < token_count; t++)
                output[t * output_stride + r] = add_block(weights, &block, b, inputs[t], output[t * output_stride + r]);
        }
    }
}

const struct product_kernels ref_products = {quantize, multiply};
