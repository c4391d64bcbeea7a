/* The blocks that families string together. Each queues its work for all rows of a pass, on whichever back end. */
#pragma once

#include "engine/models/shape.h"

struct pass;

/* The ordinary layer: x += attention(norm(x)), then x += FFN(norm(x)), where the FFN is a mixture of experts if the
 * model has any. */
status ordinary_layer(struct pass *pass, uint32_t layer, struct error *error);
