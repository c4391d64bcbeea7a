#include "engine/trunk/trunk.h"

#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "engine/drives.h"
#include "engine/trunk/folder.h"
#include "engine/trunk/making.h"
#include "io/host.h"
#include "io/log.h"

uint32_t trunk_file_number(const sluice_model *model)
{
    return (uint32_t)model->checkpoint->file_count;
}

static status choose(sluice_model *model, const sluice_options *options, struct error *error)
{
    struct trunk *trunk = &model->trunk;
    bool is_recalled;
    /* To go on without it would change the output. */
    if (choice_recall(model->state_folder.text, model->identity, &trunk->choice, &is_recalled, error) != OK &&
        !options->trunk)
        return FAIL(error, "The --trunk that was chosen for this model cannot be read. %s Or give --trunk.",
                    error->message);
    struct trunk_choice before = trunk->choice;
    trunk->origin = options->trunk ? TRUNK_GIVEN : is_recalled ? TRUNK_RECALLED : TRUNK_UNCHOSEN;
    if (options->trunk && (trunk->choice.grade = grade_named(options->trunk)) == GRADE_COUNT)
        return MISUSE(error, "--trunk takes exact, q8, q6 or q4, but got \"%s\".", options->trunk);
    trunk->folder_is_given = options->trunk_folder && *options->trunk_folder;
    if (trunk->folder_is_given)
        trunk->choice.folder = path_absolute(path_expand(options->trunk_folder).text);

    bool is_new = !is_recalled || trunk->choice.grade != before.grade ||
                  strcmp(trunk->choice.folder.text, before.folder.text) != 0;
    trunk->notes_choice = is_new && trunk->origin != TRUNK_UNCHOSEN && options->census == SLUICE_CENSUS_KEEP;
    trunk->folder = *trunk->choice.folder.text ? trunk->choice.folder
                                               : path_format("%s", state_join(model->state_folder.text, "trunks").text);
    return OK;
}

static void name_choice(const struct trunk *trunk)
{
    const char *name = grade_names[trunk->choice.grade];
    const char *since = trunk->origin == TRUNK_RECALLED ? ", as chosen earlier for this model," : "";
    if (trunk->layout.count > 0)
        log_line("--trunk %s%s quantizes the trunk, which changes the output. --trunk exact goes back.", name, since);
    else if (trunk->choice.grade != GRADE_EXACT)
        log_line("--trunk %s%s is skipped: it would make no matrix of this trunk smaller.", name, since);
    else if (trunk->origin == TRUNK_RECALLED)
        log_line("--trunk exact%s keeps the trunk as it is published.", since);
}

status trunk_open(sluice_model *model, const sluice_options *options, struct error *error)
{
    struct trunk *trunk = &model->trunk;
    trunk->thread_count = options->thread_count ? options->thread_count : host_core_count("");
    TRY(choose(model, options, error));
    TRY(trunk_lay_out(&model->blueprint, trunk->choice.grade, trunk_file_number(model), &trunk->layout, error));
    trunk->header = (struct trunk_header){.identity = model->identity,
                                          .files_stamp = model->files_stamp,
                                          .layout_hash = trunk->layout.hash,
                                          .file_bytes = trunk->layout.file_bytes};
    name_choice(trunk);
    return OK;
}

static void note_choice(sluice_model *model)
{
    if (model->trunk.notes_choice)
        choice_note(model->state_folder.text, model->identity, &model->trunk.choice);
    model->trunk.notes_choice = false;
}

/* The choice is noted before the work, so that a start without flags resumes it. */
static status make_unless_made(sluice_model *model, sluice_watcher watcher, struct error *error)
{
    bool is_whole;
    TRY(trunk_find(model, &model->trunk.header, &is_whole, error));
    if (is_whole)
        return OK;
    TRY(trunk_folder_check(model, error));
    note_choice(model);
    return trunk_make(model, &model->trunk.header, watcher, error);
}

static status provide_file(sluice_model *model, sluice_watcher watcher, struct error *error)
{
    struct trunk *trunk = &model->trunk;
    if (*trunk->choice.folder.text && !trunk->folder_is_given && !path_exists(trunk->folder.text))
        return FAIL(error,
                    "%s, which was chosen for this model's quantized trunk, is gone. Mount that drive, name a folder "
                    "with --trunk-dir, or give --trunk exact.",
                    trunk->folder.text);
    bool is_whole;
    TRY(trunk_find(model, &trunk->header, &is_whole, error));
    if (is_whole)
        return OK;
    int lock;
    TRY(trunk_lock(model, watcher, &lock, error));
    status result = make_unless_made(model, watcher, error);
    flock(lock, LOCK_UN); /* closing is not enough if the program has forked meanwhile */
    close(lock);
    return result;
}

status trunk_prepare(sluice_model *model, sluice_watcher watcher, struct error *error)
{
    struct trunk *trunk = &model->trunk;
    if (trunk->is_prepared)
        return OK;
    if (trunk->layout.count > 0) {
        TRY(provide_file(model, watcher, error));
        struct file_path path = trunk_path(model, trunk->choice.grade);
        struct checkpoint_file file = {path.text, trunk->layout.file_bytes};
        TRY(drives_add(&model->storage, &file, model->state_folder.text, model->io, error));
    } else if (trunk->folder_is_given) {
        log_line("--trunk-dir is skipped: the trunk is exact, and is read from the model's own files.");
    }
    note_choice(model);
    trunk->is_prepared = true;
    return OK;
}
