/* A layer's router: its description for route(), and those who are told of its choices. */
#pragma once

#include "engine/pass.h"

/* For all rows of the workspace's `router_logits`. The caller adds `choices`, with any that are told, and `shares`. */
struct router router_at_home(const struct pass *pass, uint32_t layer, uint32_t share_count);

/* Runs it on the host's copy of those, and writes the host's `shares` unless `share_count` is 0. Returns what it
 * ran. */
struct router route_on_host(const struct pass *pass, uint32_t layer, uint32_t share_count, uint32_t *choices);

/* Tells the census and the observer of the host's `choices`. */
void report_choices(const struct pass *pass, uint32_t routed_layer, uint32_t row_count);
