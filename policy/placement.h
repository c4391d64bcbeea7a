/* Chooses the experts to copy to further drives so that every layer reads from all, and predicts what that gains.
 * `holders` has a mask of drives for each expert, layer by layer. */
#pragma once

#include "policy/census.h"

enum { PLACEMENT_DRIVE_LIMIT = 16 };

struct placement_drive {
    double bytes_per_s;
    uint64_t room_bytes; /* for copies */
    unsigned reader;     /* the drive that does its reading: itself, unless they share a disk */
};

struct placement_problem {
    const struct tally *tally;    /* an empty one stands for even use */
    const uint64_t *expert_bytes; /* the room that an expert takes, for each layer */
    struct placement_drive drives[PLACEMENT_DRIVE_LIMIT];
    unsigned drive_count;
};

/* Adds copies to `holders`. Every layer gets as many of a drive's as any other. The hottest experts go first, each to
 * one drive; room that is left takes further copies. False if memory is short. */
bool placement_choose(const struct placement_problem *problem, uint32_t *holders);

/* The seconds that a token's experts take to read when none is cached. Routing is drawn from the tally, the same at
 * every call. Negative if memory is short. */
double placement_read_seconds(const struct placement_problem *problem, const uint32_t *holders);
