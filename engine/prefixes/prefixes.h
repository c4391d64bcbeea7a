/* Keeps the state of sequences that have been computed, in RAM and on disk, so that no text is prefilled twice. Losing
 * any of it costs only time, so trouble is logged and nothing fails. Call from the thread that uses the model, between
 * layers, unless noted. Within a pass on a card, wait for the back end first: these calls would take its failure for
 * their own. */
#pragma once

#include "engine/prefixes/marks.h"
#include "engine/sequence.h"

struct prefixes;

struct prefixes_setup {
    uint64_t ram_bytes;  /* of blocks and snapshots that no running sequence holds */
    uint64_t disk_bytes; /* 0 keeps none there */
    const char *folder;  /* NULL for the model's state folder */
};

/* The model need not be loaded yet, and outlives the prefixes. */
status prefixes_open(sluice_model *model, const struct prefixes_setup *setup, struct prefixes **prefixes,
                     struct error *error);

/* Saves what is not yet on disk. */
void prefixes_close(struct prefixes *prefixes);

/* How many of the first tokens prefixes_restore() would give. Until that call, or for some minutes, they are the last
 * to be dropped. Any thread may ask; it may read a few headers from the disk. */
size_t prefixes_match(struct prefixes *prefixes, const int32_t *tokens, size_t count);

/* Makes an empty sequence hold as many of the first tokens as are kept; with local layers, up to a snapshot. Sets
 * `shared_count` to after how many the tokens leave all that is kept; where they leave a longer prefix, it logs the
 * text on both sides. Returns false, with the sequence still empty, if other sequences have the room to read them into.
 */
bool prefixes_restore(struct prefixes *prefixes, const int32_t *tokens, size_t count, sluice_sequence *sequence,
                      size_t *shared_count);

/* Remembers the first `length` tokens of a sequence, which may go on or be freed. It shares their memory, and saves
 * them in the background. */
void prefixes_keep(struct prefixes *prefixes, const sluice_sequence *sequence, size_t length);

/* The same for the state at a stop of the sequence's trail, once the tokens up to there are kept. */
void prefixes_keep_snapshot(struct prefixes *prefixes, const sluice_sequence *sequence, struct stop stop,
                            bool is_milestone);

/* Frees states of the local layers until so many are, at the cost of the snapshots used longest ago, saving them first.
 * Returns false if it cannot. */
bool prefixes_free_states(struct prefixes *prefixes, uint32_t count);

/* Gives up the snapshot that a sequence stands on, so that it may work in place. Returns whether there was one. */
bool prefixes_unshare_state(struct prefixes *prefixes, const sluice_sequence *sequence);

/* Gives the context back a block that only prefixes hold, the one used longest ago, saving it first. Failing that, it
 * spares a sequence the copy of a last block that it shares with them. Returns false if it can do neither. */
bool prefixes_make_room(struct prefixes *prefixes);

/* Moves the saving along, drops what is over the limit and returns free blocks to the cache, without waiting. Call
 * between passes, after freeing a sequence, and every few milliseconds while it returns true. */
bool prefixes_tend(struct prefixes *prefixes);

struct prefixes_usage {
    uint64_t ram_bytes, disk_bytes;
};

struct prefixes_usage prefixes_usage(struct prefixes *prefixes);
