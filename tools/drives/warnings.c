/* What will hurt, each with its cure. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "io/sysfs.h"
#include "io/units.h"
#include "tools/drives/survey.h"
#include "tools/report.h"

/* Shares of a rate below which its loss is taken for more than noise. */
static const double SAGGED = 0.75, SHARED = 0.8;

static const double HOT_CELSIUS = 70;

PRINTF_LIKE(2) static void warn(json_t *warnings, const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    json_array_append_new(warnings, json_lenient_string(text, strlen(text)));
}

static void warn_of_figures(json_t *warnings, const struct surveyed_drive *drive)
{
    if (measured_a_cache(drive))
        warn(warnings, "These figures came from a cache, compression or holes: a disk delivered much less than was "
                       "read. Measure on a whole model, downloaded to an uncompressed disk.");
    else if (drive->cap_bytes_per_s == 0 && !best_result(drive)->counted)
        warn(warnings, "No disk says how much it delivered, so a cache may have answered. Measure on files larger "
                       "than RAM to be sure.");
    else if (drive->cap_bytes_per_s == 0 && probe_data_bytes(drive->probe) < 2 * GIB)
        warn(warnings,
             "There was only %s to read, which a cache in the drive or a virtual machine's host may hold. Measure on "
             "a larger model to be sure.",
             size_text(probe_data_bytes(drive->probe)).text);
    if (drive->last_bytes_per_s < SAGGED * drive->first_bytes_per_s)
        warn(warnings,
             "The rate fell from %.3g to %.3g GB/s during the test. Check the drive's cooling, and whether another "
             "program reads from it.",
             drive->first_bytes_per_s * 1e-9, drive->last_bytes_per_s * 1e-9);
}

static void warn_of_layers(json_t *warnings, const struct surveyed_drive *drive)
{
    static const struct {
        unsigned trait;
        const char *text;
    } troubles[] = {
        {STORAGE_HOST_SHARE,
         "This is a folder of the host (of Windows, under WSL2), and each read is relayed. Move the "
         "model to a Linux file system."},
        {STORAGE_NETWORK, "The files are read over the network. Copy the model to a local SSD."},
        {STORAGE_FUSE, "FUSE passes each read through a program. Move the model to ext4 or XFS."},
        {STORAGE_COMPRESSION, "The file system compresses, and compressed data cannot be read directly. Store the "
                              "model without compression."},
        {STORAGE_CRYPT, "dm-crypt decrypts each read on the cores that compute. Keep the model on a plain partition, "
                        "or open this one with --perf-no_read_workqueue."},
        {STORAGE_LOOP, "A loop device copies each read once more. Keep the model outside the image."},
        {STORAGE_MEMORY, "The files lie in RAM, where the cache will hold them a second time. Move them to an SSD."},
    };
    for (size_t i = 0; i < COUNT_OF(troubles); i++)
        if (probe_topology(drive->probe)->traits & troubles[i].trait)
            warn(warnings, "%s", troubles[i].text);
    bool direct = true;
    for (size_t f = 0; f < drive->file_count; f++)
        direct &= drive->files[f].direct;
    if (!direct)
        warn(warnings, "Direct I/O is refused, so each read is copied through the page cache. Use ext4 or XFS.");
}

static void warn_of_disk(json_t *warnings, const struct disk *disk)
{
    if (pcie_bytes_per_s(disk->link) < pcie_bytes_per_s(disk->best_link) && pcie_bytes_per_s(disk->link) > 0)
        warn(warnings, "%s can do PCIe %u x%u, but its link is PCIe %u x%u: %.1f GB/s at most. Try a faster slot.",
             disk->name, pcie_generation(disk->best_link), disk->best_link.width, pcie_generation(disk->link),
             disk->link.width, pcie_bytes_per_s(disk->link) * 1e-9);
    if (disk->usb_bits_per_s > 0)
        warn(warnings, "%s is on USB, at %g Gbit/s. An M.2 slot is faster.", disk->name, disk->usb_bits_per_s * 1e-9);
    if (disk->rotational)
        warn(warnings, "%s reports that it is a spinning disk, which must seek for every expert. Use an SSD.",
             disk->name);
    double celsius = disk_celsius(disk);
    if (celsius >= HOT_CELSIUS)
        warn(warnings, "%s is at %.0f C, where drives slow down. Give it a heat sink.", disk->name, celsius);
}

json_t *drive_warnings(const struct surveyed_drive *drive)
{
    json_t *warnings = json_array();
    const struct topology *topology = probe_topology(drive->probe);
    warn_of_figures(warnings, drive);
    warn_of_layers(warnings, drive);
    for (size_t d = 0; d < topology->disk_count; d++)
        warn_of_disk(warnings, &topology->disks[d]);
    return warnings;
}

json_t *machine_warnings(const struct survey *survey)
{
    json_t *warnings = json_array();
    struct survey_total total = survey_total(survey);
    if (total.together_bytes_per_s < SHARED * total.alone_bytes_per_s)
        warn(warnings,
             "Together the drives reach only %.0f%% of their sum: they share a link, such as the chipset's. Move one "
             "to a slot that is wired to the processor.",
             100 * total.together_bytes_per_s / total.alone_bytes_per_s);
    if (strstr(sysfs_line(survey->root, "sys/kernel/mm/transparent_hugepage/enabled").text, "[never]"))
        warn(warnings, "Transparent huge pages are off, so reads are cut up and cost more CPU. Write madvise to "
                       "/sys/kernel/mm/transparent_hugepage/enabled.");
    struct rlimit locked;
    if (survey->has_ring && geteuid() != 0 && getrlimit(RLIMIT_MEMLOCK, &locked) == 0 && locked.rlim_cur < GIB)
        warn(warnings,
             "The memlock limit is %s, too low to register the cache with io_uring, which saves a little CPU. Raise "
             "it (ulimit -l).",
             size_text(locked.rlim_cur).text);
    return warnings;
}
