#include "kernels/x86/vectors/avx2.h"

#include "kernels/simd/vectors/vectors.h"

const struct vector_kernels avx2_vectors = VECTOR_KERNELS;
