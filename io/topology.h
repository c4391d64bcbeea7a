/* What lies under a path: its file system and, through partitions, LVM, md, dm-crypt, btrfs, overlays and loop devices,
 * its disks. `root` is put before /proc and /sys: "" but in tests. */
#pragma once

#include "io/disk.h"
#include "io/error.h"

enum { TOPOLOGY_DISK_LIMIT = 32 };

/* What reads pass through on their way. */
enum storage_trait {
    STORAGE_LVM = 1 << 0,
    STORAGE_RAID = 1 << 1,
    STORAGE_CRYPT = 1 << 2,
    STORAGE_LOOP = 1 << 3,
    STORAGE_OVERLAY = 1 << 4,
    STORAGE_COMPRESSION = 1 << 5,
    STORAGE_FUSE = 1 << 6,
    STORAGE_NETWORK = 1 << 7,
    STORAGE_HOST_SHARE = 1 << 8, /* a folder of a virtual machine's host: 9p, drvfs, virtiofs */
    STORAGE_MEMORY = 1 << 9,
    STORAGE_UNSEEN = 1 << 10, /* some of it leads to no disk that can be found */
};

struct topology {
    char file_system[32]; /* empty if unknown */
    char options[128];    /* those of the mount that bear on reading */
    unsigned traits;
    uint64_t identity;
    size_t disk_count;
    struct disk disks[TOPOLOGY_DISK_LIMIT];
};

/* Adds what lies under `path` to a topology that starts zeroed. The file system is that of the first path. */
void topology_add(const char *root, const char *path, struct topology *topology);

/* The bytes that its disks have delivered, to any process, since boot. False if any of them cannot be counted. */
bool topology_read_bytes(const struct topology *topology, uint64_t *bytes);

/* Equal for two paths whose reads go to the same disks, and the same after a reboot. Where there is no disk to be found
 * (a network or FUSE mount), it stands for the file system. */
uint64_t topology_identity(const char *root, const char *path);
