/* sluice place: copies experts to further drives, so that every layer reads from all of them. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "engine/census_file.h"
#include "engine/drives.h"
#include "engine/identity.h"
#include "engine/places.h"
#include "io/log.h"
#include "io/units.h"
#include "tools/arguments.h"
#include "tools/interrupt.h"
#include "tools/place/copying.h"
#include "tools/place/job.h"
#include "tools/report.h"

static bool is_target(const struct place_job *job, const char *folder)
{
    for (unsigned t = 0; t < job->target_count; t++)
        if (strcmp(job->targets[t].folder.text, folder) == 0)
            return true;
    return false;
}

/* The targets come first, as --drive may name a folder that --to creates. */
static status read_folders(struct place_job *job, const struct arguments *arguments, struct error *error)
{
    if (arguments->to.count > PLACE_LIMIT || arguments->drives.count > DRIVE_LIMIT)
        return MISUSE(error, "sluice takes up to %d drives. Give fewer --to and --drive flags.", DRIVE_LIMIT);
    for (; job->target_count < arguments->to.count; job->target_count++) {
        struct target *target = &job->targets[job->target_count];
        TRY(target_parse(arguments->to.items[job->target_count], !arguments->dry_run, target, error));
        if (is_target(job, target->folder.text))
            return MISUSE(error, "--to names %s twice. Keep one.", target->folder.text);
    }
    for (; job->spec_count < arguments->drives.count; job->spec_count++)
        TRY(drive_spec_parse(arguments->drives.items[job->spec_count], &job->specs[job->spec_count], error));
    return OK;
}

static status read_model(struct place_job *job, const char *model, struct error *error)
{
    struct drive_folders folders = drive_folders(job->specs, job->spec_count);
    TRY(checkpoint_open_spread(model, folders.items, &job->checkpoint, error));
    TRY(blueprint_read(job->checkpoint, &job->blueprint, error));
    const struct shape *shape = &job->blueprint.shape;
    if (shape->expert_count == 0)
        return FAIL(error, "%s is a dense model, with no experts to place. Copy it whole, and name that with --drive.",
                    job->checkpoint->name);
    TRY(weights_lay_out(&job->blueprint, &job->weights, error));
    TRY(model_identity(job->checkpoint, &job->blueprint, &job->identity, error));
    struct census_file census = {
        job->state_folder.text, job->identity, {routed_layer_count(shape), shape->expert_count, shape->top_k}};
    return tally_create(&job->tally, census.shape) ? census_file_read(&census, &job->tally, error)
                                                   : FAIL_NO_MEMORY(error);
}

static status open_originals(struct place_job *job, struct error *error)
{
    struct drive_spec others[DRIVE_LIMIT];
    struct drives_setup setup = {
        .checkpoint = job->checkpoint, .specs = others, .state_folder = job->state_folder.text, .ignores_parts = true};
    for (unsigned s = 0; s < job->spec_count; s++)
        if (!is_target(job, job->specs[s].folder))
            others[setup.spec_count++] = job->specs[s];
    return drives_open(&setup, &job->storage, error);
}

static void print_decision(const struct place_job *job)
{
    printf("Predicted gain: experts are read %.2f times as fast, when none is cached.\n",
           job->seconds_before / job->seconds_after);
    if (tally_tokens(&job->tally) > 0)
        printf("They were chosen by a census of %s.\n", count_text(tally_tokens(&job->tally), "token").text);
    else
        puts("There is no census yet, so all experts count as equally used.");
    for (unsigned d = 0; d < job->problem.drive_count; d++) {
        const struct place_drive *drive = &job->drives[d];
        if (drive->copy_count)
            printf("%s: %" PRIu64 " experts, %s; ", drive->folder, drive->copy_count,
                   size_text(drive->copy_bytes).text);
        else
            printf("%s: the model's files; ", drive->folder);
        if (strcmp(drive->rate_source, "assumed") == 0)
            puts("assumed to be as fast as the others (`sluice drives` measures it)");
        else
            printf("%.2f GB/s by its %s\n", job->problem.drives[d].bytes_per_s * 1e-9, drive->rate_source);
    }
    fflush(stdout);
}

static json_t *decision_json(const struct place_job *job, bool is_dry_run)
{
    json_t *drives = json_array();
    for (unsigned d = 0; d < job->problem.drive_count; d++) {
        const struct place_drive *drive = &job->drives[d];
        json_array_append_new(
            drives, json_pack("{so sf ss sI sI}", "folder", json_lenient_string(drive->folder, strlen(drive->folder)),
                              "bytes_s", job->problem.drives[d].bytes_per_s, "rate_source", drive->rate_source,
                              "experts", (json_int_t)drive->copy_count, "bytes", (json_int_t)drive->copy_bytes));
    }
    return json_pack("{sf sI sb so}", "predicted_gain", job->seconds_before / job->seconds_after, "census_tokens",
                     (json_int_t)tally_tokens(&job->tally), "dry_run", is_dry_run, "drives", drives);
}

static status fill(const struct place_job *job, unsigned target, struct error *error)
{
    struct filling filling = {job->targets[target].folder.text, .files = job->checkpoint, layout_of(job, target, 0),
                              source_in(&job->storage), job->state_folder.text};
    TRY(lock_folder(filling.folder, &filling.folder_fd, error));
    status result = fill_folder(&filling, error);
    close(filling.folder_fd);
    return result;
}

static status place(struct place_job *job, const struct arguments *arguments, struct error *error)
{
    job->state_folder = state_folder(arguments->state_dir);
    TRY(read_folders(job, arguments, error));
    TRY(read_model(job, arguments->operand, error));
    for (unsigned t = 0; t < job->target_count; t++)
        TRY(target_survey(&job->targets[t], job->checkpoint, error));
    TRY(open_originals(job, error));
    TRY(place_decide(job, error));
    if (!arguments->json)
        print_decision(job);
    else if (!arguments->dry_run)
        log_line("Predicted gain: %.2f times.", job->seconds_before / job->seconds_after);

    sigset_t signals = interrupt_hold();
    status result = OK;
    for (unsigned t = 0; t < job->target_count && !arguments->dry_run && result == OK; t++)
        result = fill(job, t, error);
    interrupt_release(&signals);
    return result == OK && arguments->json ? print_json(decision_json(job, arguments->dry_run), error) : result;
}

status place_command(const struct arguments *arguments, struct error *error)
{
    struct place_job *job = calloc(1, sizeof *job);
    if (!job)
        return FAIL_NO_MEMORY(error);
    status result = place(job, arguments, error);
    place_forget_decision(job);
    drives_close(&job->storage);
    tally_free(&job->tally);
    weights_free(&job->weights, NULL);
    blueprint_free(&job->blueprint);
    checkpoint_close(job->checkpoint);
    free(job);
    return result;
}
