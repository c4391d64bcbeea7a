/* A team of threads that share out the pieces of one job at a time. One thread, the leader, gives it jobs and works on
 * them too. It waits only for pieces that another member has begun, so a member that is slow to wake costs nothing. */
#pragma once

#include "io/numa.h"

struct team;

/* Does one piece. `member` is below the team's size and names the thread that calls; the leader is 0. */
typedef void team_task(void *context, uint32_t piece, unsigned member);

/* The most memory that a worker's stack and thread descriptor can take. Tasks keep their large arrays elsewhere. */
enum { TEAM_STACK_BYTES = 256 * 1024 };

/* Starts `size` - 1 workers, which take no signals and keep to their NUMA nodes. Nothing is allocated after this. */
status team_create(unsigned size, struct numa_choice numa, struct team **team, struct error *error);

/* Takes NULL too. */
void team_destroy(struct team *team);

/* Calls `task` once for each piece below `piece_count`, starting them in ascending order, and returns when all are
 * done. A job of one piece runs on the leader and wakes nobody. */
void team_run(struct team *team, team_task *task, void *context, uint32_t piece_count);
