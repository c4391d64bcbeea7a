/* The blocks that families string together. Each queues its work for all rows of a pass, on whichever back end. */
#pragma once

#include "engine/models/shape.h"

struct pass;

/* The ordinary layer: x += attention(norm(x)), then x += FFN(norm(x)), where the FFN is a mixture of experts if the
 * model has any. */
status ordinary_layer(struct pass *pass, uint32_t layer, struct error *error);

/* These take the workspace's `normed` values and write its `update`. */
status attention_block(struct pass *pass, uint32_t layer, struct error *error);
status ffn_block(struct pass *pass, uint32_t layer, struct error *error);
status moe_block(struct pass *pass, uint32_t layer, struct error *error);

/* Turns rows of the residual into the workspace's `logits`. */
status output_block(struct pass *pass, uint32_t first_row, uint32_t row_count, struct error *error);
