/* The tables that the IQ types index. An entry holds levels (layouts.h) for four weights, at four bits each, or for
 * eight, at two: those of even weights in its low byte and of odd ones in its high byte, the first lowest.
 * IQ1_M shares the table of IQ1_S. */
#pragma once

#include <stdint.h>

enum {
    IQ3_S_ENTRIES = 512,
    IQ3_XXS_ENTRIES = 256,
    IQ2_S_ENTRIES = 1024,
    IQ2_XS_ENTRIES = 512,
    IQ2_XXS_ENTRIES = 256,
    IQ1_S_ENTRIES = 2048,
};

extern const uint16_t IQ3_S_codebook[IQ3_S_ENTRIES], IQ3_XXS_codebook[IQ3_XXS_ENTRIES], IQ2_S_codebook[IQ2_S_ENTRIES],
    IQ2_XS_codebook[IQ2_XS_ENTRIES], IQ2_XXS_codebook[IQ2_XXS_ENTRIES], IQ1_S_codebook[IQ1_S_ENTRIES];

/* The tables for eight weights again, with weight w in the low nibble of byte w and weight w + 4 in the high one. */
extern const uint32_t IQ2_S_codebook_octets[IQ2_S_ENTRIES], IQ2_XS_codebook_octets[IQ2_XS_ENTRIES],
    IQ2_XXS_codebook_octets[IQ2_XXS_ENTRIES], IQ1_S_codebook_octets[IQ1_S_ENTRIES];
