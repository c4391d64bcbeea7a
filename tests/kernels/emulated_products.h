/* The AVX-512 products, built with SIMDe so that any processor can run them. */
#pragma once

#include "kernels/cpu/kernels.h"

extern const struct product_kernels emulated_avx512_products;
