/* A cluster without MPI: the test is rank 0, and its members are forked from it and linked by sockets. The link holds
 * both sides to the contract of io/link.h. Failures end the test. */
#pragma once

#include <sys/types.h>

#include "engine/cluster/cluster.h"

struct member_spec {
    const char *path;
    sluice_options options;  /* by default on the CPU, with one thread */
    const char *version;     /* that it claims, in place of its own */
    void (*prepare)(void);   /* runs in the member first */
    bool (*was_right)(void); /* and this last */
};

/* Call it while the test has one thread. `*cluster` is set after a failure too. */
status members_start(const struct member_spec *specs, unsigned count, sluice_cluster **cluster, struct error *error);

/* Expects every member to end well, unless the cluster is broken. */
void members_stop(sluice_cluster *cluster);

pid_t member_pid(unsigned rank);
