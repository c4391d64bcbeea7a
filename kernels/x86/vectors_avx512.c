#include "kernels/x86/vectors/avx512.h"

#include "kernels/simd/vectors/vectors.h"

const struct vector_kernels avx512_vectors = VECTOR_KERNELS;
