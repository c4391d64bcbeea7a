/* The few rates that an open model's speed is predicted from. */
#pragma once

#include "engine/model.h"
#include "io/drive_probe.h"

/* Times products of `token_count` tokens with about `bytes` of zeroed weights of the FFN's type, in memory of their
 * own. The rate counts each byte once for every token. */
status time_products(const sluice_model *model, struct backend *backend, uint64_t bytes, uint32_t token_count,
                     double *bytes_per_s, struct error *error);
/* The same with the type and width of another matrix. */
status time_products_like(struct stored_matrix first, struct backend *backend, uint64_t bytes, uint32_t token_count,
                          double *bytes_per_s, struct error *error);

/* Times the CPU, a card and the bus between them, on at most about those many bytes of each one's memory. */
status time_card(const sluice_model *model, struct backend *card, uint64_t ram_bytes, uint64_t vram_bytes,
                 struct split_rates *rates, struct error *error);

/* The best rate of an idle drive on the files that it has, as drive_best_rate() finds it. */
status time_mount(const struct storage *storage, uint32_t drive, uint64_t memory_bytes, double seconds,
                  struct drive_rate *rate, struct error *error);

/* In bytes a second, and 0 if it is not known. Drives add up if they hold copies; without any, each reads its own
 * shards while the others wait. */
double mount_rate(const struct mount *mount);
double storage_rate(const struct storage *storage);

/* By one token. */
double used_expert_bytes(const struct weights *weights);
