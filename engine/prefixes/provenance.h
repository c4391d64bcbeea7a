/* All but the tokens that the bits of keys and values depend on. What was saved under another is never used. */
#pragma once

#include "engine/model.h"

/* Raise this with any change to the bits that a model gives, or to how a block lays them out. */
enum { ARITHMETIC_VERSION = 1 };

/* Each is a hash. */
struct provenance {
    uint64_t model;      /* its identity */
    uint64_t files;      /* their sizes and times */
    uint64_t settings;   /* those that the identity leaves out, as people edit them; a quantized trunk; lossy routing */
    uint64_t arithmetic; /* its version, the back end with its instruction set, and the C library */
};

struct provenance provenance_of(const sluice_model *model);
