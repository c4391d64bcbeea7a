#include "tests/support/weights.h"

#include "io/base.h"
#include "kernels/layouts.h"

static uint64_t random_bits(uint64_t seed, size_t index)
{
    return scramble(scramble(seed) + index);
}

static float random_float(uint64_t seed, size_t index)
{
    return (float)(random_bits(seed, index) >> 40) * 0x1p-23f - 1.0f;
}

void random_floats(uint64_t seed, float *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        values[i] = random_float(seed, i);
}

static void put_half(uint8_t *at, float value)
{
    uint16_t half = float_to_half(value);
    memcpy(at, &half, sizeof half);
}

/* Overwrites all that a block keeps as floating point. `value` and `other` lie within ±1. */
static void put_floats(enum weight_type type, uint8_t *block, float value, float other)
{
    switch (type) {
    case TYPE_F32:
        memcpy(block, &value, sizeof value);
        break;
    case TYPE_F16:
        put_half(block, value);
        break;
    case TYPE_BF16:
        memcpy(block, &(uint16_t){float_bits(value) >> 16}, sizeof(uint16_t));
        break;
    case TYPE_Q8_0:
        put_half(block + Q8_0_D, value / 128);
        break;
    case TYPE_Q4_0:
    case TYPE_Q5_0:
        put_half(block + Q4_0_D, value / 16);
        break;
    case TYPE_Q4_K:
    case TYPE_Q5_K:
        put_half(block + Q4_K_D, value / (64 * 32));
        put_half(block + Q4_K_DMIN, other / (64 * 4));
        break;
    case TYPE_Q6_K:
        put_half(block + Q6_K_D, value / (128 * 32));
        break;
    case TYPE_COUNT:
        break;
    }
}

void random_weights(uint64_t seed, enum weight_type type, void *weights, size_t weight_count)
{
    uint8_t *bytes = weights;
    size_t size = type_bytes(type, weight_count);
    for (size_t at = 0; at < size; at += sizeof(uint64_t))
        memcpy(bytes + at, &(uint64_t){random_bits(~seed, at)}, MIN(size - at, sizeof(uint64_t)));
    for (size_t at = 0; at < size; at += type_infos[type].block_bytes)
        put_floats(type, bytes + at, random_float(seed, at), random_float(seed, at + 1));
}
