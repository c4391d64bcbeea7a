/* What lies under a path: its file system and, through partitions, LVM, md and dm-crypt, its disks.
 * `root` is put before /proc and /sys: "" but in tests. */
#pragma once

#include "io/error.h"

/* Equal for two paths whose reads go to the same disks, and the same after a reboot. Where there is no disk to be found
 * (a network or FUSE mount), it stands for the file system. */
uint64_t topology_identity(const char *root, const char *path);
