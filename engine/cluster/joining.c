/* A cluster's life: greetings, and farewells. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "engine/cluster/talk.h"
#include "io/log.h"

static status check_versions(sluice_cluster *cluster, struct error *error)
{
    const char *version = cluster->peers->greeting.version;
    bool are_equal = true;
    error_set(error, "%s runs sluice %s.", rank_name(cluster, 0).text, version);
    EACH_RANK (rank, cluster->members) {
        struct greeting *greeting = &cluster->peers[rank].greeting;
        greeting->version[sizeof greeting->version - 1] = greeting->host[sizeof greeting->host - 1] = '\0';
        log_disarm(greeting->host);
        if (strcmp(greeting->version, version) == 0)
            continue;
        are_equal = false;
        error_append(error, " %s has another version, %s.", rank_name(cluster, rank).text, greeting->version);
    }
    error_append(error, " Install the same on every machine.");
    return are_equal ? OK : talk_break(cluster, error);
}

static status greet(sluice_cluster *cluster, struct error *error)
{
    unsigned own = cluster->link->rank;
    struct greeting *greeting = &cluster->peers[own].greeting;
    snprintf(greeting->version, sizeof greeting->version, "%s", sluice_version());
    gethostname(greeting->host, sizeof greeting->host - 1);
    if (own > 0) {
        talk_send(cluster, 0, greeting, sizeof *greeting);
        return talk_wait(cluster, ROOT, error);
    }
    EACH_RANK (rank, cluster->members)
        talk_receive(cluster, rank, &cluster->peers[rank].greeting, sizeof *greeting);
    TRY(talk_wait(cluster, cluster->members, error));
    return check_versions(cluster, error);
}

status cluster_join(struct link *link, sluice_cluster **cluster, struct error *error)
{
    *cluster = NULL;
    if (link->rank_count > RANK_LIMIT)
        return MISUSE(error, "sluice takes up to %d ranks, and this job has %u. Start one on each machine.", RANK_LIMIT,
                      link->rank_count);
    *cluster = calloc(1, sizeof **cluster + link->rank_count * sizeof(struct peer));
    if (!*cluster)
        return FAIL_NO_MEMORY(error);
    (*cluster)->link = link;
    for (unsigned rank = 1; rank < link->rank_count; rank++)
        (*cluster)->members |= ONLY(rank);
    return greet(*cluster, error);
}

bool cluster_leave(sluice_cluster *cluster)
{
    if (!cluster)
        return false;
    if (cluster->link->rank == 0) {
        struct error ignored;
        talk_to_members(cluster, (struct directive){.verb = VERB_LEAVE});
        talk_wait(cluster, cluster->members, &ignored);
    }
    bool is_whole = !cluster->is_broken;
    free(cluster);
    return is_whole;
}

status cluster_check(sluice_cluster *cluster, struct error *error)
{
    return cluster && talk_poll(cluster, cluster->members, error) == FAILED ? FAILED : OK;
}
