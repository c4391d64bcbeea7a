#include "tools/verify/finite.h"

#include <math.h>
#include <string.h>

#include "engine/format/paths.h"
#include "kernels/unpack.h"

/* The bits in which a block with these scales differs from one with zeros: so the layouts stay described once. */
static void add_exponent(struct finite_test *test, enum weight_type type, float d, float dmin)
{
    uint8_t zero[BLOCK_LIMIT_BYTES] = {0}, block[BLOCK_LIMIT_BYTES] = {0};
    type_set_scales(type, zero, 0, 0);
    type_set_scales(type, block, d, dmin);
    struct exponent exponent = {0};
    size_t count = 0;
    for (uint32_t i = 0; i < test->block_bytes && count < COUNT_OF(exponent.masks); i++) {
        if (block[i] != zero[i]) {
            exponent.offsets[count] = (uint8_t)i;
            exponent.masks[count++] = block[i] ^ zero[i];
        }
    }
    if (count > 0)
        test->exponents[test->exponent_count++] = exponent;
}

static uint8_t exponent_of_byte(const struct tensor *tensor)
{
    const char *type = tensor->type_name, *name = tensor->name;
    bool is_scale = has_suffix(name, "scales") || has_suffix(name, "scale");
    if (strcmp(type, "F8_E8M0") == 0 || (strcmp(type, "U8") == 0 && is_scale))
        return 0xff;
    return strcmp(type, "F8_E4M3") == 0 ? 0x7f : strcmp(type, "F8_E5M2") == 0 ? 0x7c : 0;
}

struct finite_test finite_test_of(const struct tensor *tensor)
{
    struct finite_test test = {.infinite_type = TYPE_COUNT};
    uint8_t mask = exponent_of_byte(tensor);
    if (tensor->type < GGUF_TYPE_COUNT) {
        test.block_bytes = type_infos[tensor->type].block_bytes;
        add_exponent(&test, tensor->type, INFINITY, 0);
        add_exponent(&test, tensor->type, 0, INFINITY);
        /* Limits for clipping, and masks. */
        if (type_is_float(tensor->type) && (tensor->rank < 2 || strstr(tensor->name, "mask")))
            test.infinite_type = tensor->type;
    } else if (mask) {
        test.block_bytes = 1;
        test.exponents[test.exponent_count++].masks[0] = mask;
    }
    return test;
}

static bool fails(const struct finite_test *test, const uint8_t *block)
{
    if (test->infinite_type != TYPE_COUNT)
        return isnan(float_weight(test->infinite_type, block, 0));
    for (const struct exponent *e = test->exponents; e < test->exponents + test->exponent_count; e++)
        if (((~block[e->offsets[0]] & e->masks[0]) | (~block[e->offsets[1]] & e->masks[1])) == 0)
            return true;
    return false;
}

/* How many plain floats at the front are surely finite, a word of them at a time. */
static size_t skip_finite(const struct finite_test *test, const uint8_t *floats, size_t count)
{
    enum { STEP_BYTES = 128 };
    const struct exponent *exponent = test->exponents;
    unsigned lane_bits = 8 * test->block_bytes;
    uint64_t ones = UINT64_MAX / ((UINT64_C(1) << lane_bits) - 1), tops = ones << (lane_bits - 1);
    uint64_t masks = ones * ((uint64_t)exponent->masks[0] << 8 * exponent->offsets[0] |
                             (uint64_t)exponent->masks[1] << 8 * exponent->offsets[1]);
    size_t at = 0;
    for (; at + STEP_BYTES <= count * test->block_bytes; at += STEP_BYTES) {
        uint64_t borrows = 0;
        for (size_t i = 0; i < STEP_BYTES; i += sizeof(uint64_t)) {
            uint64_t word;
            memcpy(&word, floats + at + i, sizeof word);
            uint64_t clear = ~word & masks; /* only a lane with no clear bit borrows */
            borrows |= (clear - ones) & ~clear;
        }
        if (borrows & tops)
            break;
    }
    return at / test->block_bytes;
}

size_t finite_test_run(const struct finite_test *test, const uint8_t *blocks, size_t count)
{
    size_t i = test->block_bytes <= sizeof(float) ? skip_finite(test, blocks, count) : 0;
    while (i < count && !fails(test, blocks + i * test->block_bytes))
        i++;
    return i;
}
