/* What each role's tensor is called in each format, and the dimensions that it has there. */
#pragma once

#include "engine/models/family.h"

struct dimensions {
    uint32_t rank;
    uint64_t sizes[3]; /* outermost first */
};

static inline uint32_t dimensions_width(struct dimensions dimensions)
{
    return dimensions.rank ? (uint32_t)dimensions.sizes[dimensions.rank - 1] : 0;
}

static inline uint64_t dimensions_row_count(struct dimensions dimensions)
{
    uint64_t row_count = 1;
    for (uint32_t i = 0; i + 1 < dimensions.rank; i++)
        row_count *= dimensions.sizes[i];
    return row_count;
}

/* Of one matrix, or one vector, in that role. The rank is 0 if such a model has none. */
struct dimensions role_dimensions(const struct shape *shape, enum role role);

/* Of the tensor that holds a role's matrix or matrices. */
struct dimensions packed_dimensions(const struct shape *shape, enum role role, enum packing packing);

/* A role's names in order of preference, counted by `index` from 0; NULL after the last. */
const struct tensor_name *role_name(const struct family *family, enum format format, enum role role, size_t index);

struct spelled_name {
    char text[128];
};

struct spelled_name spell_name(const struct tensor_name *name, enum format format, uint32_t layer, uint32_t expert);
