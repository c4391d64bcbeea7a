/* Keeps the state of sequences that have been computed, in RAM and on disk, so that no text is prefilled twice. Losing
 * any of it costs only time, so trouble is logged and nothing fails. Call from the thread that uses the model, between
 * layers, unless noted. */
#pragma once

#include "engine/sequence.h"

struct prefixes;

struct prefixes_setup {
    uint64_t ram_bytes;  /* of keys and values that no running sequence holds */
    uint64_t disk_bytes; /* 0 keeps none there */
    const char *folder;  /* NULL for the model's state folder */
};

/* The model need not be loaded yet, and outlives the prefixes. */
status prefixes_open(sluice_model *model, const struct prefixes_setup *setup, struct prefixes **prefixes,
                     struct error *error);

/* Saves what is not yet on disk. */
void prefixes_close(struct prefixes *prefixes);

/* How many of the first tokens prefixes_restore() would give. Any thread may ask. */
size_t prefixes_match(struct prefixes *prefixes, const int32_t *tokens, size_t count);

/* Makes an empty sequence hold as many of the first tokens as are kept, and as there is room for. Where the tokens
 * leave a longer prefix, it logs the text on both sides. */
void prefixes_restore(struct prefixes *prefixes, const int32_t *tokens, size_t count, sluice_sequence *sequence);

/* Remembers the first `length` tokens of a sequence, which may go on or be freed. It shares their memory, and saves
 * them in the background. */
void prefixes_keep(struct prefixes *prefixes, const sluice_sequence *sequence, size_t length);

/* Gives the context back some of the blocks that only prefixes hold, those used longest ago, saving them first. Returns
 * false if there are none. */
bool prefixes_make_room(struct prefixes *prefixes);

/* Moves the saving along, without waiting. Call between passes, and every few milliseconds while it returns true. */
bool prefixes_tend(struct prefixes *prefixes);

struct prefixes_usage {
    uint64_t ram_bytes, disk_bytes;
};

struct prefixes_usage prefixes_usage(struct prefixes *prefixes);
