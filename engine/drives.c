#include "engine/drives.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "engine/copies.h"
#include "engine/part.h"
#include "engine/places.h"
#include "io/log.h"
#include "io/topology.h"

/* Beside the model's files: for rings, bells, state files and a server's first connections. */
enum { SPARE_DESCRIPTORS = 40, DESCRIPTORS_PER_DRIVE = 4 };

/* The blocks in which a folder of copies is held against the originals. Each is a wait for both drives. */
enum { SAMPLES_PER_FOLDER = 768, FEWEST_SAMPLES_PER_FILE = 6, MOST_SAMPLES_PER_FILE = 48 };

struct search {
    const struct drives_setup *setup;
    struct storage *storage;
    bool *spec_is_used;
    bool told_of_buffering;
    unsigned sample_count; /* for each copy */
    struct places places;
    enum { PLACE_UNUSED, PLACE_USED, PLACE_PASSED_OVER } place_states[PLACE_LIMIT];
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
        if (mount->cap_bytes_per_s > 0 ? strcmp(mount->folder, folder.text) == 0
                                       : cap == 0 && mount->identity == identity)
            return OK;
    }
    if (storage->mount_count == DRIVE_LIMIT)
        return MISUSE(error, "The model lies on more than %d drives. Give fewer --drive flags.", DRIVE_LIMIT);
    struct mount *mount = &storage->mounts[storage->mount_count++];
    *mount = (struct mount){.folder = strdup(folder.text), .identity = identity, .cap_bytes_per_s = cap};
    return mount->folder ? open_mount(search, mount, path, error) : FAIL_NO_MEMORY(error);
}

static bool has_whole_copy(const struct storage *storage, uint32_t source, uint32_t mount)
{
    for (uint32_t c = storage->first_copies[source]; c < storage->copy_count; c++)
        if (storage->copies[c].mount == mount && !storage->copies[c].ranges)
            return true;
    return false;
}

/* Takes over an open copy, and closes it unless it adds something to its drive. */
static status add_copy(struct search *search, uint32_t source, struct copy copy, struct error *error)
{
    struct storage *storage = search->storage;
    copy.source = source;
    status result = find_mount(search, copy.file.path, &copy.mount, error);
    if (result == OK)
        result = file_watch_start(&copy.watch, &copy.file, error);
    if (result == OK && !has_whole_copy(storage, source, copy.mount))
        storage->copies[storage->copy_count++] = copy;
    else
        copy_close(&copy);
    return result;
}

static status look_in_named(struct search *search, uint32_t source, const struct weight_file *original,
                            const char *folder, struct error *error)
{
    struct file_path whole = path_join(folder, path_name(original->path)), part = part_path(folder, original->path);
    bool *told = &search->told_of_buffering;
    struct copy copy;
    if (!search->setup->lacks_originals && access(whole.text, F_OK) == 0) {
        if (copy_open_whole(whole.text, original, search->sample_count, told, &copy, error) != OK)
            return FAIL(error, "%s Copy it again, or leave that --drive out.", error->message);
    } else if (!search->setup->ignores_parts && path_exists(part.text)) {
        if (copy_open_part(part.text, original, search->setup->identity, search->sample_count, told, &copy, error) !=
            OK)
            return FAIL(error, "%s Run `sluice place` again, or leave that --drive out.", error->message);
    } else {
        return OK;
    }
    return add_copy(search, source, copy, error);
}

/* Nobody asked for this folder today, so trouble with it costs only a log line. */
static status look_in_noted(struct search *search, uint32_t source, const struct weight_file *original, size_t index,
                            struct error *error)
{
    struct file_path part = part_path(search->places.folders[index], original->path);
    if (search->place_states[index] == PLACE_PASSED_OVER || !path_exists(part.text))
        return OK;
    struct copy copy;
    bool has_mount = search->place_states[index] == PLACE_USED; /* from an earlier shard */
    status result = has_mount || search->storage->mount_count < DRIVE_LIMIT
                        ? copy_open_part(part.text, original, search->setup->identity, search->sample_count,
                                         &search->told_of_buffering, &copy, error)
                        : FAIL(error, "%s would be one drive too many.", part.text);
    search->place_states[index] = result == OK ? PLACE_USED : PLACE_PASSED_OVER;
    if (result == OK)
        return add_copy(search, source, copy, error);
    log_line("%s Going on without it; `sluice place` makes it anew.", error->message);
    return OK;
}

static status find_copies(struct search *search, uint32_t source, struct error *error)
{
    const struct checkpoint_file *file = &search->setup->checkpoint->files[source];
    search->storage->first_copies[source] = search->storage->copy_count;
    struct copy original = {.file = {.path = file->path, .bytes = file->bytes}};
    if (!search->setup->lacks_originals) {
        TRY(copy_open_original(file->path, file->bytes, &search->told_of_buffering, &original, error));
        TRY(add_copy(search, source, original, error));
    }
    for (size_t s = 0; s < search->setup->spec_count; s++)
        TRY(look_in_named(search, source, &original.file, search->setup->specs[s].folder, error));
    for (size_t p = 0; p < search->places.count; p++)
        TRY(look_in_noted(search, source, &original.file, p, error));
    return OK;
}

/* A noted folder that --drive names too is searched as a named one. */
static void recall_places(struct search *search)
{
    const struct drives_setup *setup = search->setup;
    search->places = places_load(setup->state_folder, setup->identity);
    for (size_t p = 0; p < search->places.count; p++)
        for (size_t s = 0; s < setup->spec_count; s++)
            if (strcmp(search->places.folders[p], setup->specs[s].folder) == 0)
                search->place_states[p] = PLACE_PASSED_OVER;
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

/* Stops short of the limit, which would otherwise be met by whatever opens a file next. The files that were not yet
 * searched for are taken to have as many copies as those that were. */
static status check_descriptors(const struct storage *storage, uint32_t searched_count, struct error *error)
{
    uint64_t spare_count = SPARE_DESCRIPTORS + DESCRIPTORS_PER_DRIVE * storage->mount_count;
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || storage->copy_count + spare_count <= limit.rlim_cur)
        return OK;
    uint64_t needed_count =
        divide_up((uint64_t)storage->copy_count * storage->file_count, searched_count) + spare_count;
    return FAIL(error,
                "This model needs about %" PRIu64 " open files, but the limit is %" PRIu64 ". Raise it to %" PRIu64
                ": with `ulimit -n` (only root can pass `ulimit -Hn`), LimitNOFILE= in systemd, or --ulimit nofile= in "
                "Docker.",
                needed_count, (uint64_t)limit.rlim_cur, align_up(2 * needed_count, 1024));
}

static status search_all(struct search *search, struct error *error)
{
    struct storage *storage = search->storage;
    if (!storage->copies || !storage->first_copies || !search->spec_is_used)
        return FAIL_NO_MEMORY(error);
    if (!search->setup->lacks_originals)
        search->sample_count =
            MIN(MOST_SAMPLES_PER_FILE, MAX(FEWEST_SAMPLES_PER_FILE, SAMPLES_PER_FOLDER / MAX(storage->file_count, 1)));
    for (uint32_t source = 0; source < storage->file_count; source++) {
        TRY(find_copies(search, source, error));
        TRY(check_descriptors(storage, source + 1, error));
    }
    storage->first_copies[storage->file_count] = storage->copy_count;
    for (size_t s = 0; s < search->setup->spec_count; s++)
        TRY(account_for_spec(search, s, error));
    for (size_t p = 0; p < search->places.count; p++)
        if (search->place_states[p] == PLACE_UNUSED)
            log_line("The copies that `sluice place` made in %s are gone, or were made when the model's files had "
                     "other names. "
                     "Mount that drive, run `sluice place` again, or delete %s to forget them.",
                     search->places.folders[p], places_file(search->setup->state_folder, search->setup->identity).text);
    return OK;
}

status drives_open(const struct drives_setup *setup, struct storage *storage, struct error *error)
{
    size_t file_count = setup->checkpoint->file_count;
    *storage = (struct storage){
        .copies = calloc(file_count * (2 * DRIVE_LIMIT) + 1, sizeof *storage->copies),
        .first_copies = calloc(file_count + 2, sizeof *storage->first_copies),
        .file_count = (uint32_t)file_count,
        .patience_ns = USUAL_PATIENCE_NS,
    };
    struct search search = {
        .setup = setup, .storage = storage, .spec_is_used = calloc(setup->spec_count + 1, sizeof(bool))};
    if (!setup->ignores_parts)
        recall_places(&search);
    status result = search_all(&search, error);
    free(search.spec_is_used);
    free(search.places.text);
    return result;
}

status drives_add(struct storage *storage, const struct checkpoint_file *file, const char *state_folder,
                  enum io_mode io, struct error *error)
{
    struct search search = {.setup = &(struct drives_setup){.state_folder = state_folder, .io = io},
                            .storage = storage};
    struct copy copy;
    TRY(copy_open_original(file->path, file->bytes, &search.told_of_buffering, &copy, error));
    TRY(add_copy(&search, storage->file_count, copy, error));
    storage->first_copies[++storage->file_count] = storage->copy_count;
    return OK;
}

void drives_close(struct storage *storage)
{
    for (struct copy *copy = storage->copies; copy && copy < storage->copies + storage->copy_count; copy++)
        copy_close(copy);
    for (struct mount *mount = storage->mounts; mount < storage->mounts + storage->mount_count; mount++) {
        if (mount->drive)
            mount->drive->ops->close(mount->drive);
        free(mount->folder);
    }
    free(storage->copies);
    free(storage->first_copies);
    *storage = (struct storage){0};
}
