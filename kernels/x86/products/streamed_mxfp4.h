/* One token through MXFP4. Turning rows into lanes costs more here than the products do, as a block has 17 bytes. So
 * blocks are read in address order, and only their terms are turned.
 *
 * A set supplies mxfp4_terms(), the attribute MXFP4_TARGET that it needs, and MXFP4_CAN_STREAM to tell if it runs. */
#pragma once

#include "kernels/x86/products/streamed_q4_k.h"

enum { MXFP4_BYTES = 17, MXFP4_BLOCK_LIMIT = 1024, MXFP4_ROWS = 2 * LANES };

struct mxfp4_stream {
    /* The input's blocks, going round again so that any LANES in a row follow each other. */
    _Alignas(64) int8_t halves[2][MXFP4_BLOCK_LIMIT + LANES][16];
    int16_t cancellers[MXFP4_BLOCK_LIMIT + LANES][2];
    float terms[MXFP4_ROWS * MXFP4_BLOCK_LIMIT + PIECE_WORDS];
};

_Static_assert(sizeof(struct mxfp4_stream) <= KERNEL_SCRATCH_BYTES, "a stream must fit the scratch");

/* The terms of chain_block() for LANES blocks at `data`, the first of which meets input block `b`. */
MXFP4_TARGET INLINE floats mxfp4_terms(const uint8_t *data, const struct mxfp4_stream *stream, size_t b);

/* Chains the terms of MXFP4_ROWS rows, a row to a lane. */
INLINE void chain_terms(const float *terms, const struct input_32 *input, size_t block_count, float *output)
{
    const uint8_t *rows[MXFP4_ROWS];
    for (size_t r = 0; r < MXFP4_ROWS; r++)
        rows[r] = (const uint8_t *)(terms + r * block_count);
    floats first = {0}, second = {0};
    for (size_t b = 0; b < block_count; b += PIECE_WORDS) {
        words firsts[PIECE_WORDS], seconds[PIECE_WORDS];
        transpose_piece(rows, b * sizeof(float), firsts);
        transpose_piece(rows + LANES, b * sizeof(float), seconds);
        UNROLL
        for (size_t i = 0; i < PIECE_WORDS; i++) {
            if (b + i == block_count)
                break;
            first = fused(spread_float(input[b + i].scale), (floats)firsts[i], first);
            second = fused(spread_float(input[b + i].scale), (floats)seconds[i], second);
        }
    }
    memcpy(output, (floats[]){first, second}, MXFP4_ROWS * sizeof(float));
}

/* Returns how many rows it did, as stream_Q4_K() does. */
MXFP4_TARGET static uint32_t stream_MXFP4(const struct matrix *weights, const struct input_32 *input, float *output,
                                          struct mxfp4_stream *stream)
{
    size_t block_count = weights->width / 32;
    if (block_count == 0 || block_count > MXFP4_BLOCK_LIMIT || weights->row_bytes != block_count * MXFP4_BYTES)
        return 0;
    for (size_t i = 0, b = 0; i < block_count + LANES; i++, b = b + 1 == block_count ? 0 : b + 1)
        for (size_t half = 0; half < 2; half++) {
            memcpy(stream->halves[half][i], input[b].codes + 16 * half, 16);
            stream->cancellers[i][half] = (int16_t)(-(int)MXFP4_format.bias * input[b].sums[half]);
        }

    const uint8_t *data = weights->data;
    uint32_t row = 0;
    for (size_t b = 0, stride = LANES % block_count; row + MXFP4_ROWS <= weights->row_count; row += MXFP4_ROWS) {
        for (size_t done = 0; done < MXFP4_ROWS * block_count; done += LANES, data += (size_t)LANES * MXFP4_BYTES) {
            UNROLL
            for (size_t offset = 0; offset < (size_t)LANES * MXFP4_BYTES; offset += LINE_BYTES)
                fetch_line(data + STREAM_AHEAD_BYTES + offset);
            floats terms = mxfp4_terms(data, stream, b);
            memcpy(stream->terms + done, &terms, sizeof terms);
            b = b + stride < block_count ? b + stride : b + stride - block_count;
        }
        chain_terms(stream->terms, input, block_count, output + row);
    }
    return row;
}

static void multiply_or_stream(const struct matrix *weights, const void *const *inputs, uint32_t token_count,
                               float *output, size_t output_stride, void *scratch)
{
    uint32_t done = 0;
    if (token_count == 1 && weights->type == TYPE_Q4_K)
        done = stream_Q4_K(weights, inputs[0], output, scratch);
    else if (token_count == 1 && weights->type == TYPE_MXFP4 && MXFP4_CAN_STREAM)
        done = stream_MXFP4(weights, inputs[0], output, scratch);
    struct matrix rest = matrix_rows(*weights, done, weights->row_count - done);
    multiply(&rest, inputs, token_count, output + done, output_stride, scratch);
}
