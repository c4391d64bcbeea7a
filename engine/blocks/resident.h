/* The routed experts of a layer that lies whole on the card that is home, computed without waiting for that card.
 *
 * The router's choices stay there, and each selects an expert from a table of where they lie. They are also written in
 * the workspace's ledger, which the host reads when it next has to wait: see pass_wait(). */
#pragma once

#include "engine/pass.h"

/* Whether this layer of this pass can go that way. */
bool resident_takes(struct pass *pass, uint32_t layer);

/* Call once the router's logits are queued. Fills the experts' `parts`, and returns the shares that mix them. */
const struct share *resident_experts(struct pass *pass, uint32_t layer, const struct input *input,
                                     uint32_t share_count);

/* Queues the download of what the ledger has gained. */
void resident_recall(struct pass *pass);

/* Once that has arrived: tells the pager, the census and the observers, or fails if a router's values were not finite.
 * No request to the pager may be open. It overwrites the host's `choices`. */
status resident_report(struct pass *pass, struct error *error);
