/* Turns the options and the machine into a plan for all of the process's memory, or says why there is none. */
#pragma once

#include "engine/processors.h"
#include "engine/sluice.h"
#include "engine/workspace.h"

/* What a rank of a cluster has of the model. All is zero on one machine. */
struct portion {
    bool is_of_cluster;
    bool has_only_experts; /* and so no context */
    double foreign_share;  /* of the experts */
    uint32_t row_count;    /* of the largest pass, once the ranks have agreed on that */
};

/* What the machine has, measured once the headers are read and the back ends are open. */
struct means {
    uint64_t available_bytes; /* counting what the process holds */
    uint64_t resident_bytes;
    uint64_t opening_peak_bytes; /* the most that it held while reading the headers */
    uint64_t backend_host_bytes;
    struct card_means {
        uint64_t free_bytes, driver_bytes;
    } cards[CARD_LIMIT];
    unsigned card_count;
    bool trunk_is_on_card; /* the first; otherwise they take only experts */
    bool scores_text;      /* passes will want the logits of many rows */
    uint32_t draft_count;  /* that a step may have */
    bool has_drafter;
    struct portion portion;
};

/* Another machine, to plan for in place of this one. What is zero stays as it is here. */
struct assumed_machine {
    uint64_t ram_bytes; /* all of it is free, as is the cards' */
    uint64_t vram_bytes[CARD_LIMIT];
    unsigned card_count;
    bool cards_take_only_experts;
    bool has_drives;
    double drive_bytes_per_s; /* of those together; 0 if it is unknown */
};

/* Of an assumed card: what its driver takes, and how fast it goes through weights, which is a modest card's rate. */
#define ASSUMED_DRIVER_BYTES (400 * MIB)
#define ASSUMED_CARD_BYTES_PER_S 250e9

void means_assume(struct means *means, const struct assumed_machine *machine);

/* The most tokens of one answer that go into a step: the sampled one, and those that a grammar forces. */
enum { STEP_TOKEN_LIMIT = 16 };

struct card_budget {
    uint64_t limit_bytes;
    uint64_t fixed_bytes; /* for all but the tier: the driver, vectors and buffers */
    struct tier_plan tier;
};

struct budget {
    uint64_t ram_bytes;
    uint64_t program_bytes; /* RAM for all but the work buffers and the tier */
    uint64_t fixed_bytes;   /* the same with those buffers that lie in RAM */
    uint64_t margin_bytes;  /* left to the system */
    double pin_share;
    uint32_t context_tokens;
    uint64_t kv_block_bytes;
    uint64_t state_bytes;        /* of all local layers, for one sequence at one length; 0 if there are none */
    uint32_t state_count;        /* one for each request, and the rest for passes and snapshots */
    uint64_t context_room_bytes; /* how much larger a context could have been planned */
    uint32_t parallel;
    bool scores_text, has_only_experts;
    uint32_t draft_count;
    uint32_t draft_state_count; /* of the states, those that drafts may take from snapshots */
    struct workspace_limits work_limits;
    /* With several requests, short prompts and answers run while a long prompt pauses. These have no rows otherwise. */
    struct workspace_limits side_limits, step_limits;
    struct workspace_size work_size; /* of all three */
    struct outpost_limits outpost_limits;
    struct tier_plan ram;
    struct card_budget cards[CARD_LIMIT];
    unsigned card_count;
    bool trunk_is_on_card;
    double vram_share; /* of the experts, that the cards hold together */
};

/* A step has several answers, or one with drafts. */
static inline uint32_t step_logit_rows(const struct budget *budget)
{
    return MAX(budget->parallel, 1 + budget->draft_count);
}

/* The tier that the context borrows from. */
static inline const struct tier_plan *budget_home(const struct budget *budget)
{
    return budget->trunk_is_on_card ? &budget->cards->tier : &budget->ram;
}

/* Of the experts, that some tier can hold. */
static inline double budget_cached_share(const struct budget *budget)
{
    return joint_share(budget->ram.cache_share, budget->vram_share);
}

status budget_make(const struct weights *weights, enum kv_type kv_type, const sluice_options *options,
                   const struct means *means, struct budget *budget, struct error *error);
/* For a drafter, on the CPU: what it takes to hold its trunk, that share of its experts and its context, and to fork
 * one sequence. The options give the batch, the context and the share; `ram_bytes` is the result. */
status budget_make_drafter(const struct weights *weights, const sluice_options *options, struct budget *budget,
                           struct error *error);
void budget_free(struct budget *budget);

/* Fails, with flags that would do, if a sequence of that length does not fit. */
status budget_check_length(const struct budget *budget, const struct shape *shape, size_t token_count,
                           struct error *error);

/* The weights without padding. */
uint64_t trunk_bytes(const struct weights *weights);
uint64_t expert_bytes(const struct weights *weights);
