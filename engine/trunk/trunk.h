/* --trunk: the matrices that every token uses, quantized once into a file of sluice's own. To the blueprint and the
 * pager that is one more of the model's files. docs/trunk.md describes it. */
#pragma once

#include "engine/sluice.h"
#include "engine/trunk/choice.h"
#include "engine/trunk/file.h"

struct trunk {
    struct trunk_choice choice;
    enum { TRUNK_UNCHOSEN, TRUNK_RECALLED, TRUNK_GIVEN } origin; /* of its grade */
    bool folder_is_given;
    bool notes_choice;       /* it is new, and this is no mere measurement */
    struct file_path folder; /* the choice's, or the one in the state folder */
    unsigned thread_count;
    struct trunk_layout layout;
    struct trunk_header header;
    bool is_prepared;
};

/* Settles the choice and logs it, and points the blueprint into the file. It writes nothing. The model has its identity
 * by now, and no pages yet. */
status trunk_open(sluice_model *model, const sluice_options *options, struct error *error);

/* Notes the choice, makes the file unless that is done, and adds it to the model's storage. */
status trunk_prepare(sluice_model *model, sluice_watcher watcher, struct error *error);

struct trunk_tally {
    uint64_t bytes, checksum;
};

/* The file is checked in two halves: what will be paged, before the pager is created, and the rest as the pager loads
 * it. The second does that loading for an exact trunk too. A damaged file is dropped. */
status trunk_check_paged(const sluice_model *model, sluice_watcher watcher, struct trunk_tally *tally,
                         struct error *error);
status trunk_load(const sluice_model *model, sluice_watcher watcher, struct trunk_tally paged, struct error *error);

/* It follows the model's own. */
uint32_t trunk_file_number(const sluice_model *model);

/* What the model computes with: a choice that makes no matrix smaller is exact. */
static inline enum grade trunk_grade(const struct trunk *trunk)
{
    return trunk->layout.count > 0 ? trunk->choice.grade : GRADE_EXACT;
}
