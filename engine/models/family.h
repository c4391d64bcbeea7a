/* A family of models, as a description: the same tables tell the loader what to expect and `synth` what to write.
 * Each list ends with a row of zeros. A family lists only what differs from the common rows in settings.c,
 * features.c and names.c. */
#pragma once

#include "engine/format/writer.h"
#include "engine/models/blueprint.h"

enum field_type { FIELD_NONE, FIELD_COUNT, FIELD_FLOAT, FIELD_DOUBLE, FIELD_FLAG };

/* Ties a field of `struct shape` to its key in each format, which is NULL where the row does not speak of that format,
 * and "" where that format has none. GGUF keys leave out the architecture. Spellings of one key are joined by '|': the
 * first is written, and the last one present counts. */
struct setting {
    const char *keys[FORMAT_COUNT];
    size_t offset;
    enum field_type type;
    uint32_t limit; /* the largest value that is believed */
    bool inverted;  /* files hold the reciprocal, or a flag's opposite */
    bool in_tenths; /* files hold a tenth */
    bool optional;  /* it may be 0 */
    bool unwritten; /* published files leave it out */
};

/* A setting that would change the maths. It may be absent, or hold its one harmless value, or a list of that. */
struct feature {
    const char *keys[FORMAT_COUNT];
    const char *description; /* of what another value asks for */
    enum setting_kind kind;
    double harmless_number;    /* NAN if there is none */
    const char *harmless_text; /* its spellings, parted by bars */
    bool is_required;          /* its absence means other maths too */
};

#define ONLY_TEXT(text) .harmless_number = NAN, .harmless_text = (text)

/* transformers 5 keeps these in rope_parameters, and 4 in rope_scaling. */
#define ROPE_KEY(key) "rope_parameters." key "|rope_scaling." key

/* clang-format off */
#define FIELD(member)               \
    offsetof(struct shape, member), \
    _Generic((struct shape){0}.member, uint32_t: FIELD_COUNT, float: FIELD_FLOAT, double: FIELD_DOUBLE, bool: FIELD_FLAG)
/* clang-format on */

enum {
    HEAD_LIMIT = 1 << 12,
    CONTEXT_LIMIT = 1 << 30,
    EXPERT_LIMIT = 1 << 14,
    VOCABULARY_LIMIT = 1 << 22,
    WIDTH_LIMIT = 1 << 18,
    SCALE_LIMIT = 1 << 20,
};

/* How much of a tensor one matrix is. */
enum packing {
    ALONE,       /* all of it */
    DEPTHWISE,   /* the same, with a dimension of 1 in the middle */
    ONE_ROW,     /* or in front */
    PADDED,      /* all of it, but the vector may go on to a power of two */
    STACKED,     /* [expert][row][column] */
    FUSED_FIRST, /* stacked, and the first half of each expert's rows */
    FUSED_SECOND,
    WOVEN_FIRST, /* the even rows; of experts, stacked */
    WOVEN_SECOND,
};

/* Where a role may be found. In a pattern the first '#' is the layer and the second the expert. A role's names are
 * tried in order, the family's before the common ones, and the first is written. For a vector, a family's name replaces
 * the common one, which may belong to another role there. */
struct tensor_name {
    enum role role;
    enum packing packing;
    const char *patterns[FORMAT_COUNT];
    enum conversion conversion;
    bool optional;
    bool is_local;     /* it is written in local layers, whatever comes first */
    bool may_be_spare; /* files may have it in layers that have no use for it */
    bool in_blocks;    /* MXFP4 as gpt-oss spells it. Under the plain name the matrix would be transposed. */
};

/* clang-format off */
#define NAME(role_, packing_, gguf, safetensors) .role = (role_), .packing = (packing_), .patterns = {gguf, safetensors}
/* clang-format on */
#define LAYER "model.layers.#."

/* How a safetensors folder with a vision tower holds its language model. The settings then lie in text_config. */
struct wrapper {
    const char *architecture, *class_name;
    const char *body; /* in place of "model." */
    const char *head; /* before other names */
};

/* One way in which files hold an MTP head. Its layer has the family's names. */
struct mtp_style {
    enum format format;
    const char *stem; /* in place of those up to the layer's number; NULL where that counts on from the model's last */
    const struct tensor_name *names; /* all that it has outside the layer; '#' is that number here too */
};

/* A shape for `synth`. shape_complete() fills in what it leaves at 0. */
struct preset {
    const char *name;
    struct shape shape;
    bool tied;      /* the embedding serves as the output matrix */
    bool published; /* a real model has this shape */
    bool wrapped;   /* in the family's wrapper */
};

struct naming;
struct reading;

struct family {
    const char *name;
    const char *architectures[FORMAT_COUNT]; /* general.architecture and model_type, in spellings joined by '|' */
    const char *class_name;                  /* in transformers */
    struct wrapper wrapper;                  /* for `synth`; the loader knows them all */
    bool has_experts;
    bool tied_by_default; /* in transformers */
    enum mixer global_mixer, local_mixer;
    const char *layer_types[2]; /* what transformers calls global and local layers, unless it is the usual */
    enum qk_norm qk_norm;
    enum activation activation;
    enum rope_pairing pairings[FORMAT_COUNT];
    struct shape defaults[FORMAT_COUNT]; /* what llama.cpp and transformers take absent keys to mean */
    const struct setting *settings;      /* or NULL; each replaces the common row for its field */
    const struct feature *features;      /* or NULL; `synth` writes their harmless values */
    const struct tensor_name *names;     /* or NULL */
    const struct mtp_style *mtp_styles;  /* or NULL; a format's first is written */
    const struct preset *presets;

    /* For what the tables cannot say; each may be NULL. The first two come after the tables, the last before
     * shape_complete()'s own rules. */
    void (*read)(const struct reading *reading, struct shape *shape);
    void (*write)(struct writer *writer, const struct naming *naming, const struct shape *shape);
    void (*complete)(enum format format, struct shape *shape);

    layer_function *run_layer;
};

extern const struct family qwen3moe_family, qwen35moe_family, qwen35_family, gpt_oss_family, gemma4_family,
    deepseek2_family, glm4moelite_family, glm_dsa_family, kimi_k3_family, deepseek4_family, inkling_family,
    granitemoe_family, olmoe_family, llama_family, mixtral_family;

/* Ends with NULL. */
extern const struct family *const families[];

/* The key whose value is one of a family's `architectures`. */
extern const char *const architecture_keys[FORMAT_COUNT];

/* Each is NULL if there is none. */
const char *architecture_of(const struct checkpoint *checkpoint); /* that of the language model within */
const struct family *family_named(const char *name);
const struct family *family_of(const struct checkpoint *checkpoint);
const struct preset *family_preset(const struct family *family, const char *name);

/* What the tiny presets share. Their widths are multiples of 256, so that every weight type fits. */
#define TINY_SHAPE .layer_count = 4, .width = 256, .vocabulary_size = 512, .context_length = 8192, .norm_epsilon = 1e-5f
