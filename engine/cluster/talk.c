#include "engine/cluster/talk.h"

#include <sched.h>
#include <stdio.h>

#include "io/clock.h"

/* A wait spins at first. It then sleeps for a small part of the time that it has taken, which is all that it adds. */
enum { SPIN_NS = 200000, NAP_DIVISOR = 32, LONGEST_NAP_NS = 4000000, TRANSFER_NAP_NS = 20000 };

struct rank_name rank_name(const sluice_cluster *cluster, unsigned rank)
{
    struct rank_name name;
    const char *host = cluster->peers[rank].greeting.host;
    snprintf(name.text, sizeof name.text, *host ? "Rank %u (%s)" : "Rank %u", rank, host);
    return name;
}

void talk_send(sluice_cluster *cluster, unsigned rank, const void *bytes, size_t size)
{
    if (size > 0 && !cluster->is_broken)
        cluster->link->ops->send(cluster->link, rank, bytes, size);
}

void talk_receive(sluice_cluster *cluster, unsigned rank, void *bytes, size_t size)
{
    if (size > 0 && !cluster->is_broken)
        cluster->link->ops->receive(cluster->link, rank, bytes, size);
}

status talk_break(sluice_cluster *cluster, struct error *error)
{
    cluster->is_broken = true;
    cluster->breakage = *error;
    return FAILED;
}

static status lose(sluice_cluster *cluster, unsigned rank, enum link_state state, struct error *error)
{
    if (state == LINK_SILENT)
        error_set(error,
                  "%s has been silent for %u s, which ends the job. Check that machine and the network, or raise "
                  "--rank-timeout.",
                  rank_name(cluster, rank).text, cluster->link->timeout_s);
    else
        error_set(error, "%s can no longer be reached, which ends the job. Check that machine and the network.",
                  rank_name(cluster, rank).text);
    return talk_break(cluster, error);
}

status talk_poll(sluice_cluster *cluster, uint64_t ranks, struct error *error)
{
    if (cluster->is_broken) {
        *error = cluster->breakage;
        return FAILED;
    }
    status result = OK;
    EACH_RANK (rank, ranks) {
        enum link_state state = cluster->link->ops->poll(cluster->link, rank);
        if (state > LINK_BUSY)
            return lose(cluster, rank, state, error);
        result = state == LINK_BUSY ? BUSY : result;
    }
    return result;
}

static void nap_within(uint64_t since_ns, uint64_t longest_ns)
{
    uint64_t waited_ns = clock_ns() - since_ns;
    if (waited_ns < SPIN_NS)
        sched_yield();
    else
        nanosleep(&(struct timespec){.tv_nsec = (long)MIN(waited_ns / NAP_DIVISOR, longest_ns)}, NULL);
}

void talk_nap(uint64_t since_ns)
{
    nap_within(since_ns, LONGEST_NAP_NS);
}

status talk_wait(sluice_cluster *cluster, uint64_t ranks, struct error *error)
{
    status result;
    for (uint64_t start_ns = clock_ns(); (result = talk_poll(cluster, ranks, error)) == BUSY;)
        nap_within(start_ns, TRANSFER_NAP_NS);
    return result;
}

void talk_to_members(sluice_cluster *cluster, struct directive command)
{
    EACH_RANK (rank, cluster->members) {
        struct peer *peer = &cluster->peers[rank];
        peer->command = command;
        peer->body_bytes = 0;
        talk_send(cluster, rank, &peer->command, sizeof peer->command);
    }
}

void peer_note_counts(struct peer *peer, struct rank_counts counts)
{
    peer->cache_bytes = counts.cache_bytes;
    peer->read_bytes = counts.read_bytes;
    peer->expert_hits = counts.expert_hits;
    peer->expert_misses = counts.expert_misses;
}

static void receive_body(sluice_cluster *cluster, unsigned rank)
{
    struct peer *peer = &cluster->peers[rank];
    peer_note_counts(peer, peer->answer.counts);
    if (peer->answer.result == OK)
        talk_receive(cluster, rank, peer->body, peer->body_bytes);
    else
        talk_receive(cluster, rank, &peer->error, sizeof peer->error);
}

/* A quick member's body travels while a slow one still computes. */
static status receive_answers(sluice_cluster *cluster, uint64_t ranks, struct error *error)
{
    uint64_t start_ns = clock_ns(), unheard = ranks;
    EACH_RANK (rank, ranks)
        talk_receive(cluster, rank, &cluster->peers[rank].answer, sizeof(struct response));
    while (ranks) {
        EACH_RANK (rank, ranks) {
            uint64_t bit = ONLY(rank);
            status result = talk_poll(cluster, bit, error);
            if (result == OK && unheard & bit) {
                unheard &= ~bit;
                receive_body(cluster, rank);
                result = talk_poll(cluster, bit, error);
            }
            if (result == FAILED)
                return FAILED;
            if (result == OK) {
                ranks &= ~bit;
                cluster->peers[rank].wait_ns +=
                    cluster->peers[rank].command.verb == VERB_COMPUTE ? clock_ns() - start_ns : 0;
            }
        }
        if (ranks)
            nap_within(start_ns, ranks == unheard ? LONGEST_NAP_NS : TRANSFER_NAP_NS);
    }
    return OK;
}

status talk_verdict(sluice_cluster *cluster, uint64_t ranks, status own, struct error *error)
{
    status result = own;
    EACH_RANK (rank, own == OK ? ranks : 0) {
        const struct peer *peer = &cluster->peers[rank];
        if (peer->answer.result == OK)
            continue;
        if (result == OK)
            error_set(error, "%s: %s", rank_name(cluster, rank).text, peer->error.message);
        else
            error_append(error, "\n%s: %s", rank_name(cluster, rank).text, peer->error.message);
        result = peer->answer.result;
    }
    return result;
}

status talk_collect(sluice_cluster *cluster, status own, struct error *error)
{
    uint64_t ranks = cluster->awaited;
    cluster->awaited = 0;
    TRY(receive_answers(cluster, ranks, error));
    return talk_verdict(cluster, ranks, own, error);
}
