#include "engine/format/checkpoint.h"

#include <stdlib.h>

#include "engine/format/gguf.h"
#include "engine/format/locate.h"
#include "engine/format/safetensors.h"

static status read_model(struct catalog *catalog, const struct location *location, struct faults *faults,
                         struct error *error)
{
    const char *folder = location->folder.text, *file = location->file.text;
    bool is_gguf = location->format == FORMAT_GGUF;
    struct checkpoint *checkpoint = &catalog->checkpoint;
    checkpoint->format = location->format;
    checkpoint->folder = pool_text(&catalog->pool, folder);
    checkpoint->name = pool_text(&catalog->pool, location->name.text);
    if (!checkpoint->folder || !checkpoint->name)
        return FAIL_NO_MEMORY(error);

    if (is_gguf)
        gguf_read(catalog, path_join(folder, file).text, faults);
    else
        safetensors_read(catalog, folder, file, faults);
    if (faults->count == 0)
        catalog_index(catalog, faults);
    return faults_report(faults, folder, is_gguf ? first_shard_path(file).text : NULL, error);
}

status checkpoint_open(const char *model, struct checkpoint **checkpoint, struct error *error)
{
    return checkpoint_open_spread(model, (const char *[]){NULL}, checkpoint, error);
}

static status open_files(const char *model, const char *const *folders, bool wants_drafts,
                         struct checkpoint **checkpoint, struct faults *faults, struct error *error)
{
    *checkpoint = NULL;
    struct location location;
    TRY(locate(model, &location, error));
    struct catalog *catalog = calloc(1, sizeof *catalog);
    if (!catalog)
        return FAIL_NO_MEMORY(error);
    catalog->other_folders = folders;
    catalog->wants_drafts = wants_drafts;
    status result = read_model(catalog, &location, faults, error);
    if (result == OK)
        *checkpoint = &catalog->checkpoint;
    else
        checkpoint_close(&catalog->checkpoint);
    return result;
}

status checkpoint_open_spread(const char *model, const char *const *folders, struct checkpoint **checkpoint,
                              struct error *error)
{
    return open_files(model, folders, false, checkpoint, &(struct faults){0}, error);
}

status checkpoint_open_drafts(const char *model, const char *const *folders, struct checkpoint **checkpoint,
                              struct error *error)
{
    return open_files(model, folders, true, checkpoint, &(struct faults){0}, error);
}

status checkpoint_examine(const char *model, struct checkpoint **checkpoint, struct faults *faults, struct error *error)
{
    return open_files(model, (const char *[]){NULL}, false, checkpoint, faults, error);
}

void checkpoint_close(struct checkpoint *checkpoint)
{
    if (!checkpoint)
        return;
    struct catalog *catalog = CONTAINER_OF(checkpoint, struct catalog, checkpoint);
    catalog_release(catalog);
    free(catalog);
}
