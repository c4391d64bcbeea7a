#include "tools/pull/finding.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/pull/digest.h"
#include "tools/pull/files.h"

static const uint64_t ALWAYS_CHECKED_BYTES = 32 * MIB;

static status check_full_size(const struct remote_file *file, const char *path, bool *whole, struct error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return FAIL(error, "Cannot read %s: %s. Check its permissions.", path, strerror(errno));
    /* Some download tools give a file its full size first, and fill it in later. */
    *whole = file->size > ALWAYS_CHECKED_BYTES && (uint64_t)lseek(fd, 0, SEEK_HOLE) >= file->size;
    struct digest digest = {.file = file};
    status result = OK;
    if (!*whole && (result = digest_begin(&digest, error)) == OK) {
        result = digest_add_file(&digest, fd, path, file->size, error);
        *whole = digest_matches(&digest);
    }
    digest_free(&digest);
    close(fd);
    return result;
}

static bool is_own_blob(const struct remote_file *file, const char *path)
{
    return file->checksum[0] && strcmp(path_name(path), file->checksum) == 0;
}

/* A Hugging Face cache links each name to a blob named for its checksum. If such a blob is gone, it belongs there
 * again; any other dead link is replaced. */
static void follow_link(const struct remote_file *file, struct finding *finding)
{
    char target[PATH_MAX] = "", resolved[PATH_MAX];
    if (readlink(finding->path.text, target, sizeof target - 1) <= 0)
        return;
    if (realpath(finding->path.text, resolved))
        finding->path = path_format("%s", resolved);
    else if (is_own_blob(file, target))
        finding->path =
            *target == '/' ? path_format("%s", target) : path_join(path_parent(finding->path.text).text, target);
    if (is_own_blob(file, finding->path.text))
        finding->kind = FOUND_BEGUN;
}

static bool is_blob_of_other_revision(const struct remote_file *file, const char *path)
{
    return file->checksum[0] && is_checksum(path_name(path)) && !is_own_blob(file, path);
}

static status judge(const struct remote_file *file, const struct stat *info, struct finding *finding,
                    struct error *error)
{
    uint64_t size = (uint64_t)info->st_size;
    bool plausible = S_ISREG(info->st_mode) && !is_blob_of_other_revision(file, finding->path.text), whole = false;
    if (plausible && size == file->size)
        TRY(check_full_size(file, finding->path.text, &whole, error));
    if (!whole && is_download_litter(finding->path.text))
        return OK;
    finding->kind = whole ? FOUND_WHOLE : plausible && size < file->size ? FOUND_BEGUN : FOUND_OTHER;
    finding->held_bytes = size;
    return OK;
}

status find_file(const struct remote_file *file, const char *path, struct finding *finding, struct error *error)
{
    *finding = (struct finding){.kind = FOUND_NOTHING, .path = path_format("%s", path)};
    follow_link(file, finding);
    struct stat info;
    if (stat(finding->path.text, &info) == 0)
        TRY(judge(file, &info, finding, error));

    struct file_path part = path_format("%s" PART_SUFFIX, finding->path.text);
    if (finding->kind <= FOUND_BEGUN && stat(part.text, &info) == 0 && info.st_size > 0) {
        finding->kind = FOUND_BEGUN;
        finding->held_bytes = MAX(finding->held_bytes, MIN((uint64_t)info.st_size, file->size));
    }
    return OK;
}
