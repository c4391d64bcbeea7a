/* One run of `sluice place`. In the problem, the drives that hold the model come first, and then the targets. */
#pragma once

#include "engine/part.h"
#include "engine/weights.h"
#include "io/drive_spec.h"
#include "io/state.h"
#include "policy/placement.h"
#include "tools/place/target.h"

struct place_drive {
    const char *folder;
    const char *rate_source; /* "cap", "profile" or "assumed" */
    uint64_t disk;           /* its topology's identity */
    bool is_capped;
    uint64_t copy_bytes, copy_count; /* the parts' size, and the experts in them */
};

struct place_job {
    struct target targets[DRIVE_LIMIT];
    struct drive_spec specs[DRIVE_LIMIT];
    unsigned target_count, spec_count;
    struct state_path state_folder;
    struct checkpoint *checkpoint;
    struct blueprint blueprint;
    struct weights weights;
    uint64_t identity;
    struct storage storage;
    struct tally tally;

    /* What place_decide() adds. */
    struct placement_problem problem;
    struct place_drive drives[DRIVE_LIMIT];
    uint64_t *expert_bytes;
    uint32_t *holders;
    struct part_layout *layouts; /* for each target, one for each file */
    double seconds_before, seconds_after;
};

static inline struct part_layout *layout_of(const struct place_job *job, unsigned target, uint32_t file)
{
    return &job->layouts[(size_t)target * job->storage.file_count + file];
}

/* The spec of a folder; NULL if --drive does not name it. */
const struct drive_spec *place_spec(const struct place_job *job, const char *folder);

/* Chooses the copies, lays out the parts, checks that they fit and predicts the gain. It writes nothing. */
status place_decide(struct place_job *job, struct error *error);
void place_forget_decision(struct place_job *job);
