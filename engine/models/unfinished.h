/* Tells of an unfinished download whose file names carry no total, where only absent tensors show it. */
#pragma once

#include "engine/models/family.h"
#include "engine/models/objections.h"

/* Which weights were looked for in vain. Starts zeroed. */
struct absences {
    struct layer_set with_some, without_some;
    bool of_model;   /* one that is in no layer */
    bool of_indexer; /* these two lie in different series of files */
    bool of_others;
};

void absences_note(struct absences *absences, enum role role, uint32_t layer, bool is_absent);

/* Objects, and returns true, if any are absent and the files are numbered as colibri does it. */
bool object_if_unfinished(const struct checkpoint *checkpoint, const struct family *family,
                          const struct absences *absences, struct objections *objections);
