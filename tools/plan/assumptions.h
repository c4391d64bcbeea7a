/* What --assume says of another machine. */
#pragma once

#include "engine/model.h"
#include "tools/arguments.h"

struct assumptions {
    bool are_given;
    struct assumed_machine machine;
    bool has_no_card;                /* vram=0 */
    double drive_rates[DRIVE_LIMIT]; /* in bytes a second */
    unsigned drive_count;
    unsigned machine_count; /* 0 unless it is given */
    double link_bits_per_s;
};

/* Refuses what makes no sense, and what the command line contradicts. What --config contradicts is unset. */
status assumptions_read(struct arguments *arguments, struct assumptions *assumptions, struct error *error);
