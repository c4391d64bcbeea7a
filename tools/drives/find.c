/* Turns MODEL and each --drive into files, sorted by the drive that they lie on. */
#include <errno.h>
#include <fts.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/budget.h"
#include "io/drive_spec.h"
#include "io/log.h"
#include "tools/drives/survey.h"
#include "tools/spread.h"

struct finder {
    struct survey *survey;
    struct drive_spec specs[REPEAT_LIMIT + 1]; /* the model's folder, then the others, each once */
    size_t spec_count;
};

static struct surveyed_drive *drive_for(struct survey *survey, const struct drive_spec *spec, const char *path)
{
    uint64_t identity = topology_identity(survey->root, path);
    struct surveyed_drive *drive = survey->drives;
    for (; drive < survey->drives + survey->drive_count; drive++)
        if (spec->bytes_per_s > 0 ? strcmp(drive->folder, spec->folder) == 0
                                  : drive->cap_bytes_per_s == 0 && drive->identity == identity)
            return drive;
    if (survey->drive_count == SURVEY_DRIVE_LIMIT)
        return NULL;
    survey->drive_count++;
    drive->identity = identity;
    drive->cap_bytes_per_s = spec->bytes_per_s;
    memcpy(drive->folder, spec->folder, sizeof drive->folder);
    /* A link may lead to another drive. */
    if (spec->bytes_per_s == 0 && identity != topology_identity(survey->root, spec->folder) &&
        realpath(path, drive->folder))
        *strrchr(drive->folder, '/') = '\0';
    return drive;
}

/* Of more files than fit, the largest are kept. */
static status add_file(struct survey *survey, const struct drive_spec *spec, const char *path, uint64_t bytes,
                       struct error *error)
{
    struct surveyed_drive *drive = drive_for(survey, spec, path);
    if (!drive)
        return MISUSE(error, "At most %d drives can be measured at once. Name fewer.", SURVEY_DRIVE_LIMIT);
    drive->file_count += drive->file_count < SURVEY_FILE_LIMIT;
    struct weight_file *smallest = drive->files;
    for (size_t f = 1; f < drive->file_count; f++)
        smallest = drive->files[f].bytes <= smallest->bytes ? &drive->files[f] : smallest;
    if (smallest->path && smallest->bytes >= bytes)
        return OK;
    free((char *)smallest->path);
    *smallest = (struct weight_file){.path = strdup(path), .bytes = bytes};
    return smallest->path ? OK : FAIL_NO_MEMORY(error);
}

static status add_large_files(struct survey *survey, const struct drive_spec *spec, const char *path,
                              struct error *error)
{
    FTS *tree = fts_open((char *[]){(char *)path, NULL}, FTS_LOGICAL | FTS_XDEV, NULL);
    if (!tree)
        return FAIL(error, "Cannot list %s: %s. Check the path and its permissions.", path, strerror(errno));
    status result = OK;
    bool found = false;
    for (const FTSENT *entry; result == OK && (entry = fts_read(tree));) {
        if (entry->fts_info != FTS_F || (uint64_t)entry->fts_statp->st_size < MIB || access(entry->fts_path, R_OK) != 0)
            continue;
        result = add_file(survey, spec, entry->fts_path, (uint64_t)entry->fts_statp->st_size, error);
        found = true;
    }
    fts_close(tree);
    return found ? result
                 : FAIL(error,
                        "There is no readable, ordinary file of 1 MiB or more at %s, and drives are measured by "
                        "reading. Put the model or another large file there.",
                        path);
}

static status add_spec(struct finder *finder, const char *text, struct error *error)
{
    struct drive_spec spec, *known = finder->specs;
    TRY(drive_spec_parse(text, &spec, error));
    while (known < finder->specs + finder->spec_count && strcmp(known->folder, spec.folder) != 0)
        known++;
    if (known->bytes_per_s > 0 && spec.bytes_per_s > 0 && known->bytes_per_s != spec.bytes_per_s)
        return MISUSE(error, "--drive gives %s two rates. Keep one.", spec.folder);
    if (known->bytes_per_s == 0)
        *known = spec;
    finder->spec_count += known == finder->specs + finder->spec_count;
    return OK;
}

static status list_folders(struct finder *finder, const char *model_path, const struct text_list *drives,
                           struct error *error)
{
    char path[PATH_MAX];
    struct stat info;
    snprintf(path, sizeof path, "%s", model_path);
    if (stat(path, &info) != 0 || !realpath(S_ISDIR(info.st_mode) ? path : dirname(path), finder->specs[0].folder))
        return FAIL(error, "Cannot find %s: %s. Check the path.", model_path, strerror(errno));
    finder->spec_count = 1;
    for (size_t i = 0; i < drives->count; i++)
        TRY(add_spec(finder, drives->items[i], error));
    return OK;
}

static void weigh_token(struct survey *survey, const struct checkpoint *checkpoint, struct error *error)
{
    struct blueprint blueprint = {0};
    struct weights weights = {0};
    if (blueprint_read(checkpoint, &blueprint, error) == OK && weights_lay_out(&blueprint, &weights, error) == OK) {
        const struct shape *shape = &blueprint.shape;
        survey->has_experts = shape->expert_count > 0;
        survey->token_bytes =
            survey->has_experts ? expert_bytes(&weights) / shape->expert_count * shape->top_k : trunk_bytes(&weights);
    } else {
        log_line("sluice cannot run %s, so there are no figures for a token. `sluice plan` says why.",
                 checkpoint->name);
    }
    weights_free(&weights, NULL);
    blueprint_free(&blueprint);
}

static bool is_in_further_folder(const struct finder *finder, const char *path)
{
    for (const struct drive_spec *spec = finder->specs + 1; spec < finder->specs + finder->spec_count; spec++) {
        size_t length = strlen(spec->folder);
        if (strncmp(path, spec->folder, length) == 0 && strrchr(path, '/') == path + length)
            return true;
    }
    return false;
}

static status add_model(struct finder *finder, const struct checkpoint *checkpoint, const struct text_list *drives,
                        struct error *error)
{
    weigh_token(finder->survey, checkpoint, error);
    TRY(list_folders(finder, checkpoint->folder, drives, error));
    for (const struct checkpoint_file *file = checkpoint->files; file < checkpoint->files + checkpoint->file_count;
         file++)
        if (!is_in_further_folder(finder, file->path)) /* those are searched later */
            TRY(add_file(finder->survey, finder->specs, file->path, file->bytes, error));
    return OK;
}

static status add_operand(struct finder *finder, const struct arguments *arguments, struct error *error)
{
    struct checkpoint *checkpoint;
    status result = open_spread_model(arguments, &checkpoint, error);
    if (result == OK) {
        result = add_model(finder, checkpoint, &arguments->drives, error);
        checkpoint_close(checkpoint);
    } else if (access(arguments->operand, F_OK) == 0) {
        TRY(list_folders(finder, arguments->operand, &arguments->drives, error));
        TRY(add_large_files(finder->survey, finder->specs, arguments->operand, error));
        log_line("%s is not one whole model, so there are no figures for a token.", arguments->operand);
        return OK;
    }
    return result;
}

status survey_find_drives(struct survey *survey, const struct arguments *arguments, struct error *error)
{
    struct finder finder = {.survey = survey};
    TRY(add_operand(&finder, arguments, error));
    for (size_t s = 1; s < finder.spec_count; s++) {
        size_t count_before = survey->drive_count;
        TRY(add_large_files(survey, &finder.specs[s], finder.specs[s].folder, error));
        if (survey->drive_count == count_before)
            log_line("%s is on the same device as an earlier folder: they count as one drive.", finder.specs[s].folder);
    }
    return OK;
}
