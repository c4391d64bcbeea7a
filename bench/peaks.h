/* What the machine can do at best, for the kernels to be held against. */
#pragma once

#include "kernels/cpu/isa.h"

/* Operations a second on one core, a multiplication and an addition counting as two; 0 for plain C. */
struct peak {
    double int8_per_s, f32_per_s;
};

/* The processor must run that set. */
struct peak measure_peak(const struct isa *isa);

/* Bytes a second, touching every line of memory that no cache holds. */
double measure_reads(const uint8_t *memory, size_t bytes, unsigned thread_count);
