/* `place` in a cluster: rank 0 deals the shares, and each member copies its own over the link. */
#pragma once

#include "engine/sluice.h"
#include "tools/arguments.h"

status sharing_give(const struct arguments *arguments, struct error *error);

/* As cluster_attend(). */
status sharing_take(const struct arguments *arguments, const sluice_options *options, struct error *error);
