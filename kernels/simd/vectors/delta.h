/* The delta rule. Each lane owns a column of S, so it adds in the reference's order. Include a vector layer first.
 *
 * A strip is copied to the first-level cache, and every row then goes over it once: it updates each entry, and adds
 * that to its own output and to what the next row recalls. The last row writes the strip out. */
#pragma once

#include "kernels/simd/vectors/rows.h"

enum { STRIP_VECTORS = DELTA_HEAD_UNIT / LANES, ROWS_AHEAD = 4 };

/* channel_retention() */
static void fade_keys(const struct recurrence *recurrence, uint32_t key_head)
{
    struct delta_heads heads = recurrence->heads;
    size_t size = heads.size;
    const float *keys = delta_convolved(recurrence, heads.key_count + key_head);
    const float *decays = recurrence->decays + key_head * size, *biases = recurrence->decay_biases + key_head * size;
    float *retentions = delta_retentions(recurrence, key_head), *faded = delta_faded_keys(recurrence, key_head);
    for (size_t at = 0; at < recurrence->row_count * size; at += size, decays += delta_decay_count(heads))
        for (size_t d = 0; d < size; d += LANES) {
            floats steps = -recurrence->rates[key_head] * (load(decays + d) + load(biases + d));
            floats kept = exponentials(times_sigmoids(splat(heads.decay_floor), steps));
            save(retentions + at + d, kept);
            save(faded + at + d, load(keys + at + d) * kept);
        }
}

static void convolve(const struct recurrence *recurrence, uint32_t head)
{
    struct delta_heads heads = recurrence->heads;
    size_t size = heads.size, channels = delta_channels(heads);
    const float *taps = recurrence->taps + head * size;
    float *output = delta_convolved(recurrence, head);
    for (size_t row = 0; row < recurrence->row_count; row++, output += size) {
        const float *inputs[DELTA_TAPS];
        UNROLLED
        for (size_t tap = 0; tap < DELTA_TAPS; tap++)
            inputs[tap] = delta_inputs(recurrence, head, row + tap);
        if (row + ROWS_AHEAD < recurrence->row_count)
            fetch_lines(inputs[DELTA_TAPS - 1] + ROWS_AHEAD * channels, size * sizeof(float));
        for (size_t d = 0; d < size; d += LANES) {
            floats sum = splat(0);
            UNROLLED
            for (size_t tap = 0; tap < DELTA_TAPS; tap++)
                sum = fused(load(taps + tap * channels + d), load(inputs[tap] + d), sum);
            save(output + d, times_sigmoids(sum, sum));
        }
        if (head < 2 * heads.key_count)
            scale_values(output, l2_factor(square_sum(output, size), head < heads.key_count, size), size);
    }
    if (heads.decay_floor != 0 && head / heads.key_count == 1)
        fade_keys(recurrence, head - heads.key_count);
}

/* For LANES rows of one value head. Where channels decay by themselves, the retentions mean nothing. */
struct delta_gates {
    float retentions[LANES], strengths[LANES];
};

static void open_gates(const struct recurrence *recurrence, size_t head, size_t first_row, struct delta_gates *gates)
{
    float decays[LANES] = {0}, strengths[LANES] = {0};
    for (size_t i = 0; i < MIN(LANES, recurrence->row_count - first_row); i++) {
        decays[i] = recurrence->decays[(first_row + i) * recurrence->heads.value_count + head];
        strengths[i] = recurrence->strengths[(first_row + i) * recurrence->heads.value_count + head];
    }
    floats steps = softpluses(load(decays) + recurrence->decay_biases[head]);
    save(gates->retentions, exponentials(recurrence->rates[head] * steps));
    save(gates->strengths, times_sigmoids(splat(1), load(strengths)));
}

/* A strip on its way through the rows. */
struct passage {
    struct strip strip;
    size_t size, output_stride;
    float *entries;                  /* [size][DELTA_HEAD_UNIT] */
    const uint8_t *ahead;            /* as many bytes as those, to be fetched while the strip comes in and goes out */
    float recalled[DELTA_HEAD_UNIT]; /* by the next row */
};

static void take_strip(struct passage *passage)
{
    static const float blank[DELTA_HEAD_UNIT];
    const float *from = passage->strip.from ? passage->strip.from : blank, *key = passage->strip.recalling_keys;
    size_t size = passage->size, stride = passage->strip.from ? size : 0;
    const uint8_t *ahead = passage->ahead;
    float *entries = passage->entries;
    floats recalled[STRIP_VECTORS] = {0};
    for (size_t i = 0; i < size; i++, from += stride, entries += DELTA_HEAD_UNIT, ahead += LINE_BYTES) {
        floats k = splat(key[i]);
        fetch_line(ahead);
        UNROLLED
        for (int v = 0; v < STRIP_VECTORS; v++) {
            floats entry = load(from + v * LANES);
            save(entries + v * LANES, entry);
            recalled[v] = fused(k, entry, recalled[v]);
        }
    }
    passage->ahead = ahead;
    UNROLLED
    for (int v = 0; v < STRIP_VECTORS; v++)
        save(passage->recalled + v * LANES, recalled[v]);
}

/* delta_change() and delta_updated() */
SPECIALISED void pass_row(bool by_channel, bool is_last, struct passage *passage, size_t row, float retention,
                          float strength)
{
    size_t size = passage->size;
    const float *key = passage->strip.keys + row * size, *query = passage->strip.queries + row * size;
    const float *value = passage->strip.values + row * size;
    const float *next_key = by_channel ? passage->strip.recalling_keys + (row + 1) * size : key + size;
    const float *retentions = by_channel ? passage->strip.retentions + row * size : NULL;
    const uint8_t *ahead = passage->ahead;
    float *entries = passage->entries, *to = passage->strip.to;
    floats changes[STRIP_VECTORS], outputs[STRIP_VECTORS] = {0}, recalled[STRIP_VECTORS] = {0};
    UNROLLED
    for (int v = 0; v < STRIP_VECTORS; v++)
        changes[v] = fused(splat(-retention), load(passage->recalled + v * LANES), load(value + v * LANES)) * strength;

    for (size_t i = 0; i < size; i++, entries += DELTA_HEAD_UNIT) {
        floats updated[STRIP_VECTORS], k = splat(key[i]);
        UNROLLED
        for (int v = 0; v < STRIP_VECTORS; v++) {
            updated[v] = fused(k, changes[v], load(entries + v * LANES) * (by_channel ? retentions[i] : retention));
            outputs[v] = fused(splat(query[i]), updated[v], outputs[v]);
            if (!is_last)
                recalled[v] = fused(splat(next_key[i]), updated[v], recalled[v]);
        }
        UNROLLED
        for (int v = 0; v < STRIP_VECTORS; v++)
            save((is_last ? to + i * size : entries) + v * LANES, updated[v]);
        if (is_last)
            fetch_line(ahead + i * LINE_BYTES);
    }
    UNROLLED
    for (int v = 0; v < STRIP_VECTORS; v++) {
        save(passage->strip.output + row * passage->output_stride + v * LANES, outputs[v]);
        save(passage->recalled + v * LANES, recalled[v]);
    }
}

SPECIALISED void recur_strip(bool by_channel, const struct recurrence *recurrence, struct passage *passage)
{
    struct delta_gates gates;
    take_strip(passage);
    for (size_t row = 0; row < recurrence->row_count; row++) {
        size_t lane = row % LANES;
        if (lane == 0)
            open_gates(recurrence, passage->strip.value_head, row, &gates);
        if (row + ROWS_AHEAD < recurrence->row_count) {
            fetch_lines(passage->strip.values + (row + ROWS_AHEAD) * passage->size, sizeof passage->recalled);
            fetch_lines(passage->strip.output + (row + ROWS_AHEAD) * passage->output_stride, sizeof passage->recalled);
        }
        float retention = by_channel ? 1 : gates.retentions[lane];
        if (row + 1 < recurrence->row_count)
            pass_row(by_channel, false, passage, row, retention, gates.strengths[lane]);
        else
            pass_row(by_channel, true, passage, row, retention, gates.strengths[lane]);
    }
}

/* Strips go down the columns, so S is fetched beforehand in address order: the first head's worth at once, and each
 * further one during the strips before it. */
static void recur(const struct recurrence *recurrence, uint32_t first, uint32_t end, void *scratch)
{
    size_t size = recurrence->heads.size, head_strips = size / DELTA_HEAD_UNIT;
    size_t strip_bytes = size * DELTA_HEAD_UNIT * sizeof(float);
    const uint8_t *state = recurrence->from;
    if (state && first + head_strips <= end)
        fetch_lines(state + first * strip_bytes, head_strips * strip_bytes);
    for (size_t number = first; number < end; number++) {
        struct passage passage = {
            .strip = strip_numbered(recurrence, number),
            .size = size,
            .output_stride = recurrence->heads.value_count * size,
            .entries = scratch,
            .ahead = state && number + head_strips < end ? state + (number + head_strips) * strip_bytes : scratch,
        };
        if (passage.strip.retentions)
            recur_strip(true, recurrence, &passage);
        else
            recur_strip(false, recurrence, &passage);
    }
}
