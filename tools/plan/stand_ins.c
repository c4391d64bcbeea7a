#include "tools/plan/stand_ins.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tools/pull/files.h"

static status fail_in_folder(const char *folder, struct error *error)
{
    return FAIL(error, "Cannot make temporary links in %s: %s. Set TMPDIR to a folder that can take them.", folder,
                strerror(errno));
}

struct file_path stand_in_path(const struct stand_ins *stand_ins, const char *repo, const char *file)
{
    return path_format("%s/%s/%s", stand_ins->top.text, repo, file);
}

static status add(struct stand_ins *stand_ins, const char *repo, const struct remote_file *file, struct error *error)
{
    int fd = memfd_create("header", MFD_CLOEXEC);
    if (fd >= 0)
        stand_ins->items[stand_ins->count++] = (struct stand_in){file, fd};
    if (fd < 0 || ftruncate(fd, (off_t)file->size) != 0)
        return FAIL(error, "Cannot hold the header of %s: %s. Raise `ulimit %s`.", file->path, strerror(errno),
                    fd < 0 ? "-n" : "-f");
    struct file_path path = stand_in_path(stand_ins, repo, file->path);
    if (make_parents(path.text, error) != OK || symlink(path_format("/proc/self/fd/%d", fd).text, path.text) != 0)
        return fail_in_folder(path_parent(stand_ins->top.text).text, error);
    return OK;
}

status stand_ins_make(struct stand_ins *stand_ins, const struct repository *repository, struct error *error)
{
    *stand_ins = (struct stand_ins){.items = calloc(repository->count, sizeof *stand_ins->items)};
    if (!stand_ins->items)
        return FAIL_NO_MEMORY(error);
    const char *folder = getenv("TMPDIR");
    folder = folder && *folder ? folder : "/tmp";
    struct file_path real;
    if (!realpath(folder, real.text))
        return fail_in_folder(folder, error);
    struct file_path top = path_absolute(path_join(real.text, "sluice-plan-XXXXXX").text);
    if (!mkdtemp(top.text))
        return fail_in_folder(folder, error);
    stand_ins->top = top;
    for (size_t i = 0; i < repository->count; i++)
        if (repository->files[i].chosen)
            TRY(add(stand_ins, repository->name, &repository->files[i], error));
    return OK;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info, (void)kind, (void)place;
    return remove(path);
}

void stand_ins_remove(struct stand_ins *stand_ins)
{
    for (size_t i = 0; i < stand_ins->count; i++)
        close(stand_ins->items[i].fd);
    free(stand_ins->items);
    if (*stand_ins->top.text)
        nftw(stand_ins->top.text, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}
