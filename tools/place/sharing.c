#include "tools/place/sharing.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "engine/cluster/rank.h"
#include "io/drive_probe.h"
#include "io/units.h"
#include "tools/interrupt.h"
#include "tools/load.h"
#include "tools/place/copying.h"
#include "tools/place/layouts.h"
#include "tools/place/target.h"
#include "tools/pull/files.h"
#include "tools/report.h"

/* ---- Rank 0 ---- */

static status read_until_interrupted(void *storage, uint32_t file, uint64_t offset, size_t bytes, uint8_t *blocks,
                                     struct error *error)
{
    TRY(interrupt_check(error));
    return source_in(storage).read(storage, file, offset, bytes, blocks, error);
}

static status supply(sluice_model *model, const struct arguments *arguments, struct error *error)
{
    status result =
        cluster_supply(model->cluster, (struct block_source){read_until_interrupted, &model->storage}, error);
    if (result == CANCELLED)
        error_set(error, "Interrupted. The same command%s resumes the copy.",
                  arguments->redeal ? ", without --redeal," : "");
    return result;
}

static status give(sluice_model *model, const struct arguments *arguments, struct error *error)
{
    if (!model->cluster)
        return FAIL(error, "%s is a dense model, with no experts to share out. Run it on one machine.",
                    model->checkpoint->name);
    interrupt_hold();
    if (!arguments->dry_run)
        TRY(supply(model, arguments, error));
    if (arguments->json)
        return print_json(json_pack("{sb so}", "dry_run", arguments->dry_run, "ranks", json_ranks(model)), error);
    for (uint32_t rank = 0; rank < model->cluster->link->rank_count; rank++) {
        sluice_rank_stats stats = sluice_get_rank_stats(model, rank);
        printf("Rank %u (%s): %s of experts, %s\n", rank, stats.host,
               size_text((uint64_t)(stats.share * (double)expert_bytes(&model->weights))).text,
               rank == 0            ? "in the model's files"
               : arguments->dry_run ? "not copied"
                                    : "copied and verified");
    }
    return OK;
}

status sharing_give(const struct arguments *arguments, struct error *error)
{
    sluice_model *model;
    TRY(open_model(arguments, arguments->dry_run ? SLUICE_CENSUS_READ : SLUICE_CENSUS_KEEP, &model, error));
    status result = give(model, arguments, error);
    sluice_close(model);
    return result;
}

/* ---- A member ---- */

#define SAMPLE_BYTES (64 * MIB)
#define PROBE_SECONDS 0.3

struct taking {
    const struct arguments *arguments;
    struct target target;
    int folder_fd; /* locked from the survey on, or two ranks with one folder would replace each other's parts */
};

/* There is nothing on the drive to read yet, so a file is written, which has a name only for a moment. */
static status time_folder(const char *folder, uint64_t bytes, double *bytes_per_s, struct error *error)
{
    struct file_path path = path_join(folder, "sluice-probe.XXXXXX");
    int fd = mkostemp(path.text, O_CLOEXEC);
    if (fd < 0)
        return fail_to_write(folder, error);
    unlink(path.text);
    path = path_format("/proc/self/fd/%d", fd);
    struct weight_file file = {.path = path.text, .bytes = bytes};
    errno = drive_write_sample(fd, bytes);
    status result = errno ? fail_to_write(folder, error) : weight_files_open(&file, 1, error);
    close(fd);
    TRY(result);
    result = drive_time_sample(IO_AUTO, &file, bytes, PROBE_SECONDS, bytes_per_s, error);
    weight_files_close(&file, 1);
    return result;
}

static status find_rate(const struct taking *taking, uint64_t room_bytes, double *bytes_per_s, struct error *error)
{
    const struct arguments *arguments = taking->arguments;
    const struct target *target = &taking->target;
    *bytes_per_s = profile_load(state_folder(arguments->state_dir).text, target->nearest.text).bytes_per_s;
    for (size_t d = 0; d < arguments->drives.count; d++) {
        struct drive_spec spec;
        TRY(drive_spec_parse(arguments->drives.items[d], &spec, error));
        if (spec.bytes_per_s > 0 && strcmp(spec.folder, target->folder.text) == 0)
            *bytes_per_s = spec.bytes_per_s;
    }
    uint64_t bytes = MAX(align_down(MIN(SAMPLE_BYTES, room_bytes), MIB), MIB);
    return *bytes_per_s > 0 ? OK : time_folder(target->nearest.text, bytes, bytes_per_s, error);
}

static status survey(void *context, const struct checkpoint *files, uint64_t *room_bytes, double *bytes_per_s,
                     struct error *error)
{
    struct taking *taking = context;
    const struct arguments *arguments = taking->arguments;
    struct target *target = &taking->target;
    if (arguments->to.count > 1)
        return MISUSE(
            error, "A rank's share goes to one --to. For further drives, copy that folder and name it with --drive.");
    TRY(target_parse(arguments->to.items[0], !arguments->dry_run, target, error));
    if (path_exists(path_join(target->folder.text, files->files->path).text))
        return MISUSE(error, "%s has the model's own files, so it needs no share. Name another folder with --to.",
                      target->folder.text);
    if (!arguments->dry_run && lock_folder(target->folder.text, &taking->folder_fd, error) != OK)
        return FAIL(error, "%s Ranks that see the same drive each need a --to of their own.", error->message);
    TRY(target_measure(target, files, error));
    *room_bytes = MIN(target_room_bytes(target, 1), target->free_bytes);
    return find_rate(taking, MIN(*room_bytes, checkpoint_bytes(files)), bytes_per_s, error);
}

static status fill(void *context, const sluice_model *model, const struct checkpoint *files, struct block_source source,
                   struct error *error)
{
    const struct taking *taking = context;
    struct part_layout *layouts = calloc(files->file_count, sizeof *layouts);
    uint32_t *is_own = calloc(all_expert_count(model) + 1, sizeof *is_own);
    for (size_t i = 0; is_own && i < all_expert_count(model); i++)
        is_own[i] = !model->weights.pages.foreign[i];
    status result = layouts && is_own
                        ? lay_out_parts(&model->weights.pages, is_own, 0, files, model->identity, layouts, error)
                        : FAIL_NO_MEMORY(error);
    struct filling filling = {taking->target.folder.text, taking->folder_fd, files, layouts, source,
                              model->state_folder.text};
    if (result == OK)
        result = fill_folder(&filling, error);
    for (size_t f = 0; layouts && f < files->file_count; f++)
        free(layouts[f].ranges);
    free(layouts);
    free(is_own);
    return result;
}

status sharing_take(const struct arguments *arguments, const sluice_options *options, struct error *error)
{
    struct taking taking = {.arguments = arguments, .folder_fd = -1};
    sluice_options bare = *options;
    bare.drive_count = 0; /* they may name the folder that is yet to be made */
    struct depot depot = {survey, fill, &taking};
    status result = cluster_attend(arguments->cluster, arguments->operand, &bare, &depot, error);
    if (taking.folder_fd >= 0)
        close(taking.folder_fd);
    return result;
}
