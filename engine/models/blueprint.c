#include "engine/models/blueprint.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "engine/models/names.h"
#include "engine/models/settings.h"

enum {
    LAYER_ROLE_COUNT = FIRST_EXPERT_ROLE - FIRST_LAYER_ROLE,
    EXPERT_ROLE_COUNT = ROLE_COUNT - FIRST_EXPERT_ROLE,
    EXAMPLE_LIMIT = 4,
    TYPE_GROUP_LIMIT = 32,
};

/* The model's own matrices come first; then each layer's, followed by its experts'. */
static size_t matrix_index(const struct shape *shape, enum role role, uint32_t layer, uint32_t expert)
{
    if (role < FIRST_LAYER_ROLE)
        return role;
    size_t layer_size = LAYER_ROLE_COUNT + (size_t)shape->expert_count * EXPERT_ROLE_COUNT;
    return layer * layer_size + (size_t)expert * EXPERT_ROLE_COUNT + role;
}

const struct stored_matrix *blueprint_matrix(const struct blueprint *blueprint, enum role role, uint32_t layer,
                                             uint32_t expert)
{
    static const struct stored_matrix none;
    if (role >= FIRST_EXPERT_ROLE && blueprint->shape.expert_count == 0)
        return &none;
    return &blueprint->matrices[matrix_index(&blueprint->shape, role, layer, expert)];
}

void blueprint_free(struct blueprint *blueprint)
{
    free(blueprint->matrices);
    blueprint->matrices = NULL;
}

/* ---- Matching tensors to roles ---- */

/* Tensors with the same fault: how many, and the first few. */
struct offenders {
    size_t count;
    struct error examples;
};

struct survey {
    const struct checkpoint *checkpoint;
    const struct family *family;
    struct blueprint *blueprint;
    struct offenders missing, misshapen, unclaimed;
    const struct tensor_name *names[ROLE_COUNT]; /* by which each role was last found */
    bool claimed[];                              /* for each tensor of the checkpoint */
};

/* Returns whether it was taken as an example. */
static bool add_offender(struct offenders *offenders, const char *name)
{
    if (offenders->count++ >= EXAMPLE_LIMIT)
        return false;
    error_append(&offenders->examples, "%s%.200s", offenders->count > 1 ? ", " : "", name);
    return true;
}

static void report_offenders(const struct offenders *offenders, const char *fault, struct objections *objections)
{
    if (offenders->count > 0)
        OBJECT(objections, "%zu %s %s: %s%s.", offenders->count, offenders->count == 1 ? "tensor is" : "tensors are",
               fault, offenders->examples.message, offenders->count > EXAMPLE_LIMIT ? " and others" : "");
}

static void append_sizes(struct error *text, const char *before, const uint64_t *sizes, uint32_t rank)
{
    error_append(text, "%s[", before);
    for (uint32_t i = 0; i < rank; i++)
        error_append(text, "%s%" PRIu64, i ? ", " : "", sizes[i]);
    error_append(text, "]");
}

/* Leading dimensions of 1 mean nothing, and GGUF writers drop them. */
static bool has_dimensions(const struct tensor *tensor, struct dimensions wanted)
{
    for (uint32_t i = 1; i <= MAX(tensor->rank, wanted.rank); i++)
        if ((i <= tensor->rank ? tensor->shape[tensor->rank - i] : 1) !=
            (i <= wanted.rank ? wanted.sizes[wanted.rank - i] : 1))
            return false;
    return true;
}

static const struct tensor *find_tensor(const struct survey *survey, const struct tensor_name *name, uint32_t layer,
                                        uint32_t expert)
{
    return checkpoint_tensor(survey->checkpoint, spell_name(name, survey->checkpoint->format, layer, expert).text);
}

/* The name that a role has in this layer or, if it is not there, the one that it most likely should have. */
static const struct tensor_name *choose_name(struct survey *survey, enum role role, uint32_t layer)
{
    for (size_t i = 0;; i++) {
        const struct tensor_name *name = role_name(survey->family, survey->checkpoint->format, role, i);
        if (!name)
            return survey->names[role];
        if (find_tensor(survey, name, layer, 0))
            return survey->names[role] = name;
        if (!survey->names[role])
            survey->names[role] = name;
    }
}

/* NULL if the tensor is absent or of no use. */
static const struct tensor *claim(struct survey *survey, const struct tensor_name *name, uint32_t layer,
                                  uint32_t expert)
{
    const struct tensor *tensor = find_tensor(survey, name, layer, expert);
    bool first_visit = name->packing != FUSED_SECOND;
    if (!tensor) {
        if (first_visit && name->role != ROLE_ROPE_DIVISORS)
            add_offender(&survey->missing, spell_name(name, survey->checkpoint->format, layer, expert).text);
        return NULL;
    }
    survey->claimed[tensor - survey->checkpoint->tensors] = true;
    struct dimensions wanted = packed_dimensions(&survey->blueprint->shape, name->role, name->packing);
    if (has_dimensions(tensor, wanted))
        return tensor->type == TYPE_COUNT ? NULL : tensor;
    if (first_visit && add_offender(&survey->misshapen, tensor->name)) {
        append_sizes(&survey->misshapen.examples, " is ", tensor->shape, tensor->rank);
        append_sizes(&survey->misshapen.examples, " instead of ", wanted.sizes, wanted.rank);
    }
    return NULL;
}

static struct stored_matrix matrix_within(const struct tensor *tensor, struct dimensions one, enum packing packing,
                                          uint32_t expert)
{
    uint32_t row_count = (uint32_t)dimensions_row_count(one), width = dimensions_width(one);
    const uint64_t places[] = {
        [ALONE] = 0, [STACKED] = expert, [FUSED_FIRST] = 2 * expert, [FUSED_SECOND] = 2 * expert + 1};
    uint64_t offset = tensor->offset + places[packing] * row_count * type_bytes(tensor->type, width);
    return (struct stored_matrix){tensor->type, row_count, width, tensor->file, offset};
}

static void place_role(struct survey *survey, enum role role, uint32_t layer)
{
    const struct shape *shape = &survey->blueprint->shape;
    struct dimensions one = role_dimensions(shape, role);
    const struct tensor_name *name = one.rank ? choose_name(survey, role, layer) : NULL;
    const struct tensor *tensor = NULL;
    for (uint32_t expert = 0; name && expert < (role >= FIRST_EXPERT_ROLE ? shape->expert_count : 1); expert++) {
        if (expert == 0 || name->packing == ALONE)
            tensor = claim(survey, name, layer, expert);
        if (tensor)
            survey->blueprint->matrices[matrix_index(shape, role, layer, expert)] =
                matrix_within(tensor, one, name->packing, expert);
    }
}

static void survey_tensors(struct survey *survey, struct objections *objections)
{
    const struct checkpoint *checkpoint = survey->checkpoint;
    for (enum role role = 0; role < FIRST_LAYER_ROLE; role++) {
        if (role == ROLE_OUTPUT && settings_tied(checkpoint))
            survey->blueprint->matrices[role] = survey->blueprint->matrices[ROLE_EMBEDDING];
        else
            place_role(survey, role, 0);
    }
    for (uint32_t layer = 0; layer < survey->blueprint->shape.layer_count; layer++)
        for (enum role role = FIRST_LAYER_ROLE; role < ROLE_COUNT; role++)
            place_role(survey, role, layer);

    /* Old checkpoints hold RoPE's frequencies, which transformers too derives from the config. */
    for (size_t i = 0; i < checkpoint->tensor_count; i++)
        if (!survey->claimed[i] && !strstr(checkpoint->tensors[i].name, ".rotary_emb.inv_freq"))
            add_offender(&survey->unclaimed, checkpoint->tensors[i].name);

    report_offenders(&survey->missing, "missing", objections);
    report_offenders(&survey->misshapen, "not of the shape that the settings give", objections);
    report_offenders(&survey->unclaimed, "of no known use, and skipping weights would give wrong text", objections);
}

static status place_tensors(const struct checkpoint *checkpoint, const struct family *family,
                            struct blueprint *blueprint, struct objections *objections)
{
    size_t matrix_count = matrix_index(&blueprint->shape, FIRST_LAYER_ROLE, blueprint->shape.layer_count, 0);
    blueprint->matrices = calloc(matrix_count, sizeof *blueprint->matrices);
    struct survey *survey = calloc(1, sizeof *survey + checkpoint->tensor_count * sizeof(bool));
    if (!blueprint->matrices || !survey) {
        free(survey);
        blueprint_free(blueprint);
        return FAIL_NO_MEMORY(objections->error);
    }
    survey->checkpoint = checkpoint;
    survey->family = family;
    survey->blueprint = blueprint;
    survey_tensors(survey, objections);
    free(survey);
    return OK;
}

/* ---- What sluice does not know ---- */

static void refuse_architecture(const struct checkpoint *checkpoint, struct objections *objections)
{
    const char *key = architecture_keys[checkpoint->format], *architecture = checkpoint_text(checkpoint, key);
    if (architecture)
        OBJECT(objections, "Its architecture, \"%.80s\", is not supported.", architecture);
    else
        OBJECT(objections, "It has no %s setting, so it may not be a language model.", key);
    for (size_t i = 0; families[i]; i++)
        error_append(objections->error, "%s%s", i ? ", " : " Choose a model of these families: ", families[i]->name);
    error_append(objections->error, ".");
}

static void refuse_types(const struct checkpoint *checkpoint, struct objections *objections)
{
    struct {
        const struct tensor *example;
        size_t count;
    } groups[TYPE_GROUP_LIMIT] = {0};
    size_t group_count = 0;
    for (size_t i = 0; i < checkpoint->tensor_count; i++) {
        const struct tensor *tensor = &checkpoint->tensors[i];
        if (tensor->type != TYPE_COUNT)
            continue;
        size_t g = 0;
        while (g < group_count && strcmp(groups[g].example->type_name, tensor->type_name) != 0)
            g++;
        if (g == group_count && g < TYPE_GROUP_LIMIT)
            groups[group_count++].example = tensor;
        if (g < group_count)
            groups[g].count++;
    }
    if (group_count == 0)
        return;
    OBJECT(objections, "It has weight types that are not supported");
    for (size_t g = 0; g < group_count; g++)
        error_append(objections->error, "%s %s (%zu %s %.200s)", g ? "," : ":", groups[g].example->type_name,
                     groups[g].count, groups[g].count == 1 ? "tensor," : "tensors, such as", groups[g].example->name);
    for (enum weight_type type = 0; type < GGUF_TYPE_COUNT; type++)
        error_append(objections->error, "%s%s", type ? ", " : ". Choose a file that has only ", type_infos[type].name);
    error_append(objections->error, ".");
}

status blueprint_read(const struct checkpoint *checkpoint, struct blueprint *blueprint, struct error *error)
{
    *blueprint = (struct blueprint){0};
    struct objections objections = {error, checkpoint->name, 0};
    const struct family *family = family_of(checkpoint);
    if (!family)
        refuse_architecture(checkpoint, &objections);
    refuse_types(checkpoint, &objections);
    if (!family)
        return FAILED;

    size_t uncured_from = objections.count;
    blueprint->family = family->name;
    blueprint->run_layer = family->run_layer;
    if (settings_read(checkpoint, family, &blueprint->shape, &objections))
        TRY(place_tensors(checkpoint, family, blueprint, &objections));
    if (objections.count == 0)
        return OK;
    if (objections.count > uncured_from)
        error_append(error,
                     "\nIf its files are incomplete, edited or from different downloads, fetch them again. "
                     "Otherwise it is a variant of %s that sluice does not run: choose another.",
                     family->name);
    blueprint_free(blueprint);
    return FAILED;
}
