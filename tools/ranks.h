/* A command as one rank of a cluster runs it, whatever the link. */
#pragma once

#include "engine/sluice.h"
#include "io/link.h"
#include "tools/arguments.h"

/* Runs the command in a process that is alone, which logs the cluster's flags as skipped. */
status ranks_run_alone(const struct arguments *arguments, struct error *error);

/* Where several ranks run on this machine, gives each its part of the memory and the cores, unless flags say. */
void ranks_divide_machine(struct arguments *arguments, unsigned rank_count);

/* Rank 0 runs the command, and the others serve it. Leave `*cluster` afterwards, after a failure too. */
status ranks_run(struct link *link, struct arguments *arguments, sluice_cluster **cluster, struct error *error);
