/* Turns the options and the machine into a plan for all of the process's memory, or says why there is none. */
#pragma once

#include "engine/sluice.h"
#include "engine/weights.h"
#include "engine/workspace.h"

/* What the machine has, measured once the headers are read and the back end is open. */
struct means {
    uint64_t available_bytes; /* counting what the process holds */
    uint64_t resident_bytes;
    uint64_t opening_peak_bytes; /* the most that it held while reading the headers */
    uint64_t backend_host_bytes;
    uint64_t card_bytes; /* 0 to compute on the CPU */
    bool scores_text;    /* passes will want the logits of many rows */
};

/* The most tokens of one answer that go into a step: the sampled one, and those that a grammar forces. */
enum { STEP_TOKEN_LIMIT = 16 };

struct budget {
    uint64_t ram_bytes, vram_bytes;
    uint64_t program_bytes; /* RAM for all but the work buffers and the tier */
    uint64_t margin_bytes;  /* left to the system */
    double pin_share;
    uint32_t context_tokens;
    uint64_t kv_block_bytes;
    uint64_t state_bytes;        /* of all local layers, for one sequence at one length; 0 if there are none */
    uint32_t state_count;        /* one for each request, and the rest for passes and snapshots */
    uint64_t context_room_bytes; /* how much larger a context could have been planned */
    uint32_t parallel;
    bool scores_text;
    struct workspace_limits work_limits;
    /* With several requests, short prompts and answers run while a long prompt pauses. These have no rows otherwise. */
    struct workspace_limits side_limits, step_limits;
    struct workspace_size work_size; /* of all three */
    struct tier_plan ram, vram;      /* the second is empty on the CPU */
};

status budget_make(const struct weights *weights, enum kv_type kv_type, const sluice_options *options,
                   const struct means *means, struct budget *budget, struct error *error);
void budget_free(struct budget *budget);

/* Fails, with flags that would do, if a sequence of that length does not fit. */
status budget_check_length(const struct budget *budget, const struct shape *shape, size_t token_count,
                           struct error *error);

/* The weights without padding. */
uint64_t trunk_bytes(const struct weights *weights);
uint64_t expert_bytes(const struct weights *weights);
