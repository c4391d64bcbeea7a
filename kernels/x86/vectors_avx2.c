#include "kernels/x86/vectors/avx2.h"

#include "kernels/simd/vectors/attention.h"
#include "kernels/simd/vectors/rows.h"

const struct vector_kernels avx2_vectors = {norm, activate, add, rotate, store, attend, attend_apart, join};
