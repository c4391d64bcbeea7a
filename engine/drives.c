#include "engine/drives.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/format/paths.h"
#include "io/log.h"
#include "io/topology.h"
#include "io/units.h"

enum { SAMPLE_COUNT = 48 };

struct search {
    const struct drives_setup *setup;
    struct storage *storage;
    bool *spec_is_used;
    bool told_of_buffering;
};

static struct file_path real_folder_of(const char *path)
{
    struct file_path folder = path_parent(path), real;
    return realpath(folder.text, real.text) ? real : folder;
}

static const struct drive_spec *spec_of_folder(struct search *search, const char *folder)
{
    for (size_t s = 0; s < search->setup->spec_count; s++) {
        if (strcmp(search->setup->specs[s].folder, folder) == 0) {
            search->spec_is_used[s] = true;
            return &search->setup->specs[s];
        }
    }
    return NULL;
}

static status open_mount(const struct search *search, struct mount *mount, const char *path, struct error *error)
{
    mount->profile = profile_load(search->setup->state_folder, path);
    TRY(drive_open(search->setup->io, mount->profile.ring_mode, &mount->drive, error));
    if (mount->cap_bytes_per_s == 0)
        return OK;
    struct drive *inner = mount->drive;
    mount->drive = NULL;
    return capped_drive_open(inner, mount->cap_bytes_per_s, &mount->drive, error);
}

/* The drive that serves a file, added if it is new. */
static status find_mount(struct search *search, const char *path, uint32_t *index, struct error *error)
{
    struct storage *storage = search->storage;
    struct file_path folder = real_folder_of(path);
    const struct drive_spec *spec = spec_of_folder(search, folder.text);
    double cap = spec ? spec->bytes_per_s : 0;
    uint64_t identity = topology_identity("", path);
    for (*index = 0; *index < storage->mount_count; ++*index) {
        const struct mount *mount = &storage->mounts[*index];
        if (cap > 0 ? strcmp(mount->folder, folder.text) == 0
                    : mount->cap_bytes_per_s == 0 && mount->identity == identity)
            return OK;
    }
    if (storage->mount_count == DRIVE_LIMIT)
        return MISUSE(error, "The model lies on more than %d drives. Give fewer --drive flags.", DRIVE_LIMIT);
    struct mount *mount = &storage->mounts[storage->mount_count++];
    *mount = (struct mount){.folder = strdup(folder.text), .identity = identity, .cap_bytes_per_s = cap};
    return mount->folder ? open_mount(search, mount, path, error) : FAIL_NO_MEMORY(error);
}

static status add_copy(struct search *search, uint32_t source, uint32_t mount, const char *path, uint64_t bytes,
                       struct error *error)
{
    struct copy *copy = &search->storage->copies[search->storage->copy_count];
    *copy = (struct copy){.file = {.path = strdup(path), .bytes = bytes}, .source = source, .mount = mount};
    status result =
        copy->file.path ? weight_file_open(&copy->file, &search->told_of_buffering, error) : FAIL_NO_MEMORY(error);
    if (result == OK)
        search->storage->copy_count++;
    else
        free((void *)copy->file.path);
    return result;
}

/* The first and last blocks, and some in between. Unreadable blocks differ. */
static bool samples_agree(const struct weight_file *original, const struct weight_file *copy)
{
    alignas(BLOCK_BYTES) uint8_t blocks[2][BLOCK_BYTES];
    for (uint64_t sample = 0; sample < SAMPLE_COUNT; sample++) {
        uint64_t offset = align_down((original->bytes - 1) * sample / (SAMPLE_COUNT - 1), BLOCK_BYTES);
        ssize_t size = pread(original->fd, blocks[0], BLOCK_BYTES, (off_t)offset);
        if (size <= 0 || pread(copy->fd, blocks[1], BLOCK_BYTES, (off_t)offset) != size ||
            memcmp(blocks[0], blocks[1], (size_t)size) != 0)
            return false;
    }
    return true;
}

static bool has_whole_copy(const struct storage *storage, uint32_t source, uint32_t mount)
{
    for (uint32_t c = storage->first_copies[source]; c < storage->copy_count; c++)
        if (storage->copies[c].mount == mount && !storage->copies[c].ranges)
            return true;
    return false;
}

static status look_for_copy(struct search *search, uint32_t source, const char *folder, struct error *error)
{
    struct storage *storage = search->storage;
    const struct weight_file *original = storage_original(storage, source);
    struct file_path path = path_join(folder, path_name(original->path));
    struct stat facts;
    if (stat(path.text, &facts) != 0)
        return OK;
    if ((uint64_t)facts.st_size != original->bytes)
        return FAIL(error,
                    "%s has %s, and the model's own file has %s: it is another model's, or the copy did not finish. "
                    "Copy it again, or leave that --drive out.",
                    path.text, size_text((uint64_t)facts.st_size).text, size_text(original->bytes).text);
    uint32_t mount;
    TRY(find_mount(search, path.text, &mount, error));
    if (has_whole_copy(storage, source, mount))
        return OK;
    TRY(add_copy(search, source, mount, path.text, original->bytes, error));
    if (samples_agree(original, &storage->copies[storage->copy_count - 1].file))
        return OK;
    return FAIL(error, "%s is not a copy of %s: their contents differ. Copy it again, or leave that --drive out.",
                path.text, original->path);
}

static status find_copies(struct search *search, uint32_t source, struct error *error)
{
    const struct checkpoint_file *file = &search->setup->checkpoint->files[source];
    search->storage->first_copies[source] = search->storage->copy_count;
    uint32_t mount;
    TRY(find_mount(search, file->path, &mount, error));
    TRY(add_copy(search, source, mount, file->path, file->bytes, error));
    for (size_t s = 0; s < search->setup->spec_count; s++)
        TRY(look_for_copy(search, source, search->setup->specs[s].folder, error));
    return OK;
}

static status account_for_spec(const struct search *search, size_t index, struct error *error)
{
    const struct drive_spec *spec = &search->setup->specs[index];
    for (size_t earlier = 0; earlier < index; earlier++)
        if (strcmp(search->setup->specs[earlier].folder, spec->folder) == 0)
            return search->setup->specs[earlier].bytes_per_s == spec->bytes_per_s
                       ? OK
                       : MISUSE(error, "--drive names %s twice, with different rates. Keep one.", spec->folder);
    if (!search->spec_is_used[index])
        return FAIL(
            error,
            "%s holds none of the model's files. Copy some there, run `sluice place`, or leave that --drive out.",
            spec->folder);
    for (uint32_t m = 0; m < search->storage->mount_count; m++)
        if (strcmp(search->storage->mounts[m].folder, spec->folder) == 0)
            return OK;
    log_line("%s is on the same disk as another of the model's folders, so they count as one drive.", spec->folder);
    return OK;
}

static status search_all(struct search *search, struct error *error)
{
    struct storage *storage = search->storage;
    if (!storage->copies || !storage->first_copies || !search->spec_is_used)
        return FAIL_NO_MEMORY(error);
    for (uint32_t source = 0; source < storage->file_count; source++)
        TRY(find_copies(search, source, error));
    storage->first_copies[storage->file_count] = storage->copy_count;
    for (size_t s = 0; s < search->setup->spec_count; s++)
        TRY(account_for_spec(search, s, error));
    return OK;
}

status drives_open(const struct drives_setup *setup, struct storage *storage, struct error *error)
{
    size_t file_count = setup->checkpoint->file_count;
    *storage = (struct storage){
        .copies = calloc(file_count * (2 * DRIVE_LIMIT), sizeof *storage->copies),
        .first_copies = calloc(file_count + 1, sizeof *storage->first_copies),
        .file_count = (uint32_t)file_count,
    };
    struct search search = {setup, storage, calloc(setup->spec_count + 1, sizeof(bool)), false};
    status result = search_all(&search, error);
    free(search.spec_is_used);
    return result;
}

void drives_close(struct storage *storage)
{
    for (struct copy *copy = storage->copies; copy && copy < storage->copies + storage->copy_count; copy++) {
        weight_files_close(&copy->file, 1);
        free((void *)copy->file.path);
        free(copy->ranges);
    }
    for (struct mount *mount = storage->mounts; mount < storage->mounts + storage->mount_count; mount++) {
        if (mount->drive)
            mount->drive->ops->close(mount->drive);
        free(mount->folder);
    }
    free(storage->copies);
    free(storage->first_copies);
    *storage = (struct storage){0};
}
