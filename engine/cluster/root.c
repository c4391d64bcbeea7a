/* Rank 0's side of opening, loading and closing a model. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/cluster/deal.h"
#include "engine/cluster/rank.h"
#include "engine/cluster/talk.h"
#include "engine/format/paths.h"
#include "io/log.h"

/* The files' sizes, and then their names, each ended by a zero byte. */
static uint64_t *list_files(const struct checkpoint *checkpoint, uint32_t *names_bytes)
{
    *names_bytes = 0;
    for (size_t f = 0; f < checkpoint->file_count; f++)
        *names_bytes += (uint32_t)strlen(path_name(checkpoint->files[f].path)) + 1;
    uint64_t *list = malloc(checkpoint->file_count * sizeof *list + *names_bytes + 1);
    if (!list)
        return NULL;
    char *name = (char *)(list + checkpoint->file_count);
    for (size_t f = 0; f < checkpoint->file_count; f++) {
        list[f] = checkpoint->files[f].bytes;
        name = stpcpy(name, path_name(checkpoint->files[f].path)) + 1;
    }
    return list;
}

static status describe(const sluice_model *model, struct error *error)
{
    sluice_cluster *cluster = model->cluster;
    const struct blueprint *blueprint = &model->blueprint;
    struct directive command = {VERB_OPEN, .open = {.identity = model->identity,
                                                    .factor_count = blueprint->factor_count,
                                                    .file_count = (uint32_t)model->checkpoint->file_count}};
    snprintf(command.open.family, sizeof command.open.family, "%s", blueprint->family);
    snprintf(command.open.name, sizeof command.open.name, "%s", model->checkpoint->name);
    uint64_t *files = list_files(model->checkpoint, &command.open.names_bytes);
    if (!files)
        return FAIL_NO_MEMORY(error);
    talk_to_members(cluster, command);
    EACH_RANK (rank, cluster->members) {
        talk_send(cluster, rank, &blueprint->shape, sizeof blueprint->shape);
        talk_send(cluster, rank, blueprint->matrices,
                  blueprint_matrix_count(&blueprint->shape) * sizeof *blueprint->matrices);
        talk_send(cluster, rank, files, command.open.file_count * sizeof *files + command.open.names_bytes);
    }
    cluster->is_open = true;
    status result = talk_wait(cluster, cluster->members, error);
    free(files);
    return result;
}

status cluster_open(sluice_model *model, const sluice_options *options, struct error *error)
{
    sluice_cluster *cluster = options->cluster;
    if (!cluster)
        return OK;
    if (model->blueprint.shape.expert_count == 0) {
        log_line("All ranks but the first are skipped: they would hold experts, and this model has none.");
        return OK;
    }
    if (model->lossy.margin > 0)
        return MISUSE(error, "--prefer-cached cannot see into other ranks' caches. Leave it out.");
    model->cluster = cluster;
    model->portion.is_of_cluster = true;
    EACH_RANK (rank, cluster->members)
        if (!(cluster->offers[rank] = malloc(offer_bytes(model))))
            return FAIL_NO_MEMORY(error);
    TRY(describe(model, error));
    EACH_RANK (rank, cluster->members) {
        cluster->peers[rank].body = cluster->offers[rank];
        cluster->peers[rank].body_bytes = offer_bytes(model);
    }
    cluster->awaited = cluster->members;
    return talk_collect(cluster, OK, error);
}

static status check_arithmetic(const sluice_model *model, struct error *error)
{
    uint64_t own;
    TRY(rank_arithmetic(model, &own, error));
    EACH_RANK (rank, model->cluster->members)
        if (model->cluster->offers[rank]->arithmetic != own)
            return FAIL(error,
                        "%s has another arithmetic: it computes other bits than rank 0 does. Build sluice with the "
                        "same CFLAGS on both, and without -ffast-math.",
                        rank_name(model->cluster, rank).text);
    return OK;
}

static uint32_t agree_on_rows(const sluice_model *model, const sluice_options *options)
{
    uint32_t row_count = model->budget.work_limits.row_count, own_count = row_count;
    EACH_RANK (rank, model->cluster->members)
        row_count = MIN(row_count, MAX(model->cluster->offers[rank]->row_count, model->budget.parallel));
    if (options->batch_rows && row_count < own_count)
        log_line("--batch is cut to the %u rows that every rank takes.", row_count);
    return row_count;
}

static void forget_offers(sluice_cluster *cluster)
{
    EACH_RANK (rank, cluster->members) {
        free(cluster->offers[rank]);
        cluster->offers[rank] = NULL;
    }
}

status cluster_settle(sluice_model *model, const sluice_options *options, struct error *error)
{
    sluice_cluster *cluster = model->cluster;
    if (!cluster)
        return OK;
    TRY(check_arithmetic(model, error));
    TRY(rank_measure(model, &cluster->peers->capacity, error));
    EACH_RANK (rank, cluster->members)
        cluster->peers[rank].capacity = cluster->offers[rank]->capacity;
    size_t count = all_expert_count(model);
    if (!(cluster->owners = malloc(count + 1)))
        return FAIL_NO_MEMORY(error);
    TRY(deal_shares(model, options->census == SLUICE_CENSUS_KEEP, error));
    uint32_t row_count = agree_on_rows(model, options);
    forget_offers(cluster);

    const float *prior = model->keeping.prior;
    talk_to_members(cluster, (struct directive){VERB_SETTLE, .settle = {row_count, prior != NULL}});
    EACH_RANK (rank, cluster->members) {
        talk_send(cluster, rank, cluster->owners, count);
        talk_send(cluster, rank, prior, prior ? count * sizeof *prior : 0);
    }
    cluster->awaited = cluster->members;
    TRY(talk_collect(cluster, rank_take_share(model, options, row_count, error), error));
    peer_note_counts(cluster->peers, rank_counts(model));
    return OK;
}

void cluster_start_loading(const sluice_model *model)
{
    sluice_cluster *cluster = model->cluster;
    if (!cluster)
        return;
    const struct weights *weights = &model->weights;
    talk_to_members(cluster, (struct directive){VERB_LOAD, .load = {weights->vector_floats}});
    EACH_RANK (rank, cluster->members)
        talk_send(cluster, rank, weights->host_vectors, weights->vector_floats * sizeof(float));
    cluster->awaited = cluster->members;
    struct error ignored; /* the next wait says it again */
    talk_wait(cluster, cluster->members, &ignored);
}

status cluster_finish_loading(const sluice_model *model, status own, struct error *error)
{
    return model->cluster ? talk_collect(model->cluster, own, error) : own;
}

void cluster_close(sluice_model *model)
{
    sluice_cluster *cluster = model->cluster;
    if (!cluster)
        return;
    if (cluster->link->rank == 0 && cluster->is_open) {
        struct error ignored;
        talk_to_members(cluster, (struct directive){.verb = VERB_CLOSE});
        talk_wait(cluster, cluster->members, &ignored);
    }
    forget_offers(cluster);
    rank_forget_model(cluster);
}

sluice_rank_stats sluice_get_rank_stats(const sluice_model *model, uint32_t rank)
{
    if (!model->cluster || rank >= model->cluster->link->rank_count)
        return (sluice_rank_stats){.host = ""};
    const struct peer *peer = &model->cluster->peers[rank];
    return (sluice_rank_stats){
        .host = peer->greeting.host,
        .share = (double)peer->expert_count / (double)all_expert_count(model),
        .drive_bytes_per_s = peer->capacity.drive_bytes_per_s,
        .cache_bytes = peer->cache_bytes,
        .read_bytes = peer->read_bytes,
        .expert_hits = peer->expert_hits,
        .expert_misses = peer->expert_misses,
        .wait_ns = peer->wait_ns,
    };
}
