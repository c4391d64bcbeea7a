/* A /proc and /sys of the test's own, in which its scratch folders can be given any mount and disk. */
#pragma once

#include "tests/support/scratch.h"

#define FAKE_PCI "sys/devices/pci0000:00/0000:00:01.1/0000:01:00.0"
#define FAKE_NVME FAKE_PCI "/nvme/nvme0/nvme0n1"

struct path fake_root(void);

/* Writes a file under the root; fake_link() makes one path there lead to another. */
void fake_file(const char *name, const char *text);
void fake_link(const char *name, const char *target);

/* Makes scratch_path(folder), and mounts on it `device` ("259:1") with `details` ("ext4 /dev/sda1 rw"). */
struct path fake_mount(const char *folder, const char *device, const char *details);

/* A PCIe 5 drive in a PCIe 3 slot of node 1, with the partitions 259:1 and 259:2. It keeps no count of its reads. */
void fake_nvme(void);
