/* The experts that a member has on its drives. */
#include <string.h>

#include "engine/cluster/member.h"
#include "engine/drives.h"
#include "engine/identity.h"
#include "engine/part.h"

/* Rank 0's blueprint is to serve for these files too, so they must be cut as its own are. */
static status check_model(const struct member *member, struct error *error)
{
    const sluice_model *model = member->model;
    const struct checkpoint *own = model->checkpoint, *wanted = &member->files;
    bool is_same = own->file_count == wanted->file_count;
    for (size_t f = 0; is_same && f < own->file_count; f++)
        is_same = own->files[f].bytes == wanted->files[f].bytes;
    uint64_t identity = 0;
    if (is_same)
        TRY(model_identity(own, &model->blueprint, &identity, error));
    if (is_same && identity == model->identity)
        return OK;
    return FAIL(
        error,
        "%s is another model than rank 0's %s, or is split differently. Copy rank 0's files there, or remove it "
        "and run `sluice-mpi place`.",
        member->path, wanted->name);
}

static bool has_parts(const struct checkpoint *files, const char *folder)
{
    for (size_t f = 0; f < files->file_count; f++)
        if (path_exists(part_path(folder, files->files[f].path).text))
            return true;
    return false;
}

/* MODEL, or the folder that it would lie in, counts as a --drive if it has parts. */
static size_t add_own_folder(const struct member *member, struct drive_spec *drives, size_t count)
{
    struct file_path folder = path_expand(member->path);
    if (!path_is_folder(folder.text))
        folder = path_parent(folder.text);
    struct error ignored;
    if (count == DRIVE_LIMIT || !has_parts(&member->files, folder.text) ||
        drive_spec_parse(folder.text, &drives[count], &ignored) != OK)
        return count;
    for (size_t d = 0; d < count; d++)
        if (strcmp(drives[d].folder, drives[count].folder) == 0)
            return count;
    return count + 1;
}

static status open_parts(struct member *member, struct drives_setup setup, const struct error *why, struct error *error)
{
    struct drive_spec drives[DRIVE_LIMIT];
    memcpy(drives, setup.specs, setup.spec_count * sizeof *drives);
    setup.spec_count = add_own_folder(member, drives, setup.spec_count);
    setup.specs = drives;
    setup.checkpoint = &member->files;
    setup.lacks_originals = true;
    TRY(drives_open(&setup, &member->model->storage, error));
    if (member->model->storage.copy_count == 0)
        return FAIL(error, "%s\nNor has it a share of %s. `sluice-mpi place` writes one.", why->message,
                    member->files.name);
    return OK;
}

status holdings_open(struct member *member, const struct drive_spec *drives, struct error *error)
{
    sluice_model *model = member->model;
    struct drives_setup setup = {.specs = drives,
                                 .spec_count = member->options.drive_count,
                                 .state_folder = model->state_folder.text,
                                 .io = model->io,
                                 .identity = model->identity};
    struct drive_folders folders = drive_folders(drives, setup.spec_count);
    struct error why;
    if (checkpoint_open_spread(member->path, folders.items, &model->checkpoint, &why) != OK)
        return open_parts(member, setup, &why, error);
    checkpoint_forget_tensors(model->checkpoint);
    TRY(check_model(member, error));
    setup.checkpoint = model->checkpoint;
    return drives_open(&setup, &model->storage, error);
}

static bool holds_page(const struct storage *storage, const struct page *page)
{
    for (const struct extent *extent = page->extents; extent < page->extents + page->extent_count; extent++)
        if (!storage_holders(storage, extent->file, extent->offset, extent->bytes))
            return false;
    return true;
}

void holdings_list(const struct member *member, struct rank_offer *offer)
{
    const sluice_model *model = member->model;
    const struct page *pages = &model->weights.pages.pages[expert_page(&model->weights.pages, 0, 0)];
    offer->holds_all = true;
    for (size_t i = 0; i < all_expert_count(model); i++) {
        offer->holds[i] = member->depot || holds_page(&model->storage, &pages[i]);
        offer->holds_all &= offer->holds[i];
    }
}
