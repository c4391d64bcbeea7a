/* sluice census: shows, exports, resets and imports the record of which experts a model uses. */
#include <inttypes.h>
#include <sys/stat.h>

#include "engine/census_file.h"
#include "engine/identity.h"
#include "io/log.h"
#include "io/units.h"
#include "tools/arguments.h"
#include "tools/census/summary.h"
#include "tools/spread.h"

struct job {
    const struct arguments *arguments;
    const struct checkpoint *checkpoint;
    struct census_subject subject;
    struct census_file file;
    struct tally tally; /* the stored one, but while an import is on its way */
};

static bool is_same_file(const char *one, const char *other)
{
    struct stat a, b;
    return stat(one, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

static status export(const struct job *job, struct error *error)
{
    const char *path = job->arguments->export;
    bool is_taken = is_same_file(path, census_file_path(&job->file).text);
    for (size_t i = 0; i < job->checkpoint->file_count; i++)
        is_taken |= is_same_file(path, job->checkpoint->files[i].path);
    if (is_taken)
        return MISUSE(error, "--export would overwrite %s, which holds the model or its census. Name another file.",
                      path);
    TRY(census_export(path, &job->subject, &job->tally, error));
    log_line("Exported the census of %s to %s.", count_text(tally_tokens(&job->tally), "token").text, path);
    return OK;
}

static void replace_tally(struct tally *stored, const struct tally *other)
{
    tally_clear(stored);
    tally_add(stored, other);
}

/* With --reset it is still one write, so that the old census goes only as the new one arrives. */
static status import(struct job *job, struct error *error)
{
    const struct arguments *arguments = job->arguments;
    bool is_foreign;
    TRY(census_import(arguments->import, &job->subject, &job->tally, &is_foreign, error));
    TRY(census_file_update(&job->file, arguments->reset ? replace_tally : tally_add, &job->tally, error));
    if (is_foreign)
        log_line("%s was counted on other weights of this shape, such as another quantization. If they are of an "
                 "unrelated model, --reset forgets it.",
                 arguments->import);
    log_line("Imported %s from %s%s.", count_text(tally_tokens(&job->tally), "token").text, arguments->import,
             arguments->reset ? ", in place of the old census" : "");
    return OK;
}

static status reset(const struct job *job, struct error *error)
{
    TRY(census_file_remove(&job->file, error));
    log_line("Reset the census, which had counted %s.", count_text(tally_tokens(&job->tally), "token").text);
    return OK;
}

static status work(struct job *job, struct error *error)
{
    const struct arguments *arguments = job->arguments;
    TRY(census_file_read(&job->file, &job->tally, error));
    if (arguments->export)
        TRY(export(job, error));
    if (arguments->import || arguments->reset) {
        TRY(arguments->import ? import(job, error) : reset(job, error));
        TRY(census_file_read(&job->file, &job->tally, error));
    }
    return print_census(&job->subject, census_file_path(&job->file).text, &job->tally, arguments->json, error);
}

static status work_on(const struct arguments *arguments, const struct checkpoint *checkpoint,
                      const struct blueprint *blueprint, struct error *error)
{
    uint64_t identity;
    TRY(model_identity(checkpoint, blueprint, &identity, error));
    struct state_path folder = state_folder(arguments->state_dir);
    struct tally_shape shape = {routed_layer_count(&blueprint->shape), blueprint->shape.expert_count,
                                blueprint->shape.top_k};
    struct job job = {
        .arguments = arguments,
        .checkpoint = checkpoint,
        .subject = {checkpoint->name, blueprint->family, identity},
        .file = {folder.text, identity, shape},
        .tally = {.shape = shape},
    };
    if (shape.expert_count == 0 && (arguments->export || arguments->import || arguments->reset))
        return FAIL(error,
                    "%s is a dense model, which has no census to export, import or reset. Name one with experts.",
                    checkpoint->name);
    if (shape.expert_count == 0)
        return print_census(&job.subject, NULL, &job.tally, arguments->json, error);
    status result = tally_create(&job.tally, shape) ? work(&job, error) : FAIL_NO_MEMORY(error);
    tally_free(&job.tally);
    return result;
}

status census_command(const struct arguments *arguments, struct error *error)
{
    struct checkpoint *checkpoint;
    TRY(open_spread_model(arguments, &checkpoint, error));
    struct blueprint blueprint;
    status result = blueprint_read(checkpoint, &blueprint, error);
    if (result == OK) {
        result = work_on(arguments, checkpoint, &blueprint, error);
        blueprint_free(&blueprint);
    }
    checkpoint_close(checkpoint);
    return result;
}
