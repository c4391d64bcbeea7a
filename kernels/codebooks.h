/* The tables that the IQ types index. An entry holds levels (layouts.h) for four weights, at four bits each, or for
 * eight, at two: those of even weights in its low byte and of odd ones in its high byte, the first lowest.
 * A spare entry ends each table, so that any can be read as a word. IQ1_M shares the table of IQ1_S. */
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

extern const uint16_t IQ3_S_codebook[IQ3_S_ENTRIES + 1], IQ3_XXS_codebook[IQ3_XXS_ENTRIES + 1],
    IQ2_S_codebook[IQ2_S_ENTRIES + 1], IQ2_XS_codebook[IQ2_XS_ENTRIES + 1], IQ2_XXS_codebook[IQ2_XXS_ENTRIES + 1],
    IQ1_S_codebook[IQ1_S_ENTRIES + 1];
