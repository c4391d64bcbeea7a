#include "engine/cluster/deal.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "engine/cluster/rank.h"
#include "engine/cluster/shares.h"
#include "engine/cluster/talk.h"
#include "io/log.h"
#include "io/units.h"

/* Less than this may be the noise of two measurements. */
#define TELLING_GAIN 1.5

static struct dealing dealing_of(const sluice_model *model)
{
    const struct page_sizes *sizes = &model->weights.pages.sizes;
    struct dealing dealing = {sizes->layer_count,   sizes->expert_count,
                              sizes->top_k,         model->keeping.policy,
                              model->keeping.prior, .rank_count = model->cluster->link->rank_count};
    for (unsigned rank = 0; rank < dealing.rank_count; rank++)
        dealing.ranks[rank] = model->cluster->peers[rank].capacity;
    return dealing;
}

static struct shares_file file_of(const sluice_model *model, const struct dealing *dealing)
{
    uint64_t identity = model->identity;
    for (unsigned rank = 0; rank < dealing->rank_count; rank++) {
        const char *host = model->cluster->peers[rank].greeting.host;
        identity = XXH3_64bits_withSeed(host, strlen(host), identity);
    }
    return (struct shares_file){model->state_folder.text, identity, dealing->rank_count, dealing->layer_count,
                                dealing->expert_count};
}

static void count_shares(const sluice_model *model, double *weights)
{
    sluice_cluster *cluster = model->cluster;
    for (unsigned rank = 0; rank < cluster->link->rank_count; rank++)
        cluster->peers[rank].expert_count = 0;
    for (size_t i = 0; i < all_expert_count(model); i++)
        cluster->peers[cluster->owners[i]].expert_count++;
    for (unsigned rank = 0; rank < cluster->link->rank_count; rank++)
        weights[rank] = (double)cluster->peers[rank].expert_count / (double)all_expert_count(model);
}

/* The first member that has no room for its share, or 0. */
static unsigned find_cramped(const sluice_cluster *cluster, const double *weights)
{
    EACH_RANK (rank, cluster->members)
        if (weights[rank] > cluster->peers[rank].capacity.room_share)
            return rank;
    return 0;
}

/* For this run alone: the saved shares stay as they are, so that `place` can complete them. */
static void stand_in_for_members(const sluice_model *model)
{
    sluice_cluster *cluster = model->cluster;
    uint64_t lacking = 0;
    for (size_t i = 0; i < all_expert_count(model); i++) {
        unsigned rank = cluster->owners[i];
        if (rank > 0 && !cluster->offers[rank]->holds[i]) {
            lacking |= ONLY(rank);
            cluster->owners[i] = 0;
        }
    }
    EACH_RANK (rank, lacking)
        log_line("%s lacks some of its experts, so rank 0 takes those. `sluice-mpi place` copies them; --redeal makes "
                 "do with what is there.",
                 rank_name(cluster, rank).text);
}

static bool recall(const sluice_model *model, const struct dealing *dealing, const struct shares_file *file)
{
    sluice_cluster *cluster = model->cluster;
    if (cluster->deals_afresh || !shares_load(file, cluster->owners))
        return false;
    double saved[RANK_LIMIT], fresh[RANK_LIMIT];
    count_shares(model, saved);
    unsigned cramped = find_cramped(cluster, saved);
    if (cramped) {
        log_line("%s lacks the room for its share, so all are dealt afresh.", rank_name(cluster, cramped).text);
        return false;
    }
    deal_weights(dealing, fresh);
    double gain = deal_seconds_per_byte(dealing, saved) / deal_seconds_per_byte(dealing, fresh);
    if (gain > TELLING_GAIN)
        log_line("The shares no longer suit the machines: --redeal is predicted to make the experts %.1f times as "
                 "fast. Give it to `place` if that has written them.",
                 gain);
    stand_in_for_members(model);
    return true;
}

/* A member that has only some experts was given just those, so they go to no rank that has all. */
static uint64_t takers_of(const sluice_cluster *cluster, size_t expert)
{
    uint64_t whole = ROOT, partial = 0;
    EACH_RANK (rank, cluster->members)
        if (cluster->offers[rank]->holds[expert])
            *(cluster->offers[rank]->holds_all ? &whole : &partial) |= ONLY(rank);
    return partial ? partial : whole;
}

static status deal(const sluice_model *model, const struct dealing *dealing, struct error *error)
{
    double weights[RANK_LIMIT];
    deal_weights(dealing, weights);
    uint64_t *takers = calloc(all_expert_count(model) + 1, sizeof *takers);
    for (size_t i = 0; takers && i < all_expert_count(model); i++)
        takers[i] = takers_of(model->cluster, i);
    bool is_dealt = takers && deal_experts(dealing, weights, takers, model->cluster->owners);
    free(takers);
    return is_dealt ? OK : FAIL_NO_MEMORY(error);
}

static void log_shares(const sluice_model *model)
{
    const sluice_cluster *cluster = model->cluster;
    double weights[RANK_LIMIT], all_bytes = (double)expert_bytes(&model->weights);
    count_shares(model, weights);
    EACH_RANK (rank, cluster->members | ROOT) {
        const struct rank_capacity *capacity = &cluster->peers[rank].capacity;
        struct short_text share = size_text((uint64_t)(weights[rank] * all_bytes));
        if (weights[rank] <= capacity->cache_share)
            log_line("%s has %.0f%% of the experts (%s), and caches them all.", rank_name(cluster, rank).text,
                     100 * weights[rank], share.text);
        else
            log_line("%s has %.0f%% of the experts (%s), caches %s and reads %.2f GB/s.", rank_name(cluster, rank).text,
                     100 * weights[rank], share.text, size_text((uint64_t)(capacity->cache_share * all_bytes)).text,
                     capacity->drive_bytes_per_s * 1e-9);
    }
}

status deal_shares(const sluice_model *model, bool saves, struct error *error)
{
    struct dealing dealing = dealing_of(model);
    struct shares_file file = file_of(model, &dealing);
    if (!recall(model, &dealing, &file)) {
        TRY(deal(model, &dealing, error));
        if (saves && shares_save(&file, model->cluster->owners, error) != OK)
            log_line("The shares are not saved, so the next start deals them again. %s", error->message);
    }
    log_shares(model);
    return OK;
}
