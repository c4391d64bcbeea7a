/* Finds stored numbers that are not finite, in a tensor of any type, without unpacking it. */
#pragma once

#include "engine/format/checkpoint.h"

enum { BLOCK_LIMIT_BYTES = 256 };

/* Some bits of a block, in two of its bytes, that are all set only if a number there is not finite. */
struct exponent {
    uint8_t offsets[2], masks[2];
};

struct finite_test {
    uint32_t block_bytes; /* 0 if all that the tensor can hold is finite, or its type is unknown */
    struct exponent exponents[2];
    size_t exponent_count;
    enum weight_type infinite_type; /* of a tensor that may hold infinities, or TYPE_COUNT */
};

struct finite_test finite_test_of(const struct tensor *tensor);

/* The first of `count` blocks that fails, or `count`. */
size_t finite_test_run(const struct finite_test *test, const uint8_t *blocks, size_t count);
