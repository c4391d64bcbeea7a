/* The processor, the memory, and what the kernel allows. */
#include <string.h>

#include "io/drive.h"
#include "io/host.h"
#include "io/sysfs.h"
#include "io/units.h"
#include "kernels/cpu/isa.h"
#include "tools/doctor/checkup.h"

#define SMALLER_CACHE \
    "The cache of experts is smaller, so each token reads more. `sluice plan MODEL` predicts the speed."
#define LIST_BY_MEMORY "ps -eo rss,pid,comm --sort=-rss | head"

enum { STALLED_PERCENT = 10 };

void check_processor(json_t *findings, const struct machine *machine)
{
    static const struct remedy plain = {
        "sluice computes in plain C, which is very slow.",
        "In a virtual machine, pass the host's processor through. Otherwise only another processor helps.",
        "qemu-system-x86_64 -cpu host ..."};
    static const struct remedy quota = {"Prompts take longer in proportion, and so does decoding from the cache.",
                                        "Raise the quota; for a service that is CPUQuota=.",
                                        "docker update --cpus CORES CONTAINER"};
    const struct isa *best = isas;
    while (!isa_runs(best->feature, machine->isa_features))
        best++;
    unsigned cores = host_core_count(machine->root);
    if (best->feature == ISA_PLAIN)
        finding_add(findings, LEVEL_WARNING, &plain,
                    "It has neither AVX2 with FMA and F16C, nor NEON with dot products.");
    else
        finding_add(findings, LEVEL_OK, NULL, "%u core%s, with %s.", cores, cores == 1 ? "" : "s", best->title);
    if (host_quota_cores(machine->root) <= cores)
        finding_add(findings, LEVEL_NOTE, &quota, "A container's or service's CPU quota allows %u thread%s.", cores,
                    cores == 1 ? "" : "s");
}

void check_memory(json_t *findings, const struct machine *machine)
{
    static const struct remedy limited = {SMALLER_CACHE, "Raise the limit; for a service that is MemoryMax=.",
                                          "docker update --memory SIZE --memory-swap SIZE CONTAINER"},
                               taken = {SMALLER_CACHE, "Close the largest programs, which this lists.", LIST_BY_MEMORY},
                               stalled = {"Tokens wait too, and sluice gives back some of its cache.",
                                          "Close the largest programs, which this lists.", LIST_BY_MEMORY},
                               cramped = {"A model fails to load if --ram is near or above that.", "Lift the limit.",
                                          "ulimit -v unlimited"};
    const char *root = machine->root;
    uint64_t total = host_total_bytes(root), limit = host_limit_bytes(root), available = host_available_bytes(root);
    uint64_t allowed = MIN(total, limit), address_bytes = host_address_bytes(root);
    bool is_taken = available < allowed / 2;
    finding_add(findings, is_taken ? LEVEL_WARNING : LEVEL_OK, is_taken ? &taken : NULL, "%s%s of %s are available.",
                is_taken ? "Only " : "", size_text(available).text, size_text(MAX(allowed, available)).text);
    if (limit < total)
        finding_add(findings, LEVEL_NOTE, &limited, "A container or service limits sluice to %s of the machine's %s.",
                    size_text(limit).text, size_text(total).text);
    if (address_bytes < total)
        finding_add(findings, LEVEL_WARNING, &cramped, "The address space is limited to %s.",
                    size_text(address_bytes).text);
    unsigned stall_percent = host_stall_percent(root);
    if (stall_percent >= STALLED_PERCENT)
        finding_add(findings, LEVEL_WARNING, &stalled, "Programs waited for memory in %u%% of the last ten seconds.",
                    stall_percent);
}

void check_huge_pages(json_t *findings, const struct machine *machine)
{
    static const struct remedy absent = {"Without them reads cost more CPU, by an amount that has not been measured.",
                                         "Use a kernel that was built with CONFIG_TRANSPARENT_HUGEPAGE.", NULL};
    find_huge_page_trouble(findings, machine->root);
    if (!*sysfs_line(machine->root, HUGE_PAGE_SETTING).text)
        finding_add(findings, LEVEL_NOTE, &absent, "This kernel shows no transparent huge pages.");
    else if (json_array_size(findings) == 0)
        finding_add(findings, LEVEL_OK, NULL, "The cache can have them.");
}

static struct remedy remedy_for_ring(const char *root)
{
    const char *cost = "sluice reads with threads. In its benchmarks they were a little slower, and took three times "
                       "the CPU for each read.";
    if (sysfs_number(root, "proc/sys/kernel/io_uring_disabled", 0) != 0)
        return (struct remedy){cost, "The system has turned it off, perhaps for security. If you may, turn it on.",
                               "sudo sysctl kernel.io_uring_disabled=0"};
    if (strcmp(sysfs_field(root, "proc/self/status", "Seccomp:").text, "2") == 0)
        return (struct remedy){cost,
                               "A seccomp filter is in force, as under Docker. Allow io_uring_setup, io_uring_enter "
                               "and io_uring_register in a copy of its profile.",
                               "docker run --security-opt seccomp=PROFILE.json ..."};
    return (struct remedy){cost, "Use Linux 5.6 or later, built with CONFIG_IO_URING.", NULL};
}

void check_ring(json_t *findings, const struct machine *machine)
{
    struct drive *drive;
    struct error refusal;
    if (ring_drive_open(RING_PLAIN, &drive, &refusal) == OK) {
        drive->ops->close(drive);
        finding_add(findings, LEVEL_OK, NULL, "It works.");
        return;
    }
    struct remedy remedy = remedy_for_ring(machine->root);
    finding_add(findings, LEVEL_NOTE, &remedy, "%s.", refusal.message);
}

void check_memlock(json_t *findings, const struct machine *machine)
{
    uint64_t bytes = host_lockable_bytes(machine->root);
    find_memlock_trouble(findings, machine->root);
    if (bytes == HOST_UNLIMITED)
        finding_add(findings, LEVEL_OK, NULL, "There is no limit.");
    else if (json_array_size(findings) == 0)
        finding_add(findings, LEVEL_OK, NULL, "Up to %s of the cache can be registered.", size_text(bytes).text);
}
