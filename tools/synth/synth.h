/* Makes models for tests and benchmarks. The same recipe always gives the same bytes. */
#pragma once

#include "engine/models/family.h"
#include "tools/progress.h"

/* Where a new model goes. */
struct destination {
    const char *path; /* a name that ends in .gguf, or else a safetensors folder */
    uint32_t shard_count;
    bool sparse;               /* the tensors are holes */
    struct progress *progress; /* or NULL */
};

/* An MTP head alone comes with the model's embedding and output, as llama.cpp's converter writes it. */
enum mtp_choice { MTP_NONE, MTP_INSIDE, MTP_ALONE };

struct recipe {
    const struct family *family;
    struct preset preset; /* one of the family's, changed at will */
    const char *type;     /* a weight type, "mixed" for the common ones in turn, "every", or NULL for the usual one */
    const char *expert_type; /* the same for the routed experts, or NULL for `type` */
    uint64_t seed;           /* the weights depend on this, their type and their shape, but not on the format */
    enum mtp_choice mtp;
};

/* Writes a random model with a tokenizer. In a published mixture routing is as local as in real models, while layers
 * add little to the logits; in any other, every layer matters. */
status synth_random(const struct recipe *recipe, const struct destination *destination, struct error *error);

/* Writes a Mixtral whose every expert is the dense Llama's FFN with its hidden units in another order. As the router's
 * weights sum to one, it computes what the original does. Both are safetensors folders. */
status synth_upcycle(const char *dense_model, uint32_t expert_count, uint64_t seed,
                     const struct destination *destination, struct error *error);
