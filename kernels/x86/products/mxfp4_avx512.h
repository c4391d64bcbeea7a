/* What streamed_mxfp4.h asks of AVX-512. Four blocks share a vector. It pays only with VBMI's permutations of bytes,
 * which all processors with VNNI have but Cascade Lake and Cooper Lake. */
#pragma once

#ifdef EMULATED_INTRINSICS
#define MXFP4_TARGET
#define MXFP4_CAN_STREAM true
#else
#define MXFP4_TARGET __attribute__((target("avx512vbmi")))
#define MXFP4_CAN_STREAM __builtin_cpu_supports("avx512vbmi")
#endif

#include "kernels/x86/products/streamed_mxfp4.h"

enum { VECTOR_BYTES = 64, LAST_VECTOR = LANES * MXFP4_BYTES - VECTOR_BYTES };

/* Of blocks 4 k to 4 k + 3, which start within the k-th of the vectors and end within the next. */
MXFP4_TARGET INLINE __m512i mxfp4_products(const __m512i *vectors, size_t k, const struct mxfp4_stream *stream,
                                           size_t b)
{
    const uchars within = {EACH_PIECE(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16)};
    const words blocks = {0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3};
    uchars places = within + (uchars)(blocks * MXFP4_BYTES * EACH_BYTE) + (uint8_t)(4 * k);
    if (k == 3) /* the last vector overlaps the one before it */
        places += (uchars)(places >= VECTOR_BYTES) & (4 * VECTOR_BYTES - LAST_VECTOR);
    words codes = (words)_mm512_permutex2var_epi8(vectors[k], (__m512i)places, vectors[k + 1]);

    /* With the levels in every piece, the bits above a nibble do no harm. */
    __m512i levels = (__m512i)((uchars)LEVELS(E2M1_LEVELS) + (uint8_t)MXFP4_format.bias);
    ints sums = {0};
    UNROLL
    for (unsigned half = 0; half < 2; half++)
        sums = add_quads(MXFP4_format, sums, (words)_mm512_permutexvar_epi8((__m512i)(codes >> 4 * half), levels),
                         (ints)_mm512_loadu_si512(stream->halves[half][b + 4 * k]));
    return (__m512i)sums;
}

MXFP4_TARGET INLINE floats mxfp4_terms(const uint8_t *data, const struct mxfp4_stream *stream, size_t b)
{
    /* Block 4 k + j is piece j of the k-th vector. */
    const words ks = {0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3}, js = {EACH_PIECE(0, 1, 2, 3)};
    const shorts ones = (shorts)spread_int(EACH_SHORT);
    __m512i vectors[5];
    UNROLL
    for (size_t k = 0; k < 5; k++)
        vectors[k] = _mm512_loadu_si512(data + MIN(k * VECTOR_BYTES, LAST_VECTOR));
    ints halves[2];
    UNROLL
    for (size_t k = 0; k < 4; k += 2) {
        __m512i quads =
            _mm512_packs_epi32(mxfp4_products(vectors, k, stream, b), mxfp4_products(vectors, k + 1, stream, b));
        halves[k / 2] = add_pairs((ints){0}, (shorts)quads, ones);
    }
    /* Each block is down to two neighbouring sums, which are added and put in order. */
    __m512i evens = (__m512i)(ks / 2 * LANES + js * PIECE_WORDS + ks % 2 * 2);
    ints sums = (ints)_mm512_permutex2var_epi32((__m512i)halves[0], evens, (__m512i)halves[1]) +
                (ints)_mm512_permutex2var_epi32((__m512i)halves[0], (__m512i)((ints)evens + 1), (__m512i)halves[1]);
    sums = add_pairs(sums, (shorts)_mm512_loadu_si512(stream->cancellers[b]), ones);

    /* Block i's exponent is byte i of its piece, and so in word k of it. */
    __m512i exponents = vectors[0];
    UNROLL
    for (unsigned k = 1; k < 4; k++)
        exponents = _mm512_mask_blend_epi32((uint16_t)(0x1111 << k), exponents, vectors[k]);
    words places = js * PIECE_BYTES + ks * 4 + js;
    return halves_of_e8m0((words)_mm512_permutexvar_epi8((__m512i)places, exponents)) *
           __builtin_convertvector(sums, floats);
}
