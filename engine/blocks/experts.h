/* A layer's routed experts, each computed on the processor that the pager picks for it, as its pieces land.
 *
 * Tokens are grouped by expert, so each expert is read once for the whole batch. Every expert writes rows of its own in
 * the workspace's `parts`, and gives the same bits anywhere: neither the order of arrival nor the place can change one.
 */
#pragma once

#include "engine/pass.h"

struct experts {
    struct pass *pass;
    uint32_t layer;
    const struct input *input; /* at home */
    uint32_t share_count;      /* of a row, in the workspace's `shares` */

    bool input_is_on_host;
    uint32_t part_count; /* one for each choice that was not dropped */
    struct post {
        struct station station;
        uint32_t first_part, part_count;
    } posts[PROCESSOR_LIMIT];
};

/* What a piece of an expert is to compute at a station, for that group of its rows. */
struct product expert_product(const struct pass *pass, uint32_t layer, const struct station *station,
                              const struct piece *piece, struct part_run group);

/* Call before the router's logits are downloaded: a few rows of input then reach the host in the same wait. */
void experts_anticipate(struct experts *experts);

/* Call once the pager has been asked for the workspace's choices. It fills in and uploads the shares' parts, and gets
 * the input to every processor that needs it. */
status experts_start(struct experts *experts, struct error *error);

/* Ends the pager's request. */
status experts_compute(const struct experts *experts, struct error *error);

/* Brings all parts home, once any other ranks have delivered theirs. */
status experts_gather(const struct experts *experts, struct error *error);
