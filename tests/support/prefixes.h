/* A tiny model with prefixes, used as a scheduler would. Failures end the test. */
#pragma once

#include <criterion/criterion.h>

#include "engine/prefixes/prefixes.h"
#include "tests/support/engine.h"
#include "tests/support/scratch.h"
#include "tests/support/stored.h"

enum { BLOCK = KV_BLOCK_POSITIONS, AMPLE_BLOCKS = 1000 };

struct keeper {
    struct path model_path, folder;
    sluice_model *model;
    struct prefixes *prefixes;
    uint64_t block_bytes, file_bytes;
};

extern struct keeper keeper;

/* Loads the model, which is written on the first call, and listens to the log. */
void keeper_load(sluice_options options);
/* Closes the prefixes if they are open, and opens them with room for so many blocks. */
void keeper_open(uint32_t ram_blocks, uint32_t disk_blocks);
void keeper_close(void);
/* A suite's .fini. */
void keeper_unload(void);

/* Tends the prefixes until they rest. */
void keeper_settle(void);

struct prompt {
    int32_t tokens[1024];
    size_t count;
};

/* `start` and then `count` random tokens. The first of them differs from seed to seed. */
struct prompt continued(struct prompt start, uint32_t seed, size_t count);
#define PROMPT(seed, count) continued((struct prompt){0}, seed, count)

size_t matched(struct prompt prompt);

/* Restores all that it can but the last token, computes the rest, keeps it all and settles. Asserts that the logits are
 * those of a model without prefixes. Returns how many tokens were restored. */
size_t serve_prompt(struct prompt prompt);
/* The same, but it does not settle. */
size_t serve_prompt_hastily(struct prompt prompt);
