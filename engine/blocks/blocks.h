/* The blocks that families string together. Each queues its work for all rows of a pass, on whichever back end. */
#pragma once

#include "engine/layer_parts.h"
#include "engine/models/roles.h"
#include "engine/rope.h"

struct pass;

/* The ordinary layer: x += mixer(norm(x)), then x += FFN(norm(x)), where the FFN is a mixture of experts if the layer
 * has any. */
status ordinary_layer(struct pass *pass, uint32_t layer, struct error *error);

/* The same with several residual streams. Where they pile up, blocks add to the last and read a softmax of all. Where
 * they mingle, each block reads from all, writes to all, and mixes them with each other. */
status piling_layer(struct pass *pass, uint32_t layer, struct error *error);
status mingling_layer(struct pass *pass, uint32_t layer, struct error *error);

/* The halves of any such layer. They norm the workspace's `residual`, and write its `update`. */
status mixer_block(struct pass *pass, uint32_t layer, struct error *error);
status feed_forward(struct pass *pass, uint32_t layer, struct error *error);

/* These take the workspace's `normed` values and write its `update`. */
status attention_block(struct pass *pass, uint32_t layer, struct error *error);
status latent_block(struct pass *pass, uint32_t layer, struct error *error);
status compressed_block(struct pass *pass, uint32_t layer, struct error *error);
status delta_block(struct pass *pass, uint32_t layer, struct error *error);

/* What the parts of a mixture read. */
struct moe_ports {
    const struct input *router, *experts, *shared;
    float *shared_output; /* NULL adds the shared FFN's output to the experts' */
};

/* Has the pager read what the coming layers are likely to choose. It overwrites the workspace's `foreseen` and
 * `router_logits`. In a cluster it ends by sending the members their orders, which carry the guesses. */
status foresee(struct pass *pass, uint32_t next_layer, struct error *error);

/* Writes the workspace's `update`, at the experts' width. Once the router has run, it calls foresee(). */
status moe_block(struct pass *pass, uint32_t layer, struct moe_ports ports, struct error *error);

/* Turns rows of the residual into the workspace's `logits`. */
status output_block(struct pass *pass, uint32_t first_row, uint32_t row_count, struct error *error);

/* An MTP head begins by joining the embeddings in the workspace's `residual` with the pass's hidden states, which
 * starts the residual or all streams. It ends with the model's output matrix, for one row of `normed`. */
status mtp_join(struct pass *pass, struct error *error);
status mtp_logits(struct pass *pass, struct error *error);

/* These two take rows of the model's width. `output` may be `input`. */
void normalize(struct pass *pass, uint32_t layer, enum role role, const float *input, float *output);
void accumulate(struct pass *pass, float *sum, const float *addend, float scale);

/* In place, for so many vectors of each row. NO_ROLE stands for no weights. */
void norm_vectors(struct pass *pass, uint32_t layer, enum role role, float *vectors, uint32_t count, uint32_t size,
                  float epsilon);

/* Turns the first dimensions of each row's heads, in place. */
void turn_heads(struct pass *pass, enum turning turning, float *heads, uint32_t head_count, uint32_t head_size);

/* Adds to each row its short convolution with those before it. */
void convolve(struct pass *pass, uint32_t layer, enum role taps, enum layer_part_kind tail, float *rows);
