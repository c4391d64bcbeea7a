#include "tools/place/target.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "io/units.h"
#include "tools/place/copying.h"
#include "tools/pull/files.h"

static status split_size(struct target *target, struct error *error)
{
    char *colon = strrchr(target->folder.text, ':');
    if (!colon || strchr(colon, '/') || path_is_folder(target->folder.text))
        return OK;
    long double bytes;
    if (!size_parse(colon + 1, &bytes) || bytes < 1 || bytes > 0x1p62L)
        return MISUSE(error, "--to takes DIR or DIR:SIZE, such as /mnt/second:200G, but \"%s\" is no size.", colon + 1);
    target->size_bytes = (uint64_t)bytes;
    *colon = '\0';
    return OK;
}

status target_parse(const char *text, bool creates, struct target *target, struct error *error)
{
    *target = (struct target){.folder = path_expand(text)};
    TRY(split_size(target, error));
    if (!target->folder.text[0])
        return MISUSE(error, "--to \"%s\" names no folder. Give one, as in /mnt/second:200G.", text);
    struct file_path named = path_absolute(target->folder.text);
    if (creates)
        TRY(make_parents(path_format("%s/", named.text).text, error));
    if (!realpath(named.text, target->folder.text))
        target->folder = named;
    target->nearest = target->folder;
    while (!path_exists(target->nearest.text) && strlen(target->nearest.text) > 1)
        target->nearest = path_parent(target->nearest.text);
    if (!path_is_folder(target->nearest.text))
        return MISUSE(error, "%s is not a folder. Name one with --to.", target->nearest.text);
    return OK;
}

static uint64_t size_of(struct file_path path)
{
    struct stat facts;
    return lstat(path.text, &facts) == 0 ? (uint64_t)facts.st_size : 0;
}

status target_measure(struct target *target, const struct checkpoint *checkpoint, struct error *error)
{
    const char *folder = target->folder.text;
    struct stat facts;
    struct statvfs space;
    if (stat(target->nearest.text, &facts) != 0 || statvfs(target->nearest.text, &space) != 0)
        return FAIL(error, "Cannot use %s: %s. Name another folder with --to.", folder, strerror(errno));
    target->device = facts.st_dev;
    /* Some network file systems report no size at all. */
    target->free_bytes = space.f_blocks ? (uint64_t)space.f_bavail * space.f_frsize : UINT64_MAX / 2;
    for (size_t f = 0; f < checkpoint->file_count; f++) {
        const char *source = checkpoint->files[f].path;
        target->free_bytes += size_of(part_path(folder, source)) + size_of(unfinished_path(folder, source));
    }
    return OK;
}

status target_survey(struct target *target, const struct checkpoint *checkpoint, struct error *error)
{
    for (size_t f = 0; f < checkpoint->file_count; f++) {
        struct file_path home;
        if (realpath(path_parent(checkpoint->files[f].path).text, home.text) &&
            strcmp(home.text, target->folder.text) == 0)
            return MISUSE(error, "%s is the model's own folder. Name one on another drive with --to.", home.text);
    }
    return target_measure(target, checkpoint, error);
}

uint64_t target_room_bytes(const struct target *target, unsigned sharer_count)
{
    if (target->size_bytes)
        return target->size_bytes;
    uint64_t margin_bytes = MAX(GIB, target->free_bytes / 20);
    uint64_t bytes = (target->free_bytes - MIN(target->free_bytes, margin_bytes)) / sharer_count;
    /* Rounded, so that a small change in the free space leaves the choice alone, and the copy can resume. */
    return bytes > 4 * GIB ? align_down(bytes, GIB) : bytes;
}
