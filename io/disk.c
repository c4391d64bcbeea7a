#include "io/disk.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "io/sysfs.h"

enum { SECTOR_BYTES = 512 };

/* Names such as nvme0n1 change between boots, so they come last. */
static uint64_t identify(const char *folder)
{
    static const char *const names[] = {"wwid", "device/wwid", "serial", "device/serial"};
    uint64_t sectors = (uint64_t)sysfs_number(folder, "size", 0);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct sysfs_text serial = sysfs_line(folder, names[i]);
        if (*serial.text)
            return XXH3_64bits_withSeed(serial.text, strlen(serial.text), sectors);
    }
    return XXH3_64bits_withSeed(folder, strlen(folder), sectors);
}

static struct pcie_link read_link(const char *folder, const char *speed, const char *width)
{
    return (struct pcie_link){sysfs_number(folder, speed, 0), (unsigned)sysfs_number(folder, width, 0)};
}

void pcie_read_links(const char *folder, struct pcie_link *link, struct pcie_link *best_link)
{
    *link = read_link(folder, "current_link_speed", "current_link_width");
    *best_link = read_link(folder, "max_link_speed", "max_link_width");
}

/* The folders above a disk's are the buses that it hangs on, nearest first. */
static void describe_buses(struct disk *disk)
{
    /* Under NVMe multipath the disk is virtual, and its paths are what hangs on a bus. */
    struct sysfs_text bus = sysfs_find(disk->folder, "multipath/*", 0);
    if (!*bus.text)
        snprintf(bus.text, sizeof bus.text, "%s", disk->folder);
    bool is_nvme = strncmp(disk->name, "nvme", 4) == 0;
    for (char *slash; (slash = strrchr(bus.text, '/')) && strcmp(slash, "/devices") != 0; *slash = '\0') {
        if (disk->usb_bits_per_s == 0 && *sysfs_line(bus.text, "idVendor").text)
            disk->usb_bits_per_s = 1e6 * sysfs_number(bus.text, "speed", 0);
        if (is_nvme && disk->link.width == 0)
            pcie_read_links(bus.text, &disk->link, &disk->best_link);
        if (disk->numa_node < 0)
            disk->numa_node = (int)sysfs_number(bus.text, "numa_node", -1);
    }
}

void disk_describe(const char *folder, struct disk *disk)
{
    *disk = (struct disk){
        .identity = identify(folder),
        /* Virtual disks claim to rotate, whatever lies behind them. */
        .rotational =
            sysfs_number(folder, "queue/rotational", 0) != 0 && !strstr(folder, "/virtio") && !strstr(folder, "/VMBUS"),
        .can_poll = sysfs_number(folder, "queue/io_poll", 0) != 0,
        .numa_node = -1,
        .max_request_bytes = (uint32_t)MIN(sysfs_number(folder, "queue/max_sectors_kb", 0) * KIB, GIB),
    };
    snprintf(disk->folder, sizeof disk->folder, "%.511s", folder);
    snprintf(disk->name, sizeof disk->name, "%.31s", basename(folder));
    snprintf(disk->model, sizeof disk->model, "%.63s", sysfs_line(folder, "device/model").text);
    describe_buses(disk);
}

bool disk_read_bytes(const struct disk *disk, uint64_t *bytes)
{
    struct sysfs_text counts = sysfs_line(disk->folder, "stat");
    char *rest = counts.text;
    for (int column = 0; column < 3; column++) /* reads, merges, sectors */
        *bytes = strtoull(rest, &rest, 10) * SECTOR_BYTES;
    return rest > counts.text && sysfs_number(disk->folder, "queue/iostats", 1) != 0;
}

double disk_celsius(const struct disk *disk)
{
    static const char *const sensors[] = {"device/hwmon[0-9]*", "device/hwmon/hwmon*", "device/nvme*/hwmon*"};
    for (size_t i = 0; i < COUNT_OF(sensors); i++) {
        struct sysfs_text sensor = sysfs_find(disk->folder, sensors[i], 0);
        if (*sensor.text)
            return sysfs_number(sensor.text, "temp1_input", 0) / 1000;
    }
    return 0;
}

double pcie_bytes_per_s(struct pcie_link link)
{
    double payload_share = link.gigatransfers_per_s < 8 ? 8.0 / 10 : 128.0 / 130;
    return link.gigatransfers_per_s * 1e9 / 8 * link.width * payload_share;
}

unsigned pcie_generation(struct pcie_link link)
{
    return link.gigatransfers_per_s < 2 ? 0 : (unsigned)log2(link.gigatransfers_per_s);
}
