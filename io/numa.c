#include "io/numa.h"

#include <ctype.h>
#include <numa.h>
#include <numaif.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/sysfs.h"

uint64_t numa_allowed_nodes(void)
{
    uint64_t nodes = 0;
    unsigned limit = numa_available() < 0 ? 0 : NUMA_NODE_LIMIT;
    for (unsigned node = 0; node < limit; node++)
        nodes |= (uint64_t)numa_bitmask_isbitset(numa_all_nodes_ptr, node) << node;
    return nodes ? nodes : 1;
}

status numa_choice_parse(const char *text, uint64_t nodes, struct numa_choice *choice, struct error *error)
{
    if (!text || strcmp(text, "auto") == 0 || strcmp(text, "off") == 0) {
        *choice = (struct numa_choice){.kind = text && *text == 'o' ? NUMA_OFF : NUMA_AUTO};
        return OK;
    }
    char *end;
    unsigned long node = strtoul(text, &end, 10);
    if (isdigit((unsigned char)*text) && !*end && node < NUMA_NODE_LIMIT && nodes >> node & 1) {
        *choice = (struct numa_choice){NUMA_NODE, (unsigned)node};
        return OK;
    }
    error_set(error, "There is no NUMA node \"%s\" that this process may use. --numa takes auto, off", text);
    for (unsigned n = 0; n < NUMA_NODE_LIMIT; n++)
        if (nodes >> n & 1)
            error_append(error, "%s %u", nodes >> n == 1 ? " or" : ",", n);
    error_append(error, ".");
    return MISUSED;
}

struct numa_choice numa_near_device(struct numa_choice choice, const char *root, const char *address)
{
    char name[96];
    snprintf(name, sizeof name, "sys/bus/pci/devices/%s/numa_node", address);
    for (char *at = name; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    double node = sysfs_number(root, name, -1);
    bool known = node >= 0 && node < NUMA_NODE_LIMIT;
    return choice.kind == NUMA_AUTO && known ? (struct numa_choice){NUMA_NODE, (unsigned)node} : choice;
}

void numa_place(struct numa_choice choice, void *base, size_t bytes)
{
    unsigned long nodes = numa_allowed_nodes();
    if (choice.kind == NUMA_OFF || __builtin_popcountl(nodes) < 2)
        return;
    if (choice.kind == NUMA_NODE)
        nodes = 1UL << choice.node;
    mbind(base, bytes, choice.kind == NUMA_NODE ? MPOL_PREFERRED : MPOL_INTERLEAVE, &nodes, NUMA_NODE_LIMIT + 1, 0);
}

int numa_node_of_member(struct numa_choice choice, const unsigned cpu_counts[NUMA_NODE_LIMIT], unsigned member,
                        unsigned member_count)
{
    if (choice.kind != NUMA_AUTO)
        return choice.kind == NUMA_NODE && cpu_counts[choice.node] > 0 ? (int)choice.node : -1;
    uint64_t cpu_count = 0;
    for (unsigned node = 0; node < NUMA_NODE_LIMIT; node++)
        cpu_count += cpu_counts[node];
    uint64_t rank = member * cpu_count / member_count;
    for (int node = 0; node < NUMA_NODE_LIMIT; rank -= cpu_counts[node++])
        if (rank < cpu_counts[node])
            return cpu_counts[node] < cpu_count ? node : -1;
    return -1;
}

/* The processors of `node` in the mask that libnuma noted at start. A thread's own may be its placed parent's. */
static void cpus_of_node(unsigned node, cpu_set_t *cpus)
{
    char name[64];
    snprintf(name, sizeof name, "sys/devices/system/node/node%u/cpulist", node);
    struct sysfs_text list = sysfs_line("", name); /* libnuma's own lookup fills a table without a lock */
    CPU_ZERO(cpus);
    for (char *at = list.text; isdigit((unsigned char)*at); at += *at == ',') {
        unsigned long first = strtoul(at, &at, 10), last = *at == '-' ? strtoul(at + 1, &at, 10) : first;
        for (unsigned long cpu = first; cpu <= last && cpu < CPU_SETSIZE; cpu++)
            if (numa_bitmask_isbitset(numa_all_cpus_ptr, (unsigned)cpu))
                CPU_SET(cpu, cpus);
    }
}

void numa_place_thread(struct numa_choice choice, unsigned member, unsigned member_count)
{
    if (numa_available() < 0 || numa_max_node() == 0)
        return;
    cpu_set_t cpus[NUMA_NODE_LIMIT];
    unsigned cpu_counts[NUMA_NODE_LIMIT];
    for (unsigned node = 0; node < NUMA_NODE_LIMIT; node++) {
        cpus_of_node(node, &cpus[node]);
        cpu_counts[node] = (unsigned)CPU_COUNT(&cpus[node]);
    }
    int node = numa_node_of_member(choice, cpu_counts, member, member_count);
    if (node >= 0)
        sched_setaffinity(0, sizeof cpus[node], &cpus[node]);
}
