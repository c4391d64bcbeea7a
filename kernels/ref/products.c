/* Products, one weight at a time. This file defines their bits. */
#include "kernels/cpu/kernels.h"
#include "kernels/layouts.h"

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

static float dot_floats(enum weight_type type, const uint8_t *row, const float *input, uint32_t width)
{
    float lanes[SUM_LANES] = {0};
    for (uint32_t i = 0; i < width; i++)
        lanes[i % SUM_LANES] = fmaf(float_weight(type, row, i), input[i], lanes[i % SUM_LANES]);
    return join_lanes(lanes);
}

static float dot_blocks(enum weight_type type, const uint8_t *block, const int8_t *codes, uint32_t width)
{
    const struct type_info *info = &type_infos[type];
    const float *input_scales = (const float *)(const void *)(codes + width);
    float total = 0;
    for (uint32_t b = 0; b < width / info->block_weights; b++, block += info->block_bytes) {
        int32_t sum = 0, min_sum = 0;
        for (unsigned g = 0; g < info->block_weights / GROUP_WEIGHTS; g++) {
            struct group group = block_group(type, block, g);
            for (unsigned i = 0; i < GROUP_WEIGHTS; i++, codes++) {
                sum += group.scale * group.codes[i] * *codes;
                min_sum += group.min * *codes;
            }
        }
        struct block_scales scales = block_scales(type, block);
        total = chain_block(total, scales.d, sum, scales.dmin, min_sum, input_scales[b]);
    }
    return total;
}

static void multiply(const struct matrix *weights, const void *const *inputs, uint32_t token_count, float *output,
                     size_t output_stride, void *scratch)
{
    (void)scratch;
    for (uint32_t r = 0; r < weights->row_count; r++) {
        const uint8_t *row = (const uint8_t *)weights->data + r * weights->row_bytes;
        for (uint32_t t = 0; t < token_count; t++)
            output[t * output_stride + r] = type_infos[weights->type].form == FORM_F32
                                                ? dot_floats(weights->type, row, inputs[t], weights->width)
                                                : dot_blocks(weights->type, row, inputs[t], weights->width);
    }
}

const struct product_kernels ref_products = {quantize, multiply};
