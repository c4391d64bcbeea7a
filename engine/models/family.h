/* A family of models, as a description: the same tables tell the loader what to expect and `synth` what to write.
 * Each list ends with a row of zeros. A family lists only what differs from the common rows in settings.c and names.c.
 */
#pragma once

#include "engine/models/blueprint.h"

enum field_type { FIELD_NONE, FIELD_COUNT, FIELD_FLOAT, FIELD_DOUBLE, FIELD_FLAG };

/* Ties a field of `struct shape` to its key in each format, which is NULL where that format has none. GGUF keys leave
 * out the architecture. Spellings of one key are joined by '|': the first is written, and the last one present counts.
 */
struct setting {
    const char *keys[FORMAT_COUNT];
    size_t offset;
    enum field_type type;
    uint32_t limit; /* the largest value that is believed */
    bool inverted;  /* files hold the reciprocal */
};

/* clang-format off */
#define FIELD(member)               \
    offsetof(struct shape, member), \
    _Generic((struct shape){0}.member, uint32_t: FIELD_COUNT, float: FIELD_FLOAT, double: FIELD_DOUBLE, bool: FIELD_FLAG)
/* clang-format on */

enum {
    LAYER_LIMIT = 1 << 12,
    CONTEXT_LIMIT = 1 << 30,
    EXPERT_LIMIT = 1 << 14,
    VOCABULARY_LIMIT = 1 << 22,
    WIDTH_LIMIT = 1 << 18,
    SCALE_LIMIT = 1 << 20,
};

/* How much of a tensor one matrix is. */
enum packing {
    ALONE,       /* all of it */
    STACKED,     /* [expert][row][column] */
    FUSED_FIRST, /* stacked, and the first half of each expert's rows */
    FUSED_SECOND,
};

/* Where a role may be found. In a pattern the first '#' is the layer and the second the expert. A role's names are
 * tried in order, the family's before the common ones, and the first is written. */
struct tensor_name {
    enum role role;
    enum packing packing;
    const char *patterns[FORMAT_COUNT];
};

/* A shape for `synth`. shape_complete() fills in what it leaves at 0. */
struct preset {
    const char *name;
    struct shape shape;
    bool tied;      /* the embedding serves as the output matrix */
    bool published; /* a real model has this shape */
};

struct family {
    const char *name;
    const char *architectures[FORMAT_COUNT]; /* general.architecture and model_type */
    const char *class_name;                  /* in transformers */
    bool has_experts;
    enum qk_norm qk_norm;
    enum rope_pairing pairings[FORMAT_COUNT];
    struct shape defaults[FORMAT_COUNT]; /* what llama.cpp and transformers take absent keys to mean */
    const struct setting *settings;      /* or NULL; each replaces the common row for its field */
    const struct tensor_name *names;     /* or NULL */
    const struct preset *presets;
    layer_function *run_layer;
};

extern const struct family qwen3moe_family, granitemoe_family, olmoe_family, llama_family, mixtral_family;

/* Ends with NULL. */
extern const struct family *const families[];

/* The key whose value is one of a family's `architectures`. */
extern const char *const architecture_keys[FORMAT_COUNT];

/* Each is NULL if there is none. */
const struct family *family_named(const char *name);
const struct family *family_of(const struct checkpoint *checkpoint);
const struct preset *family_preset(const struct family *family, const char *name);

/* What the tiny presets share. Their widths are multiples of 256, so that every weight type fits. */
#define TINY_SHAPE .layer_count = 4, .width = 256, .vocabulary_size = 512, .context_length = 8192, .norm_epsilon = 1e-5f
