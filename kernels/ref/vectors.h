/* What the files that make up `ref_vectors` share. */
#pragma once

#include "kernels/cpu/kernels.h"

float ref_square_sum(const float *values, uint32_t count);

/* Entries of `struct vector_kernels`. */
void ref_store(enum kv_type type, void *head, uint32_t slot, const float *key, const float *value, uint32_t head_size);
void ref_store_entry(enum kv_type type, struct entry entry, const float *vector, uint32_t size);
void ref_attend(const struct query_group *group, void *scratch);
void ref_attend_apart(const struct query_group *group, uint32_t first, uint32_t end, void *scratch);
void ref_join(enum kv_type type, struct partial *joined, struct partial *partials, uint32_t count, uint32_t value_size,
              float *output);
void ref_convolve(const struct recurrence *recurrence, uint32_t head);
void ref_recur(const struct recurrence *recurrence, uint32_t first, uint32_t end, void *scratch);
