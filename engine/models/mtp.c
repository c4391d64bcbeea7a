#include "engine/models/mtp.h"

#include <string.h>

#include "engine/format/paths.h"

const struct tensor_name nextn_names[] = {NEXTN_NAMES, {0}};
const struct mtp_style nextn_styles[] = {
    {FORMAT_GGUF, NULL, nextn_names}, {FORMAT_SAFETENSORS, NULL, nextn_names}, {0}};

struct shape mtp_shape(const struct shape *model)
{
    struct shape shape = *model;
    shape.is_mtp = true;
    shape.layer_count = 1;
    shape.draft_layer_count = shape.dense_layer_count = shape.hashed_layer_count = 0;
    shape.local_layers = shape.compressed_layers = shape.indexed_layers = (struct layer_set){0};
    return shape;
}

bool mtp_naming_of(struct naming *naming, const struct shape *model, const struct checkpoint *checkpoint)
{
    naming->first_layer = model->layer_count;
    for (naming->mtp = naming->family->mtp_styles; naming->mtp && naming->mtp->names; naming->mtp++)
        if (naming->mtp->format == naming->format &&
            (!checkpoint ||
             checkpoint_tensor(checkpoint, spell_name(naming, role_name(naming, ROLE_NEXT_NORM, 0), 0, 0).text)))
            return true;
    return false;
}

bool mtp_naming_for_writing(struct naming *naming, const struct shape *model)
{
    return mtp_naming_of(naming, model, NULL);
}

static bool drafts(const char *name)
{
    return has_prefix(name, "mtp.") || has_prefix(name, "model.mtp.") || strstr(name, ".nextn.") ||
           strstr(name, ".eh_proj.");
}

const struct tensor *any_drafting_tensor(const struct checkpoint *checkpoint)
{
    for (size_t i = 0; i < checkpoint->tensor_count; i++)
        if (drafts(checkpoint->tensors[i].name))
            return &checkpoint->tensors[i];
    return NULL;
}

bool holds_only_a_head(const struct checkpoint *checkpoint)
{
    for (size_t i = 0; i < checkpoint->tensor_count; i++) {
        const char *name = checkpoint->tensors[i].name;
        if (!drafts(name) && (has_prefix(name, "blk.0.") || strstr(name, "layers.0.")))
            return false;
    }
    return any_drafting_tensor(checkpoint) != NULL;
}
