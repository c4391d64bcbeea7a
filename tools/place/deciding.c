#include <stdlib.h>
#include <string.h>

#include "io/log.h"
#include "io/topology.h"
#include "io/units.h"
#include "tools/place/job.h"
#include "tools/place/layouts.h"

_Static_assert((int)DRIVE_LIMIT == (int)PLACEMENT_DRIVE_LIMIT, "a placement has a place for every drive");

const struct drive_spec *place_spec(const struct place_job *job, const char *folder)
{
    for (unsigned s = 0; s < job->spec_count; s++)
        if (strcmp(job->specs[s].folder, folder) == 0)
            return &job->specs[s];
    return NULL;
}

/* `path` exists on that drive. */
static void add_drive(struct place_job *job, const char *folder, const char *path, uint64_t room_bytes)
{
    const struct drive_spec *spec = place_spec(job, folder);
    bool is_capped = spec && spec->bytes_per_s > 0;
    double rate = is_capped ? spec->bytes_per_s : profile_load(job->state_folder.text, path).bytes_per_s;
    const char *uncapped_source = rate > 0 ? "profile" : "assumed";
    uint64_t disk = topology_identity("", path);
    unsigned index = job->problem.drive_count++, reader = 0;
    job->drives[index] = (struct place_drive){
        .folder = folder, .rate_source = is_capped ? "cap" : uncapped_source, .disk = disk, .is_capped = is_capped};
    while (reader < index && (is_capped || job->drives[reader].is_capped || job->drives[reader].disk != disk))
        reader++;
    job->problem.drives[index] = (struct placement_drive){rate, room_bytes, reader};
    if (reader != index)
        log_line("%s is on the same disk as %s, so they count as one drive and copies there gain nothing.", folder,
                 job->drives[reader].folder);
}

/* Drives of unknown rate get the mean of the others. If none is known, any one rate gives the same gain. */
static void assume_rates(struct placement_problem *problem)
{
    double sum = 0, count = 0;
    for (unsigned d = 0; d < problem->drive_count; d++) {
        sum += problem->drives[d].bytes_per_s;
        count += problem->drives[d].bytes_per_s > 0;
    }
    for (unsigned d = 0; d < problem->drive_count; d++)
        if (problem->drives[d].bytes_per_s == 0)
            problem->drives[d].bytes_per_s = count > 0 ? sum / count : 1e9;
}

static void list_drives(struct place_job *job)
{
    for (uint32_t m = 0; m < job->storage.mount_count; m++)
        add_drive(job, job->storage.mounts[m].folder, job->storage.mounts[m].folder, 0);
    for (unsigned t = 0; t < job->target_count; t++) {
        const struct target *target = &job->targets[t];
        unsigned sharer_count = 0;
        for (unsigned other = 0; other < job->target_count; other++)
            sharer_count += job->targets[other].device == target->device;
        uint64_t room_bytes = target_room_bytes(target, sharer_count);
        uint64_t header_bytes = 2 * BLOCK_BYTES * job->storage.file_count;
        add_drive(job, target->folder.text, target->nearest.text, room_bytes - MIN(room_bytes, header_bytes));
    }
    assume_rates(&job->problem);
}

static size_t expert_total(const struct place_job *job)
{
    return (size_t)job->tally.shape.layer_count * job->tally.shape.expert_count;
}

/* `index` counts as `holders` does. */
static const struct page *page_of(const struct place_job *job, size_t index)
{
    return &job->weights.pages.pages[expert_page(&job->weights.pages, 0, 0) + index];
}

/* An expert that is cut between shards counts as lying where its first matrix does. */
static void list_experts(struct place_job *job)
{
    for (size_t i = 0; i < expert_total(job); i++) {
        const struct page *page = page_of(job, i);
        job->holders[i] =
            storage_holders(&job->storage, page->extents->file, page->extents->offset, page->extents->bytes);
        uint64_t bytes = page_room_offset(page, page->extent_count) + (uint64_t)page->extent_count * PART_RANGE_BYTES;
        uint64_t *most_bytes = &job->expert_bytes[i / job->tally.shape.expert_count];
        *most_bytes = MAX(*most_bytes, bytes);
    }
}

static status lay_out_target(struct place_job *job, unsigned target, struct error *error)
{
    unsigned index = job->storage.mount_count + target;
    struct place_drive *drive = &job->drives[index];
    for (size_t i = 0; i < expert_total(job); i++)
        drive->copy_count += job->holders[i] >> index & 1;
    if (drive->copy_count == 0)
        return FAIL(error, "%s has room for %s, too little for one expert. Make room, or give a larger --to DIR:SIZE.",
                    drive->folder, size_text(job->problem.drives[index].room_bytes).text);
    struct part_layout *layouts = layout_of(job, target, 0);
    TRY(lay_out_parts(&job->weights.pages, job->holders, index, job->checkpoint, job->identity, layouts, error));
    for (uint32_t file = 0; file < job->storage.file_count; file++)
        drive->copy_bytes += layouts[file].range_count ? layouts[file].file_bytes : 0;
    return OK;
}

/* Counts the earlier targets on its file system too. */
static status check_room(const struct place_job *job, unsigned target, struct error *error)
{
    const struct target *last = &job->targets[target];
    uint64_t needed_bytes = 0, free_bytes = 0;
    for (unsigned t = 0; t <= target; t++) {
        if (job->targets[t].device == last->device) {
            needed_bytes += job->drives[job->storage.mount_count + t].copy_bytes;
            free_bytes = MAX(free_bytes, job->targets[t].free_bytes);
        }
    }
    if (needed_bytes <= free_bytes)
        return OK;
    return FAIL(error,
                "The copies need %s on the drive of %s, which has %s. Make room, or give a smaller --to DIR:SIZE.",
                size_text(needed_bytes).text, last->folder.text, size_text(free_bytes).text);
}

status place_decide(struct place_job *job, struct error *error)
{
    if (job->storage.mount_count + job->target_count > DRIVE_LIMIT)
        return MISUSE(error, "sluice takes up to %d drives, the model's own among them. Give fewer.", DRIVE_LIMIT);
    job->expert_bytes = calloc(job->tally.shape.layer_count, sizeof *job->expert_bytes);
    job->holders = calloc(expert_total(job), sizeof *job->holders);
    job->layouts = calloc((size_t)job->target_count * job->storage.file_count, sizeof *job->layouts);
    if (!job->expert_bytes || !job->holders || !job->layouts)
        return FAIL_NO_MEMORY(error);
    job->problem = (struct placement_problem){.tally = &job->tally, .expert_bytes = job->expert_bytes};
    list_drives(job);
    list_experts(job);
    job->seconds_before = placement_read_seconds(&job->problem, job->holders);
    if (!placement_choose(&job->problem, job->holders))
        return FAIL_NO_MEMORY(error);
    job->seconds_after = placement_read_seconds(&job->problem, job->holders);
    if (job->seconds_before < 0 || job->seconds_after < 0)
        return FAIL_NO_MEMORY(error);
    for (unsigned t = 0; t < job->target_count; t++) {
        TRY(lay_out_target(job, t, error));
        TRY(check_room(job, t, error));
    }
    return OK;
}

void place_forget_decision(struct place_job *job)
{
    for (size_t i = 0; job->layouts && i < (size_t)job->target_count * job->storage.file_count; i++)
        free(job->layouts[i].ranges);
    free(job->layouts);
    free(job->holders);
    free(job->expert_bytes);
}
