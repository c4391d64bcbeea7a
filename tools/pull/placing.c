#include "tools/pull/placing.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "io/log.h"
#include "io/units.h"
#include "tools/pull/blobs.h"
#include "tools/pull/choosing.h"
#include "tools/pull/files.h"

uint64_t folder_free_bytes(const char *folder)
{
    struct statvfs space;
    /* Some network file systems report no size at all. */
    bool is_told = statvfs(nearest_existing(folder).text, &space) == 0 && space.f_blocks > 0;
    return is_told ? (uint64_t)space.f_bavail * space.f_frsize : UINT64_MAX;
}

static status open_folder(const char *name, struct folder *folder, struct error *error)
{
    struct file_path inside = path_format("%s/", name);
    TRY(make_parents(inside.text, error));
    struct stat info;
    if (stat(inside.text, &info) != 0 || !realpath(name, folder->path.text))
        return FAIL(error, "Cannot use %s: %s. Name a folder with --to.", name, strerror(errno));
    folder->device = info.st_dev;
    folder->free_bytes = folder_free_bytes(folder->path.text);
    return OK;
}

status placing_open(struct placing *placing, const struct text_list *folders, struct error *error)
{
    *placing = (struct placing){.folders = calloc(folders->count, sizeof *placing->folders)};
    if (!placing->folders)
        return FAIL_NO_MEMORY(error);
    for (; placing->folder_count < folders->count; placing->folder_count++)
        TRY(open_folder(folders->items[placing->folder_count], &placing->folders[placing->folder_count], error));
    return OK;
}

void placing_free(struct placing *placing)
{
    free(placing->folders);
    free(placing->placements);
}

static struct file_path path_in(const struct folder *folder, const struct remote_file *file)
{
    return path_join(folder->path.text, folder->flat ? path_name(file->path) : file->path);
}

struct file_path placing_entry(const struct placing *placing, const struct remote_file *file)
{
    return path_in(&placing->folders[0], file);
}

/* ---- What is there ---- */

static bool holds(const struct folder *folder, const char *name, const char *suffix)
{
    return path_exists(path_format("%s/%s%s", folder->path.text, name, suffix).text);
}

static bool is_flat(const struct placing *placing, const struct folder *folder)
{
    bool flat = false;
    for (size_t i = 0; i < placing->count; i++) {
        const char *path = placing->placements[i].file->path;
        if (holds(folder, path, ""))
            return false;
        flat |= is_gguf(path) && (holds(folder, path_name(path), "") || holds(folder, path_name(path), PART_SUFFIX));
    }
    return flat;
}

static status find_best_copy(const struct placing *placing, struct placement *placement, struct error *error)
{
    struct finding *best = &placement->at;
    for (size_t i = 0; i < placing->folder_count && best->kind <= FOUND_BEGUN; i++) {
        struct finding found;
        TRY(find_file(placement->file, path_in(&placing->folders[i], placement->file).text, &found, error));
        if (found.kind > best->kind || (found.kind == best->kind && found.held_bytes > best->held_bytes))
            *best = found;
    }
    if (best->kind <= FOUND_BEGUN)
        placement->blob = blob_find(placement->file->checksum, placement->file->size);
    return OK;
}

/* An edited config beside this model's weights is the user's wish. Anything else may belong to another model. */
static status check_other_files(const struct placing *placing, struct error *error)
{
    const struct placement *begin = placing->placements, *end = begin + placing->count;
    bool weights_found = false;
    for (const struct placement *each = begin; each < end; each++)
        weights_found |= is_weights(each->file->path) && each->at.kind != FOUND_NOTHING;
    for (const struct placement *each = begin; each < end; each++)
        if (each->at.kind == FOUND_OTHER && (is_weights(each->file->path) || !weights_found))
            return FAIL(error,
                        "%s (%s) is not the repository's %s (%s): it is another file, another version or damaged. "
                        "Move or delete it, or choose another folder with --to.",
                        each->at.path.text, size_text(each->at.held_bytes).text, each->file->path,
                        size_text(each->file->size).text);
    for (const struct placement *each = begin; each < end; each++)
        if (each->at.kind == FOUND_OTHER)
            log_line("%s differs from the repository's, and stays. Delete it to fetch that one.", each->at.path.text);
    return OK;
}

/* ---- Room for the rest ---- */

/* The first folder on a device keeps its account; `folder_count` if there is none. */
static size_t account_of(const struct placing *placing, dev_t device)
{
    size_t i = 0;
    while (i < placing->folder_count && placing->folders[i].device != device)
        i++;
    return i;
}

static bool take_room(const struct placing *placing, uint64_t *taken_bytes, dev_t device, uint64_t bytes)
{
    size_t account = account_of(placing, device);
    if (account == placing->folder_count) /* a link leads to a drive that was not measured */
        return true;
    if (bytes > placing->folders[account].free_bytes - taken_bytes[account])
        return false;
    taken_bytes[account] += bytes;
    return true;
}

static status fail_for_room(const struct placing *placing, const struct placement *misfit, struct error *error)
{
    uint64_t missing_bytes = 0;
    for (size_t i = 0; i < placing->count; i++)
        missing_bytes += placement_missing_bytes(&placing->placements[i]);
    error_set(error, "There is not enough room for the %s still to fetch:", size_text(missing_bytes).text);
    for (size_t i = 0; i < placing->folder_count; i++) {
        const struct folder *folder = &placing->folders[i],
                            *first = &placing->folders[account_of(placing, folder->device)];
        if (folder == first)
            error_append(error, "\n  %s has %s free", folder->path.text, size_text(folder->free_bytes).text);
        else
            error_append(error, "\n  %s shares that of %s", folder->path.text, first->path.text);
    }
    if (misfit->at.kind == FOUND_BEGUN)
        error_append(error,
                     "\n%s needs %s more where it lies. Free some space there, or move it to another --to folder.",
                     misfit->at.path.text, size_text(placement_missing_bytes(misfit)).text);
    else
        error_append(error, "\n%s (%s) fits nowhere. Free some space, or add a folder on another drive with --to.",
                     misfit->file->path, size_text(misfit->file->size).text);
    return FAILED;
}

static dev_t device_of_parent(const char *path)
{
    struct stat info;
    return stat(path_parent(path).text, &info) == 0 ? info.st_dev : 0;
}

/* Small files are copied, for the user may edit them. */
static enum blob_use blob_use_on(const struct placing *placing, const struct placement *placement, dev_t device)
{
    if (!*placement->blob.text || !is_weights(placement->file->path))
        return BLOB_COPIED;
    if (device_of_parent(placement->blob.text) == device)
        return BLOB_HARD_LINKED;
    return placing->any_drive_will_do ? BLOB_POINTED_TO : BLOB_COPIED;
}

static bool settle_on(const struct placing *placing, uint64_t *taken_bytes, dev_t device, struct placement *placement)
{
    placement->blob_use = blob_use_on(placing, placement, device);
    return placement->blob_use != BLOB_COPIED ||
           take_room(placing, taken_bytes, device, placement_missing_bytes(placement));
}

/* Begun files stay where they lie. New ones go, the largest first, to the first folder that has room. */
static status find_room(struct placing *placing, struct error *error)
{
    uint64_t taken_bytes[REPEAT_LIMIT] = {0};
    for (struct placement *each = placing->placements; each < placing->placements + placing->count; each++)
        if (each->at.kind == FOUND_BEGUN &&
            !settle_on(placing, taken_bytes, device_of_parent(each->at.path.text), each))
            return fail_for_room(placing, each, error);

    for (size_t i = placing->count; i-- > 0;) {
        struct placement *each = &placing->placements[i];
        if (each->at.kind != FOUND_NOTHING)
            continue;
        const struct folder *folder = placing->folders;
        while (!settle_on(placing, taken_bytes, folder->device, each))
            if (++folder == placing->folders + placing->folder_count)
                return fail_for_room(placing, each, error);
        each->at.path = path_in(folder, each->file);
    }
    return OK;
}

static int by_size(const void *first, const void *second)
{
    const struct remote_file *a = ((const struct placement *)first)->file,
                             *b = ((const struct placement *)second)->file;
    return a->size != b->size ? (a->size > b->size) - (a->size < b->size) : strcmp(a->path, b->path);
}

status placing_decide(struct placing *placing, const struct repository *repository, struct error *error)
{
    placing->placements = calloc(repository->count, sizeof *placing->placements);
    if (!placing->placements)
        return FAIL_NO_MEMORY(error);
    for (size_t i = 0; i < repository->count; i++)
        if (repository->files[i].chosen)
            placing->placements[placing->count++].file = &repository->files[i];
    qsort(placing->placements, placing->count, sizeof *placing->placements, by_size);

    for (size_t i = 0; i < placing->folder_count; i++)
        placing->folders[i].flat = is_flat(placing, &placing->folders[i]);
    for (size_t i = 0; i < placing->count; i++)
        TRY(find_best_copy(placing, &placing->placements[i], error));
    TRY(check_other_files(placing, error));
    return find_room(placing, error);
}

status placing_link(const struct placing *placing, const struct placement *placement, struct error *error)
{
    struct file_path entry = placing_entry(placing, placement->file);
    struct stat here, there;
    if (stat(entry.text, &here) == 0 && stat(placement->at.path.text, &there) == 0 && here.st_dev == there.st_dev &&
        here.st_ino == there.st_ino)
        return OK;
    TRY(make_parents(entry.text, error));
    TRY(make_way(entry.text, error));
    if (symlink(placement->at.path.text, entry.text) != 0)
        return FAIL(error, "Cannot link %s to %s: %s. Give first a --to folder that can hold symbolic links.",
                    entry.text, placement->at.path.text, strerror(errno));
    return OK;
}
