/* Reads NVFP4's factors, one for each matrix, while a model loads. In a page each would cost a read of its own on every
 * miss. Files keep their F32 tensors together, so here a few reads fetch thousands. */
#pragma once

#include "cache/pager.h"
#include "engine/models/blueprint.h"

enum { FACTOR_RUN_BYTES = 16 * 1024 };

/* Writes them in the blueprint's order. The pager must take loose extents of FACTOR_RUN_BYTES. */
status factors_read(const struct blueprint *blueprint, struct pager *pager, float *values, struct error *error);
