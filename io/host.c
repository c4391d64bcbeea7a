#include "io/host.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ABSENT HOST_UNLIMITED

struct small_file {
    char text[8192];
};

/* Without stdio, which allocates: memory is watched while decoding. Empty if the file cannot be read. */
static void read_small_file(const char *folder, const char *name, struct small_file *file)
{
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    size_t size = 0;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    for (ssize_t got; fd >= 0 && (got = read(fd, file->text + size, sizeof file->text - 1 - size)) > 0;)
        size += (size_t)got;
    if (fd >= 0)
        close(fd);
    file->text[size] = '\0';
}

/* The number in column `column` of the first line of folder/name that starts with `key`; ABSENT for "max" or -1 too. */
static uint64_t read_field(const char *folder, const char *name, const char *key, unsigned column)
{
    struct small_file file;
    read_small_file(folder, name, &file);
    for (char *lines = file.text, *line; (line = strsep(&lines, "\n"));) {
        if (strncmp(line, key, strlen(key)) != 0)
            continue;
        char *rest, *word = strtok_r(line, " \t", &rest);
        for (unsigned i = 0; word && i < column; i++)
            word = strtok_r(NULL, " \t", &rest);
        return word && isdigit((unsigned char)*word) ? strtoull(word, NULL, 10) : ABSENT;
    }
    return ABSENT;
}

static uint64_t read_number(const char *folder, const char *name)
{
    return read_field(folder, name, "", 0);
}

static uint64_t or_zero(uint64_t value)
{
    return value == ABSENT ? 0 : value;
}

static bool lists_controller(const char *list, const char *controller)
{
    size_t length = strlen(controller);
    for (const char *at = list; (at = strstr(at, controller)); at += length)
        if ((at == list || at[-1] == ',') && (at[length] == ',' || at[length] == '\0'))
            return true;
    return false;
}

/* The least that `limit_of` gives for the process's cgroups and all above them, under either version. A container sees
 * its own group at the top, where the walk ends. */
static uint64_t tightest_cgroup(const char *root, const char *controller, uint64_t (*limit_of)(const char *folder))
{
    char folder[2 * PATH_MAX];
    struct small_file file;
    read_small_file(root, "proc/self/cgroup", &file);
    uint64_t tightest = ABSENT;
    for (char *lines = file.text, *rest; (rest = strsep(&lines, "\n"));) {
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":"), *group = strsep(&rest, "\n");
        if (!group || (*controllers && !lists_controller(controllers, controller)))
            continue;
        int top = snprintf(folder, PATH_MAX, "%s/sys/fs/cgroup/%s", root, *controllers ? controller : ".");
        snprintf(folder + top, PATH_MAX, "%s/", group);
        for (char *slash; (slash = strrchr(folder + top, '/'));) {
            *slash = '\0';
            uint64_t limit = limit_of(folder);
            tightest = MIN(tightest, limit);
        }
    }
    return tightest;
}

static uint64_t cgroup_limit_bytes(const char *folder)
{
    uint64_t hard = read_number(folder, "memory.max"), soft = read_number(folder, "memory.high");
    return hard == ABSENT && soft == ABSENT ? read_number(folder, "memory.limit_in_bytes") : MIN(hard, soft);
}

static uint64_t cgroup_room_bytes(const char *folder)
{
    uint64_t limit = cgroup_limit_bytes(folder), used = read_number(folder, "memory.current");
    const char *active = "active_file ", *inactive = "inactive_file ";
    if (used == ABSENT) {
        used = or_zero(read_number(folder, "memory.usage_in_bytes"));
        active = "total_active_file ";
        inactive = "total_inactive_file ";
    }
    uint64_t cached =
        or_zero(read_field(folder, "memory.stat", active, 1)) + or_zero(read_field(folder, "memory.stat", inactive, 1));
    return limit == ABSENT ? ABSENT : left_after(limit, left_after(used, cached));
}

uint64_t host_available_bytes(const char *root)
{
    uint64_t kib = read_field(root, "proc/meminfo", "MemAvailable:", 1);
    uint64_t bytes = kib != ABSENT ? kib * KIB : (uint64_t)sysconf(_SC_AVPHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    const char *arc = "proc/spl/kstat/zfs/arcstats";
    bytes += left_after(or_zero(read_field(root, arc, "size ", 2)), or_zero(read_field(root, arc, "c_min ", 2)));
    uint64_t room = tightest_cgroup(root, "memory", cgroup_room_bytes);
    return MIN(bytes, room);
}

uint64_t host_total_bytes(const char *root)
{
    return or_zero(read_field(root, "proc/meminfo", "MemTotal:", 1)) * KIB;
}

uint64_t host_limit_bytes(const char *root)
{
    uint64_t bytes = tightest_cgroup(root, "memory", cgroup_limit_bytes);
    return bytes > UINT64_MAX / 4 ? HOST_UNLIMITED : bytes; /* version 1 writes nearly 2^63 for none */
}

/* Root has no limit, except in a container that withholds the capability. */
uint64_t host_lockable_bytes(const char *root)
{
    static const char key[] = "CapEff:";
    struct small_file file;
    read_small_file(root, "proc/self/status", &file);
    const char *line = strstr(file.text, key);
    if (line && strtoull(line + strlen(key), NULL, 16) >> CAP_IPC_LOCK & 1)
        return HOST_UNLIMITED;
    return read_field(root, "proc/self/limits", "Max locked memory", 3);
}

uint64_t host_address_bytes(const char *root)
{
    return read_field(root, "proc/self/limits", "Max address space", 3);
}

unsigned host_stall_percent(const char *root)
{
    static const char key[] = "some avg10=";
    struct small_file file;
    read_small_file(root, "proc/pressure/memory", &file);
    return strncmp(file.text, key, strlen(key)) == 0 ? (unsigned)strtoul(file.text + strlen(key), NULL, 10) : 0;
}

/* Rounded down: a throttled thread would hold up the others. */
static uint64_t cgroup_cores(const char *folder)
{
    uint64_t quota = read_number(folder, "cpu.max"), period = read_field(folder, "cpu.max", "", 1);
    if (period == ABSENT) {
        quota = read_number(folder, "cpu.cfs_quota_us");
        period = read_number(folder, "cpu.cfs_period_us");
    }
    return quota == ABSENT || period == ABSENT || period == 0 ? ABSENT : quota / period;
}

uint64_t host_quota_cores(const char *root)
{
    return tightest_cgroup(root, "cpu", cgroup_cores);
}

unsigned host_core_count(const char *root)
{
    cpu_set_t allowed, cores;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        memset(&allowed, 0xff, sizeof allowed);
    CPU_ZERO(&cores);
    for (unsigned cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &allowed))
            continue;
        char name[96];
        snprintf(name, sizeof name, "sys/devices/system/cpu/cpu%u/topology/thread_siblings_list", cpu);
        uint64_t first_sibling = read_number(root, name);
        CPU_SET(first_sibling < CPU_SETSIZE ? first_sibling : cpu, &cores);
    }
    uint64_t paid = host_quota_cores(root), count = (uint64_t)CPU_COUNT(&cores);
    return (unsigned)MAX(1, MIN(count, paid));
}

uint64_t process_resident_bytes(void)
{
    return or_zero(read_field("/proc/self", "status", "VmRSS:", 1)) * KIB;
}

uint64_t process_peak_resident_bytes(void)
{
    return or_zero(read_field("/proc/self", "status", "VmHWM:", 1)) * KIB;
}
