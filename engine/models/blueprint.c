#include "engine/models/blueprint.h"

#include <stdlib.h>
#include <string.h>

#include "engine/format/ollama.h"
#include "engine/format/origin.h"
#include "engine/format/pool.h"
#include "engine/models/claims.h"
#include "engine/models/foreign_types.h"
#include "engine/models/mtp.h"
#include "engine/models/settings.h"
#include "engine/models/unfinished.h"

enum {
    LAYER_ROLE_COUNT = FIRST_EXPERT_ROLE - FIRST_LAYER_ROLE,
    EXPERT_ROLE_COUNT = ROLE_COUNT - FIRST_EXPERT_ROLE,
};

uint64_t stored_grid_bytes(const struct stored_matrix *matrix, uint32_t first_row, uint32_t row_count)
{
    const struct stored_scales *scales = &matrix->scales;
    if (!type_has_scales_apart(matrix->type))
        return 0;
    uint64_t end = divide_up((uint64_t)first_row + row_count, UINT64_C(1) << scales->row_shift);
    return (end - (first_row >> scales->row_shift)) * divide_up(matrix->width, UINT64_C(1) << scales->column_shift) *
           scale_bytes(scales->type);
}

uint64_t stored_bytes(const struct stored_matrix *matrix, uint32_t row_count)
{
    return row_count * type_bytes(matrix->type, matrix->width) + stored_grid_bytes(matrix, 0, row_count);
}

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

void blueprint_replace(struct blueprint *blueprint, enum role role, uint32_t layer, struct stored_matrix matrix)
{
    blueprint->matrices[matrix_index(&blueprint->shape, role, layer, 0)] = matrix;
}

size_t blueprint_matrix_count(const struct shape *shape)
{
    return matrix_index(shape, FIRST_LAYER_ROLE, shape->layer_count, 0);
}

static void *duplicate(const void *items, size_t bytes)
{
    void *copy = items ? malloc(bytes) : NULL;
    return copy ? memcpy(copy, items, bytes) : NULL;
}

status blueprint_copy(const struct blueprint *blueprint, struct blueprint *copy, struct error *error)
{
    *copy = *blueprint;
    copy->matrices = duplicate(blueprint->matrices, blueprint_matrix_count(&blueprint->shape) * sizeof *copy->matrices);
    copy->factors = duplicate(blueprint->factors, blueprint->factor_count * sizeof *copy->factors);
    return copy->matrices && (copy->factors || !blueprint->factors) ? OK : FAIL_NO_MEMORY(error);
}

void blueprint_free(struct blueprint *blueprint)
{
    free(blueprint->matrices);
    free(blueprint->factors);
    blueprint->matrices = NULL;
    blueprint->factors = NULL;
}

/* ---- Matching tensors to roles ---- */

struct survey {
    const struct reading *reading;
    struct blueprint *blueprint;
    struct claims *claims;
    struct absences absences;
    bool is_unfinished;
    size_t cured_count;                             /* of the objections to tensors, those that name their own cure */
    const struct tensor_name *names[2][ROLE_COUNT]; /* by which each role was last found, in global and local layers */
};

static bool is_there(const struct survey *survey, const struct tensor_name *name, uint32_t layer)
{
    return weight_exists(survey->reading->checkpoint, spell_name(&survey->reading->naming, name, layer, 0).text);
}

/* The name that a role has in this layer or, if it is not there, the one that it most likely should have. */
static const struct tensor_name *choose_name(struct survey *survey, enum role role, uint32_t layer)
{
    const struct naming *naming = &survey->reading->naming;
    bool is_local = layer_is_local(&survey->blueprint->shape, layer);
    const struct tensor_name *name, **last = &survey->names[is_local][role];
    for (size_t i = 0; (name = role_name(naming, role, i)); i++)
        if (is_there(survey, name, layer))
            return *last = name;
    return *last ? *last : usual_name(naming, role, is_local);
}

static status add_factor(struct blueprint *blueprint, struct stored_factor factor, uint32_t *number,
                         struct error *error)
{
    struct stored_factor *factors = array_grow(blueprint->factors, blueprint->factor_count, sizeof factor);
    if (!factors)
        return FAIL_NO_MEMORY(error);
    blueprint->factors = factors;
    *number = blueprint->factor_count++;
    factors[*number] = factor;
    return OK;
}

static void skip_spare(struct survey *survey, enum role role, uint32_t layer)
{
    const struct naming *naming = &survey->reading->naming;
    const struct tensor_name *name = role_name(naming, role, 0);
    if (name && name->may_be_spare)
        claims_skip_weight(survey->claims, spell_name(naming, name, layer, 0).text);
}

static struct dimensions wanted_dimensions(const struct survey *survey, const struct tensor_name *name, uint32_t layer)
{
    const struct shape *shape = &survey->blueprint->shape;
    if (name->packing == PADDED) {
        struct dimensions unpadded = role_dimensions(shape, name->role, layer);
        const struct tensor *tensor =
            checkpoint_tensor(survey->reading->checkpoint, spell_name(&survey->reading->naming, name, layer, 0).text);
        if (tensor && tensor->shape[0] == unpadded.sizes[0])
            return unpadded;
    }
    return named_dimensions(shape, name, layer);
}

static status place_role(struct survey *survey, enum role role, uint32_t layer, struct error *error)
{
    const struct shape *shape = &survey->blueprint->shape;
    const struct tensor_name *name = role_dimensions(shape, role, layer).rank ? choose_name(survey, role, layer) : NULL;
    if (!name)
        skip_spare(survey, role, layer);
    if (!name || (name->optional && !is_there(survey, name, layer)))
        return OK;
    struct wanted_weight wanted = {.row = name, .dimensions = wanted_dimensions(survey, name, layer)};
    struct holding holding;
    bool usable = false;
    for (uint32_t expert = 0; expert < (role >= FIRST_EXPERT_ROLE ? shape->expert_count : 1); expert++) {
        if (expert == 0 || !name_is_stacked(name)) {
            wanted.name = spell_name(&survey->reading->naming, name, layer, expert);
            usable = claims_take(survey->claims, &wanted, &holding);
            absences_note(&survey->absences, role, layer, !holding.codes);
        }
        if (!usable)
            continue;
        struct stored_matrix *matrix = &survey->blueprint->matrices[matrix_index(shape, role, layer, expert)];
        struct stored_factor factor;
        *matrix = holding_matrix(&holding, &wanted, expert, &factor);
        if (holding.factor)
            TRY(add_factor(survey->blueprint, factor, &matrix->scales.factor, error));
    }
    return OK;
}

static void skip_unneeded(struct survey *survey)
{
    const struct checkpoint *checkpoint = survey->reading->checkpoint;
    for (const struct tensor *tensor = checkpoint->tensors; tensor < checkpoint->tensors + checkpoint->tensor_count;
         tensor++) {
        if (claims_hold(survey->claims, tensor))
            continue;
        if (survey->blueprint->shape.is_mtp) { /* it lies among a model's tensors, or copies of some */
            claims_skip(survey->claims, tensor);
            continue;
        }
        bool of_tower = name_is_of_tower(tensor->name);
        survey->blueprint->tower_bytes += of_tower ? tensor->bytes : 0;
        if (of_tower || name_is_of_draft(&survey->reading->naming, &survey->blueprint->shape, tensor->name))
            claims_skip(survey->claims, tensor);
    }
}

static status survey_tensors(struct survey *survey)
{
    struct objections *objections = survey->reading->objections;
    for (enum role role = 0; role < FIRST_LAYER_ROLE; role++) {
        if (role == ROLE_OUTPUT && !survey->blueprint->shape.is_mtp && settings_tied(survey->reading))
            survey->blueprint->matrices[role] = survey->blueprint->matrices[ROLE_EMBEDDING];
        else
            TRY(place_role(survey, role, 0, objections->error));
    }
    for (uint32_t layer = 0; layer < survey->blueprint->shape.layer_count; layer++)
        for (enum role role = FIRST_LAYER_ROLE; role < ROLE_COUNT; role++)
            TRY(place_role(survey, role, layer, objections->error));
    skip_unneeded(survey);
    survey->is_unfinished = !survey->blueprint->shape.is_mtp &&
                            object_if_unfinished(survey->reading->checkpoint, survey->reading->naming.family,
                                                 &survey->absences, objections);
    survey->cured_count = claims_report(survey->claims, !survey->is_unfinished, objections);
    return OK;
}

static status place_tensors(struct survey *survey, const struct quantization *quantization)
{
    struct blueprint *blueprint = survey->blueprint;
    blueprint->matrices = calloc(blueprint_matrix_count(&blueprint->shape), sizeof *blueprint->matrices);
    survey->claims = claims_create(survey->reading->checkpoint, quantization);
    status result = blueprint->matrices && survey->claims ? survey_tensors(survey)
                                                          : FAIL_NO_MEMORY(survey->reading->objections->error);
    free(survey->claims);
    if (result != OK)
        blueprint_free(blueprint);
    return result;
}

/* ---- What sluice does not know ---- */

static void refuse_architecture(const struct checkpoint *checkpoint, struct objections *objections)
{
    const char *key = architecture_keys[checkpoint->format], *architecture = architecture_of(checkpoint);
    if (architecture)
        OBJECT(objections, "Its architecture, \"%.80s\", is not supported.", architecture);
    else
        OBJECT(objections, "It has no %s setting, so it may not be a language model.", key);
    for (size_t i = 0; families[i]; i++)
        error_append(objections->error, "%s%s", i ? ", " : " Choose a model of these families: ", families[i]->name);
    error_append(objections->error, ".");
}

status blueprint_read(const struct checkpoint *checkpoint, struct blueprint *blueprint, struct error *error)
{
    *blueprint = (struct blueprint){0};
    struct objections objections = {error, checkpoint->name, 0};
    const struct family *family = family_of(checkpoint);
    if (!family)
        refuse_architecture(checkpoint, &objections);
    struct quantization quantization;
    bool can_unpack = quantization_read(checkpoint, &quantization, &objections);
    refuse_types(checkpoint, &quantization, &objections);
    if (!family)
        return FAILED;

    size_t uncured_from = objections.count;
    blueprint->family = family->name;
    blueprint->run_layer = family->run_layer;
    const struct reading reading = {checkpoint, naming_of(checkpoint, family), &objections};
    struct survey survey = {.reading = &reading, .blueprint = blueprint};
    if (settings_read(&reading, &blueprint->shape) && can_unpack)
        TRY(place_tensors(&survey, &quantization));
    if (objections.count == 0)
        return OK;
    if (survey.is_unfinished)
        origin_append_cure(checkpoint->folder, NULL, error);
    else if (objections.count > uncured_from + survey.cured_count && !ollama_append_cure(checkpoint, error))
        error_append(error,
                     "\nIf its files are incomplete, edited or from different downloads, fetch them again. "
                     "Otherwise it is a variant of %s that sluice does not run: choose another.",
                     family->name);
    blueprint_free(blueprint);
    return FAILED;
}

/* ---- An MTP head ---- */

static status refuse_headless(const struct checkpoint *checkpoint, const struct blueprint *model, struct error *error)
{
    const struct tensor *other = any_drafting_tensor(checkpoint);
    if (!other)
        return FAIL(error, "%s has no MTP head, only the model's own layers.", checkpoint->name);
    return FAIL(error,
                "%s has tensors that draft, such as %.200s, but they are no MTP head that sluice runs for %s with %u "
                "layers.",
                checkpoint->name, other->name, model->family, model->shape.layer_count);
}

status blueprint_read_mtp(const struct checkpoint *checkpoint, const struct blueprint *model,
                          struct blueprint *blueprint, struct error *error)
{
    *blueprint = (struct blueprint){model->family, mtp_shape(&model->shape), .run_layer = model->run_layer};
    struct objections objections = {error, "The MTP head", 0};
    struct reading reading = {checkpoint, naming_of(checkpoint, family_named(model->family)), &objections};
    if (!mtp_naming_of(&reading.naming, &model->shape, checkpoint))
        return refuse_headless(checkpoint, model, error);

    struct survey survey = {.reading = &reading, .blueprint = blueprint};
    const struct tensor_name *key_up = role_name(&reading.naming, ROLE_KEY_UP, 0);
    blueprint->shape.latent.unsplit = !key_up || !is_there(&survey, key_up, 0); /* its format may not be the model's */
    struct quantization quantization;
    bool can_unpack = quantization_read(checkpoint, &quantization, &objections);
    refuse_types(checkpoint, &quantization, &objections);
    if (can_unpack)
        TRY(place_tensors(&survey, &quantization));
    if (objections.count == 0)
        return OK;
    error_append(error, "\nThe one in %s is incomplete, or another model's.", checkpoint->name);
    blueprint_free(blueprint);
    return FAILED;
}
