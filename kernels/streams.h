/* The rule of weigh_streams(). A row has a few dozen numbers, so one thread of the CPU takes it. */
#pragma once

#include "kernels/formulas.h"
#include "kernels/ops.h"

/* Replaces the weights by their softmax, plus `epsilon`. */
FORMULA void soften_shares(struct share *shares, size_t stride, uint32_t count, float epsilon)
{
    float peak = -INFINITY, total = 0;
    for (size_t i = 0; i < count * stride; i += stride)
        peak = shares[i].weight > peak ? shares[i].weight : peak;
    for (size_t i = 0; i < count * stride; i += stride) {
        shares[i].weight = exponential(shares[i].weight - peak);
        total += shares[i].weight;
    }
    for (size_t i = 0; i < count * stride; i += stride)
        shares[i].weight = shares[i].weight / total + epsilon;
}

/* Divides each line of a square by its sum. */
FORMULA void level_lines(struct share *square, size_t line_stride, size_t stride, uint32_t side, float epsilon)
{
    for (struct share *line = square; line < square + side * line_stride; line += line_stride) {
        float total = 0;
        for (size_t i = 0; i < side * stride; i += stride)
            total += line[i].weight;
        for (size_t i = 0; i < side * stride; i += stride)
            line[i].weight /= total + epsilon;
    }
}

/* Sinkhorn's iteration, after which each old stream gives, and each new one takes, about 1 in all. */
FORMULA void weigh_outward(const struct stream_weighing *work, uint32_t row, const float *logits)
{
    uint32_t count = work->stream_count, stride = count + 1;
    struct share *shares = work->outward + (size_t)row * count * stride;
    for (uint32_t to = 0; to < count; to++) {
        for (uint32_t from = 0; from < count; from++) {
            uint32_t at = (2 + from) * count + to;
            shares[to * stride + from].part = row * count + from;
            shares[to * stride + from].weight = fmaf(logits[at], work->scales[2], work->biases[at]);
        }
        shares[to * stride + count].part = work->row_count * count + row;
        shares[to * stride + count].weight =
            times_sigmoid(2, fmaf(logits[count + to], work->scales[1], work->biases[count + to]));
    }
    for (uint32_t from = 0; from < count; from++)
        soften_shares(shares + from, stride, count, work->epsilon);
    for (uint32_t round = 0; round < work->round_count; round++) {
        if (round > 0)
            level_lines(shares, 1, stride, count, work->epsilon);
        level_lines(shares, stride, 1, count, work->epsilon);
    }
}

FORMULA void weigh_row_of_streams(const struct stream_weighing *work, uint32_t row)
{
    uint32_t count = work->stream_count;
    const float *logits = work->logits + (size_t)row * count * (work->outward ? count + 2 : 1);
    struct share *shares = work->inward + (size_t)row * work->live_count;
    for (uint32_t i = 0; i < work->live_count; i++) {
        shares[i].part = row * count + i;
        shares[i].weight = work->biases
                               ? times_sigmoid(1, fmaf(logits[i], work->scales[0], work->biases[i])) + work->epsilon
                               : logits[i];
    }
    if (!work->biases)
        soften_shares(shares, 1, work->live_count, 0);
    else if (work->outward)
        weigh_outward(work, row, logits);
}
