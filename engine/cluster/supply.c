/* Rank 0 as the source of the members' shares. */
#include <stdlib.h>

#include "engine/cluster/talk.h"
#include "io/clock.h"
#include "io/weight_file.h"

struct supply {
    sluice_cluster *cluster;
    struct block_source source;
    uint8_t *blocks;
    status result; /* after a failure every fetch is refused, which ends the members' work */
    struct error *error;
};

static status serve_fetch(struct supply *supply, unsigned rank, struct error *error)
{
    sluice_cluster *cluster = supply->cluster;
    struct response *answer = &cluster->peers[rank].answer;
    struct block_fetch fetch = answer->fetch;
    if (supply->result == OK)
        supply->result = supply->source.read(supply->source.context, fetch.file, fetch.offset, fetch.bytes,
                                             supply->blocks, supply->error);
    talk_send(cluster, rank, &supply->result, sizeof supply->result);
    talk_send(cluster, rank, supply->blocks, supply->result == OK ? fetch.bytes : 0);
    TRY(talk_wait(cluster, ONLY(rank), error));
    talk_receive(cluster, rank, answer, sizeof *answer);
    return OK;
}

static status serve_fetches(struct supply *supply, struct error *error)
{
    sluice_cluster *cluster = supply->cluster;
    EACH_RANK (rank, cluster->members)
        talk_receive(cluster, rank, &cluster->peers[rank].answer, sizeof(struct response));
    for (uint64_t filling = cluster->members, quiet_ns = clock_ns(); filling; talk_nap(quiet_ns)) {
        EACH_RANK (rank, filling) {
            struct peer *peer = &cluster->peers[rank];
            uint64_t bit = ONLY(rank);
            status result = talk_poll(cluster, bit, error);
            if (result == BUSY)
                continue;
            TRY(result);
            if (peer->answer.result == BUSY) {
                TRY(serve_fetch(supply, rank, error));
            } else {
                talk_receive(cluster, rank, &peer->error, peer->answer.result == OK ? 0 : sizeof peer->error);
                TRY(talk_wait(cluster, bit, error));
                filling &= ~bit;
            }
            quiet_ns = clock_ns();
        }
    }
    return talk_verdict(cluster, cluster->members, supply->result, error);
}

status cluster_supply(sluice_cluster *cluster, struct block_source source, struct error *error)
{
    struct supply supply = {cluster, source, aligned_alloc(BLOCK_BYTES, FETCH_LIMIT_BYTES), OK, error};
    if (!supply.blocks)
        return FAIL_NO_MEMORY(error);
    talk_to_members(cluster, (struct directive){.verb = VERB_FILL});
    status result = serve_fetches(&supply, error);
    free(supply.blocks);
    return result;
}
