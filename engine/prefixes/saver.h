/* The thread that puts blocks and snapshots on the shelf, in the order given. Call from the leader. */
#pragma once

#include "engine/prefixes/shelf.h"

struct saver;

/* All three outlive the saver. */
status saver_start(struct shelf *shelf, struct ferry *ferry, struct kv_store *store, struct saver **saver,
                   struct error *error);

/* Finishes the saves first. */
void saver_stop(struct saver *saver);

/* One of the two. */
struct payload {
    struct kv_block *block;
    struct local_state *state;
};

/* Holds the payload until it is saved. Returns a number for saver_is_done(). */
uint64_t saver_add(struct saver *saver, const struct record *record, struct payload payload, uint64_t used_ns);

/* True for 0. */
bool saver_is_done(const struct saver *saver, uint64_t number);

/* Releases what is saved, without waiting. Returns whether work is left. */
bool saver_tend(struct saver *saver);

/* Waits for one more save, and releases its payload. Returns false if there is none. */
bool saver_await(struct saver *saver);
