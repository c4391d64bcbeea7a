/* sluice pull: lists a repository, chooses a model's files, places them in the user's folders and fetches them. */
#include "tools/pull/pull.h"

#include <stdio.h>
#include <string.h>

#include "engine/format/locate.h"
#include "io/log.h"
#include "io/units.h"
#include "tools/interrupt.h"
#include "tools/pull/choosing.h"
#include "tools/pull/files.h"
#include "tools/pull/reference.h"
#include "tools/pull/transfer.h"

struct pull {
    struct reference reference;
    struct hub hub;
    struct repository repository;
    struct placing placing;
};

static status open_folders(struct pull *pull, const struct text_list *named, struct error *error)
{
    if (named->count > 0)
        return placing_open(&pull->placing, named, error);
    char models[PATH_MAX];
    TRY(models_folder(models, sizeof models, error));
    struct file_path folder = path_join(models, pull->reference.repo);
    TRY(placing_open(&pull->placing, &(struct text_list){{folder.text}, 1}, error));
    pull->placing.any_drive_will_do = true;
    return OK;
}

/* Written first, so that loading an unfinished download can name the command that finishes it. The model runs without
 * it, so a folder that cannot be written is no failure here. */
static void note_source(const struct pull *pull)
{
    struct file_path path = path_join(pull->placing.folders[0].path.text, SOURCE_FILE_NAME);
    struct error ignored;
    write_small_file(path.text, path_format("%s\n", pull->reference.repo).text, &ignored);
}

/* Returns the bytes to fetch. */
static uint64_t announce(const struct pull *pull)
{
    const struct placement *begin = pull->placing.placements, *end = begin + pull->placing.count;
    uint64_t missing_bytes = 0, cached_bytes = 0;
    size_t missing_count = 0;
    for (const struct placement *each = begin; each < end; each++) {
        if (*each->blob.text) {
            cached_bytes += each->file->size;
        } else if (each->at.kind <= FOUND_BEGUN) {
            missing_bytes += placement_missing_bytes(each);
            missing_count++;
        }
    }
    if (cached_bytes > 0)
        log_line("Taking %s from the Hugging Face cache.", size_text(cached_bytes).text);
    if (missing_count > 0)
        log_line("Fetching %s in %zu file%s from %s.", size_text(missing_bytes).text, missing_count,
                 missing_count == 1 ? "" : "s", pull->reference.repo);
    else if (cached_bytes == 0)
        log_line("Nothing to fetch: every file is already there.");
    return missing_bytes;
}

static status fetch_missing(struct pull *pull, struct error *error)
{
    const struct placement *begin = pull->placing.placements, *end = begin + pull->placing.count;
    struct transfers transfers = {.hub = &pull->hub, .repo = pull->reference.repo, .total_bytes = announce(pull)};
    transfers.progress = progress_begin("Fetching", PROGRESS_BYTES, 0);
    status result = OK;
    for (const struct placement *each = begin; each < end && result == OK; each++) {
        if (each->at.kind <= FOUND_BEGUN)
            result = transfer_file(&transfers, each, error);
        progress_end(&transfers.progress);
        if (result == OK)
            result = placing_link(&pull->placing, each, error);
    }
    return result;
}

/* A safetensors model is its folder, and a GGUF model its first shard. */
static void print_model(const struct pull *pull)
{
    const struct remote_file *first = NULL;
    for (size_t i = 0; i < pull->repository.count; i++) {
        const struct remote_file *file = &pull->repository.files[i];
        if (file->chosen && (!first || (is_weights(file->path) && !is_weights(first->path))))
            first = file;
    }
    if (!first)
        return;
    struct file_path path = placing_entry(&pull->placing, first);
    if (is_weights(first->path) && !is_gguf(first->path))
        path = path_parent(path.text);
    if (is_gguf(first->path) ? is_gguf_model(first->path) : is_weights(first->path))
        log_line("Ready. Try: sluice run %s -p \"Once upon a time\"", path_quote(path.text).text);
    puts(path.text);
}

static status carry_out(struct pull *pull, const struct arguments *arguments, struct patience patience,
                        struct error *error)
{
    TRY(reference_parse(arguments->operand, &pull->reference, error));
    TRY(hub_open(&pull->hub, patience, error));
    TRY(repository_list(&pull->hub, pull->reference.repo, &pull->repository, error));
    TRY(choose_files(&pull->repository, pull->reference.file.text, "pull", error));
    TRY(open_folders(pull, &arguments->to, error));
    TRY(placing_decide(&pull->placing, &pull->repository, error));
    note_source(pull);
    TRY(fetch_missing(pull, error));
    print_model(pull);
    return OK;
}

status pull_with_patience(const struct arguments *arguments, struct patience patience, struct error *error)
{
    sigset_t signals = interrupt_hold();
    struct pull pull = {0};
    status result = carry_out(&pull, arguments, patience, error);
    placing_free(&pull.placing);
    repository_free(&pull.repository);
    hub_close(&pull.hub);
    interrupt_release(&signals);
    if (result == CANCELLED)
        error_append(error, " What has arrived is kept: run the same command to go on.");
    return result;
}

status pull_command(const struct arguments *arguments, struct error *error)
{
    return pull_with_patience(arguments, USUAL_PATIENCE, error);
}
