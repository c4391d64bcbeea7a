#include "tools/drives/troubles.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "io/host.h"
#include "io/sysfs.h"
#include "io/units.h"
#include "tools/report.h"

#define MOVE_COMMAND "mv MODEL FOLDER_ON_SSD/"
#define UNMEASURED " How much depends on the machine; `sluice drives` measures it."

static const double HOT_CELSIUS = 70;

void finding_add(json_t *findings, enum level level, const struct remedy *remedy, const char *format, ...)
{
    static const char *const levels[] = {"ok", "note", "warning"};
    static const struct remedy none;
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    remedy = remedy ? remedy : &none;
    json_array_append_new(findings, json_pack("{ss so ss? ss? ss?}", "level", levels[level], "finding",
                                              json_lenient_string(text, strlen(text)), "cost", remedy->cost, "cure",
                                              remedy->cure, "command", remedy->command));
}

const char *finding_text(const json_t *finding, const char *key)
{
    const char *text = json_string_value(json_object_get(finding, key));
    return text ? text : "";
}

static void find_layer_troubles(json_t *findings, unsigned traits)
{
    static const struct {
        unsigned trait;
        const char *text;
        struct remedy remedy;
    } troubles[] = {
        {STORAGE_HOST_SHARE,
         "This is a folder of the host (of Windows, under WSL2), and each read is relayed.",
         {"Every miss waits for the relay." UNMEASURED, "Move the model to a Linux file system.", "mv MODEL ~/"}},
        {STORAGE_NETWORK,
         "The files are read over the network.",
         {"A gigabit link carries 0.12 GB/s at most, where an NVMe drive gives several GB/s.",
          "Copy the model to a local SSD.", "cp -rL MODEL FOLDER_ON_SSD/"}},
        {STORAGE_FUSE,
         "FUSE passes each read through a program.",
         {"That program takes CPU time, and delays each miss." UNMEASURED, "Move the model to ext4 or XFS.",
          MOVE_COMMAND}},
        {STORAGE_COMPRESSION,
         "The file system compresses, and compressed data cannot be read directly.",
         {"Compressed parts are unpacked on the cores that compute." UNMEASURED, "Store the model without compression.",
          "mkdir plain && chattr +m plain && cp -rL --reflink=never MODEL plain/"}},
        {STORAGE_CRYPT,
         "dm-crypt decrypts each read on the cores that compute.",
         {"Reads can be no faster than `cryptsetup benchmark` shows.",
          "Keep the model on a plain partition, or open this one with --perf-no_read_workqueue.",
          "sudo cryptsetup refresh --perf-no_read_workqueue VOLUME"}},
        {STORAGE_LOOP,
         "A loop device copies each read once more.",
         {"That takes CPU time, and memory for the page cache." UNMEASURED, "Keep the model outside the image.",
          MOVE_COMMAND}},
        {STORAGE_MEMORY,
         "The files lie in RAM, where the cache will hold them a second time.",
         {"The cache loses as much memory as the files take.", "Move them to an SSD.", MOVE_COMMAND}},
    };
    for (size_t i = 0; i < COUNT_OF(troubles); i++)
        if (traits & troubles[i].trait)
            finding_add(findings, LEVEL_WARNING, &troubles[i].remedy, "%s", troubles[i].text);
}

static void find_disk_troubles(json_t *findings, const struct disk *disk)
{
    static const struct remedy slot = {"Misses take longer, if the drive could outrun this link.", "Try a faster slot.",
                                       NULL},
                               usb = {"Each 10 Gbit/s carry about 1 GB/s, where an NVMe drive gives several.",
                                      "An M.2 slot is faster.", MOVE_COMMAND},
                               spinning = {"Such disks give under 0.3 GB/s, where an NVMe drive gives several.",
                                           "Use an SSD.", MOVE_COMMAND},
                               hot = {"Long runs may lose speed." UNMEASURED, "Give it a heat sink.", NULL};
    if (pcie_bytes_per_s(disk->link) < pcie_bytes_per_s(disk->best_link) && pcie_bytes_per_s(disk->link) > 0)
        finding_add(findings, LEVEL_WARNING, &slot,
                    "%s can do PCIe %u x%u, but its link is PCIe %u x%u: %.1f GB/s at most.", disk->name,
                    pcie_generation(disk->best_link), disk->best_link.width, pcie_generation(disk->link),
                    disk->link.width, pcie_bytes_per_s(disk->link) * 1e-9);
    if (disk->usb_bits_per_s > 0)
        finding_add(findings, LEVEL_WARNING, &usb, "%s is on USB, at %g Gbit/s.", disk->name,
                    disk->usb_bits_per_s * 1e-9);
    if (disk->rotational)
        finding_add(findings, LEVEL_WARNING, &spinning,
                    "%s reports that it is a spinning disk, which must seek for every expert.", disk->name);
    double celsius = disk_celsius(disk);
    if (celsius >= HOT_CELSIUS)
        finding_add(findings, LEVEL_WARNING, &hot, "%s is at %.0f C, where drives slow down.", disk->name, celsius);
}

void find_storage_troubles(json_t *findings, const struct topology *topology, bool reads_directly)
{
    static const struct remedy buffered = {"The copy takes CPU time." UNMEASURED, "Use ext4 or XFS.", MOVE_COMMAND};
    find_layer_troubles(findings, topology->traits);
    if (!reads_directly)
        finding_add(findings, LEVEL_WARNING, &buffered,
                    "Direct I/O is refused, so each read is copied through the page cache.");
    for (size_t d = 0; d < topology->disk_count; d++)
        find_disk_troubles(findings, &topology->disks[d]);
}

void find_huge_page_trouble(json_t *findings, const char *root)
{
    static const struct remedy remedy = {
        "The cache fills, and is read, more slowly. By how much has not been measured.",
        "Let programs ask for them; transparent_hugepage=madvise on the kernel's command line makes that last.",
        "echo madvise | sudo tee /" HUGE_PAGE_SETTING};
    if (strstr(sysfs_line(root, HUGE_PAGE_SETTING).text, "[never]"))
        finding_add(findings, LEVEL_WARNING, &remedy,
                    "Transparent huge pages are off, so reads are cut up and cost more CPU.");
}

void find_memlock_trouble(json_t *findings, const char *root)
{
    static const struct remedy remedy = {
        "A little CPU for each read. In sluice's benchmarks the loss was within the noise.",
        "Raise it for this shell; a service needs LimitMEMLOCK=infinity, and Docker --ulimit memlock=-1.",
        "sudo prlimit --memlock=unlimited --pid $$"};
    uint64_t bytes = host_lockable_bytes(root);
    if (bytes < GIB)
        finding_add(findings, LEVEL_NOTE, &remedy,
                    "The memlock limit is %s, too low to register the cache with io_uring.", size_text(bytes).text);
}
