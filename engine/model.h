/* What stands behind a sluice_model, for the engine's own files and for the tools that measure it. */
#pragma once

#include <assert.h>

#include "engine/advice.h"
#include "engine/budget.h"
#include "engine/drafts/speculation.h"
#include "engine/pass.h"
#include "engine/text/tokenizer.h"
#include "engine/trunk/trunk.h"
#include "io/drive_spec.h"
#include "io/state.h"

struct sluice_model {
    /* From sluice_open(). */
    struct checkpoint *checkpoint;
    struct blueprint blueprint;
    struct tokenizer *tokenizer;
    struct chat *chat;
    struct advice advice;
    _Atomic(struct token_tree *) token_tree; /* NULL until a request has a grammar */
    struct trunk trunk;
    struct weights weights;
    struct processors processors;
    struct backend *backend; /* their home's */
    struct means means;      /* that the budget was made from */
    struct assumed_machine assumed;
    sluice_cluster *cluster; /* NULL on one machine */
    struct portion portion;
    struct budget budget;
    enum io_mode io;
    struct storage storage;
    struct state_path state_folder;
    uint64_t identity, files_stamp; /* of the files that were opened, whatever has their names by now */
    struct numa_choice numa;
    enum kv_type kv_type;
    struct lossy lossy;
    struct keeping keeping;
    bool sizes_its_batches; /* a long prompt may borrow from the cache for a larger one */
    bool scores_text;       /* see scoring.h */
    struct census *census;  /* NULL if it is ignored */
    struct speculation speculation;

    /* From sluice_load(). */
    struct pager *pager;
    struct workspace work;
    struct kv_store kv;
    struct layer_parts *parts;
    struct frequencies frequencies[TURNING_COUNT];
    struct pass pass;
    uint64_t tended_ns;                        /* when the system's memory was last looked at */
    uint64_t decoded_count, decode_read_bytes; /* as in sluice_stats */
    enum { MODEL_OPEN, MODEL_LOADED, MODEL_BROKEN } state;
};

/* The public types mirror the engine's, so that sluice.h can stand alone. */
static_assert(sizeof(sluice_error) == sizeof(struct error), "errors mirror each other");
static_assert((int)SLUICE_FAILED == (int)FAILED && (int)SLUICE_MISUSED == (int)MISUSED &&
                  (int)SLUICE_CANCELLED == (int)CANCELLED && (int)SLUICE_BUSY == (int)BUSY,
              "statuses mirror each other");

static inline struct error *inner_error(sluice_error *error)
{
    return (struct error *)(void *)error;
}

/* sluice_open(), with a plan for another machine. Such a model is only to be looked at, never loaded. */
status model_open_assuming(const char *path, const sluice_options *options, const struct assumed_machine *machine,
                           sluice_model **model, struct error *error);

/* For a member of a cluster, which opens its model in its own way. The first reads the options that are text, and fills
 * up to DRIVE_LIMIT `drives`. The second stands for sluice_load(), once the vectors are there. */
status model_read_options(sluice_model *model, const sluice_options *options, struct drive_spec *drives,
                          struct error *error);
status model_load_experts(sluice_model *model, struct error *error);

/* sluice_get_stats() without the process's peak, which takes a while to read. */
sluice_stats model_counts(const sluice_model *model);

/* Opens the processors, picks their home, and plans the memory. */
status model_place(sluice_model *model, const sluice_options *options, uint64_t peak_before_bytes, struct error *error);

/* Plans the memory of an open model afresh, on the same processors, around all that the process holds by now. */
status model_replan(sluice_model *model, const sluice_options *options, struct error *error);
