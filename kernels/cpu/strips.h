/* The delta rule as the kernels take it. Heads are numbered through queries, keys and values, as their channels lie. A
 * strip is DELTA_HEAD_UNIT columns of one value head's S; strips are numbered through all value heads. */
#pragma once

#include "kernels/ops.h"

/* A head's inputs at one step, where the rows follow the DELTA_TAPS - 1 steps that the state remembers. */
static inline const float *delta_inputs(const struct recurrence *recurrence, uint32_t head, size_t step)
{
    static const float silence[DELTA_HEAD_LIMIT];
    size_t channels = delta_channels(recurrence->heads), first = (size_t)head * recurrence->heads.size;
    if (step >= DELTA_TAPS - 1)
        return recurrence->inputs + (step - (DELTA_TAPS - 1)) * channels + first;
    if (!recurrence->from)
        return silence;
    return (const float *)recurrence->from + delta_matrix_floats(recurrence->heads) + step * channels + first;
}

/* Where a head's convolved rows lie, one after the other. */
static inline float *delta_convolved(const struct recurrence *recurrence, uint32_t head)
{
    return recurrence->scratch + (size_t)head * recurrence->row_count * recurrence->heads.size;
}

/* The same for what goes with a key head whose channels decay by themselves. */
static inline float *delta_retentions(const struct recurrence *recurrence, uint32_t key_head)
{
    return delta_convolved(recurrence, 3 * recurrence->heads.key_count + key_head);
}

static inline float *delta_faded_keys(const struct recurrence *recurrence, uint32_t key_head)
{
    return delta_convolved(recurrence, 4 * recurrence->heads.key_count + key_head);
}

/* Values and all that follows them point to the strip's first column. */
struct strip {
    uint32_t value_head;
    const float *queries, *keys; /* [row][head size], as are the next three */
    const float *retentions;     /* NULL where a head has but one */
    const float *recalling_keys, *values;
    const float *from; /* NULL at the start of a sequence */
    float *to, *output;
};

static inline struct strip strip_numbered(const struct recurrence *recurrence, uint32_t number)
{
    struct delta_heads heads = recurrence->heads;
    size_t first = (size_t)number * DELTA_HEAD_UNIT, head = first / heads.size, column = first % heads.size;
    uint32_t key_head = heads.keys_cycle ? head % heads.key_count : head / (heads.value_count / heads.key_count);
    size_t at = head * heads.size * heads.size + column;
    return (struct strip){
        .value_head = head,
        .queries = delta_convolved(recurrence, key_head),
        .keys = delta_convolved(recurrence, heads.key_count + key_head),
        .retentions = heads.decay_floor != 0 ? delta_retentions(recurrence, key_head) : NULL,
        .recalling_keys = heads.decay_floor != 0 ? delta_faded_keys(recurrence, key_head)
                                                 : delta_convolved(recurrence, heads.key_count + key_head),
        .values = delta_convolved(recurrence, 2 * heads.key_count + head) + column,
        .from = recurrence->from ? (const float *)recurrence->from + at : NULL,
        .to = (float *)recurrence->to + at,
        .output = recurrence->output + first,
    };
}
