/* What every rank does for itself, whether it is rank 0 or a member. */
#pragma once

#include "engine/cluster/cluster.h"
#include "engine/model.h"

static inline size_t all_expert_count(const sluice_model *model)
{
    return (size_t)routed_layer_count(&model->blueprint.shape) * model->blueprint.shape.expert_count;
}

static inline size_t offer_bytes(const sluice_model *model)
{
    return sizeof(struct rank_offer) + all_expert_count(model) * sizeof(bool);
}

/* Times the processor, and any of the open drives whose rate matters and is not known. Call it before loading. */
status rank_measure(sluice_model *model, struct rank_capacity *capacity, struct error *error);

/* A hash of what a made-up expert gives here. Builds whose rounding differs thereby tell on themselves. */
status rank_arithmetic(const sluice_model *model, uint64_t *hash, struct error *error);

/* Once the cluster has the owners: plans the memory again, for that share and passes of up to so many rows. */
status rank_take_share(sluice_model *model, const sluice_options *options, uint32_t row_count, struct error *error);

struct rank_counts rank_counts(const sluice_model *model);

/* Frees what the cluster has for an open model. */
void rank_forget_model(sluice_cluster *cluster);
