/* Tells from the headers what there is to draft with. */
#include <stdlib.h>

#include "engine/drafts/parts.h"
#include "engine/format/series.h"
#include "engine/models/mtp.h"
#include "io/log.h"

static status read_head(struct drafter *drafter, struct error *error)
{
    return blueprint_read_mtp(drafter->own->checkpoint, &drafter->model->blueprint, &drafter->own->blueprint, error);
}

static bool has_head_apart(const struct checkpoint *checkpoint)
{
    return checkpoint->format == FORMAT_SAFETENSORS && series_is_in_folder(SERIES_DRAFT, checkpoint->folder);
}

static status find_with_model(struct drafter *drafter, const char *const *folders, struct error *error)
{
    struct checkpoint *checkpoint = drafter->model->checkpoint;
    if (has_head_apart(checkpoint))
        TRY(checkpoint_open_drafts(checkpoint->folder, folders, &drafter->own->checkpoint, error));
    else
        drafter->own->checkpoint = checkpoint;
    return read_head(drafter, error);
}

/* A whole model serves for its head, if that fits. */
static status find_at_path(struct drafter *drafter, const char *path, enum drafter_wish wish, struct error *error)
{
    sluice_model *own = drafter->own;
    bool is_apart = series_of(path, &(uint32_t){0}) == SERIES_DRAFT;
    TRY((is_apart ? checkpoint_open_drafts : checkpoint_open_spread)(path, (const char *[]){NULL}, &own->checkpoint,
                                                                     error));
    if (read_head(drafter, error) == OK)
        return OK;
    if (holds_only_a_head(own->checkpoint))
        return FAIL(error, "%s Give --draft the head that was published with %s, or leave it out.", error->message,
                    drafter->model->checkpoint->name);
    if (wish == DRAFTER_HEAD)
        return FAIL(error, "%s To draft with the whole of it, leave out --spec mtp.", error->message);
    if (blueprint_read(own->checkpoint, &own->blueprint, error) == OK)
        return OK;
    return FAIL(error,
                "%s\n--draft takes a model that runs by itself or an MTP head, but no DSpark, DFlash or EAGLE drafter.",
                error->message);
}

static status find(struct drafter **slot, const char *path, const char *const *folders, enum drafter_wish wish,
                   struct error *error)
{
    struct drafter *drafter = *slot;
    const struct checkpoint *checkpoint = drafter->model->checkpoint;
    if (path)
        return find_at_path(drafter, path, wish, error);
    struct error why;
    if (find_with_model(drafter, folders, &why) == OK)
        return OK;
    if (wish == DRAFTER_HEAD)
        return FAIL(error, "%s Give --draft a file with this model's head, or use --spec auto.", why.message);
    if (has_head_apart(checkpoint) || any_drafting_tensor(checkpoint))
        log_line("What %s has to draft with is skipped, as sluice cannot use it. --spec mtp says why.",
                 checkpoint->name);
    drafter_close(drafter);
    *slot = NULL;
    return OK;
}

status drafter_find(sluice_model *model, const char *path, const char *const *folders, enum drafter_wish wish,
                    struct drafter **drafter, struct error *error)
{
    sluice_model *own = calloc(1, sizeof *own);
    *drafter = own ? malloc(sizeof **drafter) : NULL;
    if (!*drafter) {
        free(own);
        return FAIL_NO_MEMORY(error);
    }
    **drafter = (struct drafter){.model = model, .own = own, .is_asked_for = path || wish == DRAFTER_HEAD};
    TRY(find(drafter, path, folders, wish, error));
    if (*drafter && (*drafter)->own->checkpoint != model->checkpoint)
        checkpoint_forget_tensors((*drafter)->own->checkpoint);
    return OK;
}
