/* Sending and waiting. Once the cluster is broken nothing is sent, and every wait fails. */
#pragma once

#include "engine/cluster/cluster.h"

/* Sets of ranks. */
#define ONLY(rank) (UINT64_C(1) << (rank))
#define ROOT ONLY(0)

#define EACH_RANK(rank, ranks) \
    for (uint64_t left_ = (ranks), (rank); left_ && ((rank) = (uint64_t)__builtin_ctzll(left_), 1); left_ &= left_ - 1)

/* "Rank 2 (attic)" */
struct rank_name {
    char text[160];
};

struct rank_name rank_name(const sluice_cluster *cluster, unsigned rank);

/* As the link's, but they skip an empty message. */
void talk_send(sluice_cluster *cluster, unsigned rank, const void *bytes, size_t size);
void talk_receive(sluice_cluster *cluster, unsigned rank, void *bytes, size_t size);

/* BUSY while any of those ranks' messages are under way. */
status talk_poll(sluice_cluster *cluster, uint64_t ranks, struct error *error);

/* Waits for messages that the other side is already about. */
status talk_wait(sluice_cluster *cluster, uint64_t ranks, struct error *error);

/* Between polls for news, that have gone on since then. */
void talk_nap(uint64_t since_ns);

/* Sends every member the same. The bodies may follow. */
void talk_to_members(sluice_cluster *cluster, struct directive command);

/* Takes the answers that are awaited, and their bodies. Returns `own` if that is a failure, and else the members'. */
status talk_collect(sluice_cluster *cluster, status own, struct error *error);

/* Of answers that have come whole. */
status talk_verdict(sluice_cluster *cluster, uint64_t ranks, status own, struct error *error);

/* Breaks the cluster with the message that `error` has. */
status talk_break(sluice_cluster *cluster, struct error *error);

void peer_note_counts(struct peer *peer, struct rank_counts counts);
