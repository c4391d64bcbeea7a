/* The AVX-512 vector kernels, built with SIMDe so that any processor can run them. */
#pragma once

#include "kernels/cpu/kernels.h"

extern const struct vector_kernels emulated_avx512_vectors;
