#include "tools/plan/remote.h"

#include <stdio.h>
#include <string.h>

#include "engine/format/faults.h"
#include "engine/format/locate.h"
#include "io/log.h"
#include "tools/interrupt.h"
#include "tools/plan/headers.h"
#include "tools/pull/blobs.h"
#include "tools/pull/choosing.h"
#include "tools/pull/placing.h"

struct remote {
    const struct whereabouts *whereabouts;
    struct hub hub;
    struct repository repository;
    const struct remote_file *weights; /* the first that was chosen */
    struct stand_ins stand_ins;
};

static status choose(struct remote *remote, struct error *error)
{
    const struct reference *reference = &remote->whereabouts->reference;
    TRY(hub_open(&remote->hub, USUAL_PATIENCE, error));
    status result = repository_list(&remote->hub, reference->repo, &remote->repository, error);
    if (result == FAILED)
        return FAIL(error, "%s is no file or folder, nor in `sluice list`, so it was looked for on the hub.\n%s",
                    remote->whereabouts->name.text, error->message);
    TRY(result);
    TRY(choose_files(&remote->repository, reference->file.text, "plan", error));
    for (size_t i = remote->repository.count; i-- > 0;)
        if (remote->repository.files[i].chosen && is_weights(remote->repository.files[i].path))
            remote->weights = &remote->repository.files[i];
    if (!remote->weights)
        return FAIL(error, "%s is neither GGUF nor safetensors. To see what there is, run: sluice plan %s",
                    reference->file.text, reference->repo);
    return OK;
}

static status size_up(const struct remote *remote, struct download *download, struct error *error)
{
    const struct repository *repository = &remote->repository;
    char models[PATH_MAX];
    TRY(models_folder(models, sizeof models, error));
    *download = (struct download){
        .folder = path_absolute(path_join(models, repository->name).text),
        .command = path_format("sluice pull %s", path_quote(remote->whereabouts->name.text).text),
    };
    for (const struct remote_file *file = repository->files; file < repository->files + repository->count; file++) {
        if (file->chosen) {
            download->bytes += file->size;
            download->missing_bytes += *blob_find(file->checksum, file->size).text ? 0 : file->size;
        }
    }
    download->free_bytes = folder_free_bytes(download->folder.text);
    download->has_room = download->missing_bytes <= download->free_bytes;
    return OK;
}

/* A line that names the stand-ins is about how they can be read, which says nothing of the model. */
static void log_unless_about(void *top, const char *line)
{
    if (!strstr(line, path_name(top)))
        fprintf(stderr, "sluice: %s\n", line);
}

static void tell_fault(void *lines, const char *path, const struct fault *fault)
{
    error_append(lines, "\n  %s %s", path_name(path),
                 fault->cure == CURE_FETCH ? "is absent or cut short." : fault->text);
}

/* The engine takes what is wrong with the files for a failed download, so its message would give the wrong cure. */
static void blame_repository(const char *path, const char *repo, struct error *error)
{
    struct error lines = {""}, ignored;
    struct faults faults = {.listen = tell_fault, .listener = &lines};
    struct checkpoint *checkpoint;
    if (checkpoint_examine(path, &checkpoint, &faults, &ignored) != OK && faults.needs_fetch)
        error_set(error,
                  "The model in %s cannot be loaded:%s\nIt is published so, and downloading it would not help. Look "
                  "for another upload.",
                  repo, lines.message);
    checkpoint_close(checkpoint);
}

static void hide_folder(const char *folder, struct error *error)
{
    struct file_path prefix = path_format("%s/", folder);
    size_t length = strlen(prefix.text);
    for (char *at = error->message; (at = strstr(at, prefix.text));)
        memmove(at, at + length, strlen(at + length) + 1);
}

static status open_stand_ins(struct remote *remote, remote_opener *open, void *context, struct error *error)
{
    const char *repo = remote->repository.name;
    log_line("%s is not on this machine. Reading its headers from %s.", remote->whereabouts->name.text,
             remote->hub.host);
    TRY(stand_ins_make(&remote->stand_ins, &remote->repository, error));
    TRY(headers_fetch(&remote->hub, repo, &remote->stand_ins, error));
    struct file_path path = stand_in_path(&remote->stand_ins, repo, remote->weights->path);
    if (!is_gguf(path.text))
        path = path_parent(path.text);

    log_redirect(log_unless_about, remote->stand_ins.top.text);
    status result = open(context, path.text, error);
    if (result == FAILED)
        blame_repository(path.text, repo, error);
    log_redirect(NULL, NULL);
    if (result == OK)
        return interrupt_check(error);
    hide_folder(remote->stand_ins.top.text, error);
    return result;
}

status open_from_hub(const struct whereabouts *whereabouts, struct download *download, remote_opener *open,
                     void *context, struct error *error)
{
    sigset_t signals = interrupt_hold();
    struct remote remote = {.whereabouts = whereabouts};
    status result = choose(&remote, error);
    if (result == OK)
        result = size_up(&remote, download, error);
    if (result == OK)
        result = open_stand_ins(&remote, open, context, error);
    stand_ins_remove(&remote.stand_ins);
    repository_free(&remote.repository);
    hub_close(&remote.hub);
    interrupt_release(&signals);
    return result;
}
