/* Keeps account of what is wrong with a checkpoint's tensors, for one message with an example of each kind. */
#pragma once

#include "engine/format/checkpoint.h"
#include "engine/models/objections.h"
#include "engine/models/roles.h"

enum flaw {
    MISSING,
    MISSHAPEN,
    UNDECLARED,
    FOREIGN,
    ILL_SCALED,
    ILL_FITTING,
    NOT_MULTIPLIED,
    NOT_WHOLE,
    TURNED,
    UNCLAIMED,
    FLAW_COUNT
};

enum { KIND_LIMIT = 64 };

/* Tensors with one flaw. Those whose names differ only in numbers are of one kind, and the first stands for all. */
struct offenders {
    size_t count, kind_count;
    uint64_t kinds[KIND_LIMIT];
    struct error examples;
};

/* Starts zeroed. */
struct flaws {
    struct offenders offenders[FLAW_COUNT];
    bool muted; /* a fused tensor is met twice, and counts once */
};

/* Returns the text to go on with if the tensor was taken as an example, or else NULL. */
struct error *blame(struct flaws *flaws, enum flaw flaw, const char *name);
void blame_shape(struct flaws *flaws, enum flaw flaw, const struct tensor *tensor, struct dimensions wanted);
void blame_type(struct flaws *flaws, enum flaw flaw, const struct tensor *tensor);

/* One objection for each flaw that was found. */
void flaws_report(const struct flaws *flaws, struct objections *objections);
