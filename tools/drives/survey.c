#include "tools/drives/survey.h"

#include <stdlib.h>
#include <string.h>

#include "io/log.h"
#include "io/profile.h"
#include "io/state.h"

static status try_ring(struct survey *survey, const char *io, struct error *error)
{
    if (io_mode_named(io) == IO_THREADS)
        return OK;
    struct drive *drive;
    TRY(drive_open(io_mode_named(io), RING_PLAIN, &drive, error));
    survey->has_ring = strcmp(drive->name, way_name(WAY_THREADS)) != 0;
    drive->ops->close(drive);
    return OK;
}

static status open_probe(const char *root, struct surveyed_drive *drive, struct error *error)
{
    TRY(weight_files_open(drive->files, drive->file_count, error));
    status result = probe_open(root, drive->files, drive->file_count, PROBE_MEMORY_BYTES, &drive->probe, error);
    if (result != OK)
        weight_files_close(drive->files, drive->file_count);
    return result;
}

static void save(struct surveyed_drive *drive, const char *state_dir, struct error *error)
{
    if (drive->cap_bytes_per_s > 0 || measured_a_cache(drive))
        return;
    const struct probe_result *best = best_result(drive);
    enum ring_mode mode = drive->best_way == WAY_THREADS ? RING_PLAIN : (enum ring_mode)drive->best_way;
    struct drive_profile profile = {best->request_bytes, best->depth, mode, best->bytes_per_s};
    drive->saved = profile_save(state_folder(state_dir).text, drive->files[0].path, &profile, error) == OK;
    if (!drive->saved)
        log_line("%s", error->message);
}

status survey_run(const char *root, const struct arguments *arguments, struct survey **result, struct error *error)
{
    struct survey *survey = *result = calloc(1, sizeof *survey);
    if (!survey)
        return FAIL_NO_MEMORY(error);
    survey->root = root;
    survey->seconds_each = arguments->seconds;
    TRY(survey_find_drives(survey, arguments, error));
    TRY(try_ring(survey, arguments->io, error));
    for (size_t d = 0; d < survey->drive_count; d++)
        TRY(open_probe(root, &survey->drives[d], error));
    TRY(survey_measure(survey, error));
    for (size_t d = 0; d < survey->drive_count; d++)
        save(&survey->drives[d], arguments->state_dir, error);
    return OK;
}

void survey_free(struct survey *survey)
{
    for (size_t d = 0; survey && d < survey->drive_count; d++) {
        struct surveyed_drive *drive = &survey->drives[d];
        if (drive->probe)
            weight_files_close(drive->files, drive->file_count);
        probe_close(drive->probe);
        for (size_t f = 0; f < drive->file_count; f++)
            free((char *)drive->files[f].path);
    }
    free(survey);
}

struct survey_total survey_total(const struct survey *survey)
{
    struct survey_total total = {0};
    for (const struct surveyed_drive *drive = survey->drives; drive < survey->drives + survey->drive_count; drive++) {
        total.alone_bytes_per_s += best_result(drive)->bytes_per_s;
        total.together_bytes_per_s += drive->together_bytes_per_s;
        total.emulated |= drive->cap_bytes_per_s > 0;
        total.cached |= measured_a_cache(drive);
    }
    return total;
}
