/* Where memory and threads go on a machine of several NUMA nodes. Placing is best effort, and on one node does nothing.
 */
#pragma once

#include "io/error.h"

enum { NUMA_NODE_LIMIT = 64 };

/* --numa. Zeroed, it is auto. */
struct numa_choice {
    enum { NUMA_AUTO, NUMA_OFF, NUMA_NODE } kind;
    unsigned node;
};

/* Bit n is set if the process may take memory from node n. */
uint64_t numa_allowed_nodes(void);

/* Reads "auto" (or NULL), "off", or the number of one of `nodes`. */
status numa_choice_parse(const char *text, uint64_t nodes, struct numa_choice *choice, struct error *error);

/* The choice for memory that feeds the PCI device at `address` ("0000:01:00.0", in either case): auto turns into the
 * device's node, if that is known. `root` is put before /sys: "" but in tests. */
struct numa_choice numa_near_device(struct numa_choice choice, const char *root, const char *address);

/* For whole pages that have not been touched yet. Auto interleaves them: every thread reads every weight, so no node is
 * nearer than another, and all of their channels should serve. A chosen node is preferred, and overflows to others. */
void numa_place(struct numa_choice choice, void *base, size_t bytes);

/* Keeps the calling thread, one of a team, on its node's processors within the mask that the process started with. */
void numa_place_thread(struct numa_choice choice, unsigned member, unsigned member_count);

/* That node, given how many processors each has to offer; -1 to leave the thread alone. Auto gives each node a run of
 * members in proportion to its processors. */
int numa_node_of_member(struct numa_choice choice, const unsigned cpu_counts[NUMA_NODE_LIMIT], unsigned member,
                        unsigned member_count);
