/* The checks of `sluice doctor`. Each adds at least one finding (tools/drives/troubles.h) to a list, and changes
 * nothing. */
#pragma once

#include "kernels/ops.h"
#include "tools/arguments.h"
#include "tools/drives/troubles.h"

/* Tests make up their own. */
struct machine {
    const char *root;      /* as for io/topology.h */
    unsigned isa_features; /* from isa_detect() */
    unsigned (*count_cards)(void);
    status (*open_card)(unsigned card, struct backend **backend, struct error *error);
    double probe_seconds; /* for each drive */
};

void check_processor(json_t *findings, const struct machine *machine);
void check_memory(json_t *findings, const struct machine *machine);
void check_huge_pages(json_t *findings, const struct machine *machine);
void check_ring(json_t *findings, const struct machine *machine);
void check_memlock(json_t *findings, const struct machine *machine);
void check_cards(json_t *findings, const struct machine *machine);

/* A drive's first finding also has a "folder". Fails only if MODEL or a --drive cannot be found. */
status check_drives(json_t *findings, const struct machine *machine, const struct arguments *arguments,
                    struct error *error);

/* Runs them all, and prints the report. */
status doctor_examine(const struct machine *machine, const struct arguments *arguments, struct error *error);
