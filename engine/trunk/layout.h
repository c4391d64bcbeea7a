/* Which matrices of a trunk each --trunk makes smaller, and where they then lie in the file that holds them. */
#pragma once

#include "engine/models/blueprint.h"

/* Raise this with any change to the file, or to the bytes that a weight is quantized to. */
enum { TRUNK_VERSION = 1 };

/* From the least loss to the most. */
enum grade { GRADE_EXACT, GRADE_Q8, GRADE_Q6, GRADE_Q4, GRADE_COUNT };

extern const char *const grade_names[GRADE_COUNT];

/* GRADE_COUNT if there is none. */
enum grade grade_named(const char *name);

struct shrunk_matrix {
    enum role role;
    uint32_t layer;
    struct stored_matrix from, to; /* `to` is never woven */
};

/* All is 0 if no matrix is made smaller. */
struct trunk_layout {
    struct shrunk_matrix *matrices; /* in the file's order; the owner frees them */
    size_t count;
    uint64_t file_bytes;
    uint64_t hash; /* of the version, and of those matrices' layers, shapes and types */
};

/* Points the blueprint's matrices into the file of that number, which need not exist yet. */
status trunk_lay_out(struct blueprint *blueprint, enum grade grade, uint32_t file, struct trunk_layout *layout,
                     struct error *error);

/* Points them back at the model's own files. */
void trunk_restore(struct blueprint *blueprint, const struct trunk_layout *layout);

/* The first matrix that ends after that place in the file; NULL if none does. */
const struct shrunk_matrix *trunk_matrix_at(const struct trunk_layout *layout, uint64_t offset);
