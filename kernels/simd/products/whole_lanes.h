/* The partial sums of a set that adds a quad's products to a whole lane. It supplies add_quads() and add_pairs(). */
#pragma once

#include "kernels/simd/products/base.h"

INLINE unsigned partial_quads(struct format format)
{
    (void)format;
    return UINT32_MAX;
}

INLINE ints add_partial(struct format format, ints sum, ints partial)
{
    (void)format;
    return sum + partial;
}

/* Then a group's sum is a short, and one instruction of x86 can scale it and add it. */
INLINE bool has_short_sums(struct format format)
{
    return SIGNED_BYTE_BIAS != 0 && format.code_limit * 127 * format.group_weights <= INT16_MAX;
}

INLINE ints add_scaled_partial(struct format format, ints sum, ints partial, ints scale)
{
    return has_short_sums(format) ? add_pairs(sum, (shorts)partial, (shorts)scale) : sum + partial * scale;
}

INLINE ints scale_from(struct format format, shorts pairs, unsigned which)
{
    if (has_short_sums(format))
        return (ints)(which ? (words)pairs >> 16 : (words)pairs & 0xffff);
    return (ints)((words)pairs << (which ? 0 : 16)) >> 16;
}

INLINE ints cancel_bias(struct format format, shorts sums)
{
    return add_pairs((ints){0}, sums, (shorts){0} - (int16_t)format.bias);
}
