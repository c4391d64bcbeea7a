/* What sysfs says about a whole disk. What it does not say is 0 or empty, unless noted. */
#pragma once

#include "io/base.h"

struct pcie_link {
    double gigatransfers_per_s; /* of a lane */
    unsigned width;
};

struct disk {
    char folder[512]; /* in sysfs */
    char name[32], model[64];
    uint64_t identity; /* the same after a reboot */
    bool rotational, can_poll;
    double usb_bits_per_s;            /* 0 if it is not on USB */
    struct pcie_link link, best_link; /* of an NVMe drive: now, and the most that it can do */
    int numa_node;                    /* or -1 */
    uint32_t max_request_bytes;       /* the kernel splits larger reads */
};

void disk_describe(const char *folder, struct disk *disk);

/* The bytes that the disk has delivered, to any process, since boot. False if it keeps no count. */
bool disk_read_bytes(const struct disk *disk, uint64_t *bytes);

double disk_celsius(const struct disk *disk);

/* Of the PCI device in `folder`: its link now, and the best that it can do. */
void pcie_read_links(const char *folder, struct pcie_link *link, struct pcie_link *best_link);

/* What the link carries, before the packets' overhead. */
double pcie_bytes_per_s(struct pcie_link link);
unsigned pcie_generation(struct pcie_link link);
