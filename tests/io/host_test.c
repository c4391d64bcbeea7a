#include <criterion/criterion.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>

#include "io/host.h"
#include "tests/support/scratch.h"

static void fake(const char *name, const char *text)
{
    scratch_file(name, text, strlen(text));
}

static void fake_16_gib(void)
{
    fake("proc/meminfo", "MemTotal:       33554432 kB\nMemFree: 1024 kB\nMemAvailable:   16777216 kB\n");
}

static uint64_t available(void)
{
    return host_available_bytes(scratch_path(".").text);
}

TestSuite(host, .init = fake_16_gib);

Test(host, available_memory_is_the_kernels_estimate)
{
    cr_assert_eq(available(), 16 * GIB);
}

Test(host, stalls_are_those_of_the_last_ten_seconds)
{
    cr_assert_eq(host_stall_percent(scratch_path(".").text), 0);
    fake("proc/pressure/memory", "some avg10=12.75 avg60=3.00 avg300=1.00 total=9\nfull avg10=5.00\n");
    cr_assert_eq(host_stall_percent(scratch_path(".").text), 12);
}

Test(host, zfs_arc_counts_as_free_down_to_its_floor)
{
    fake("proc/spl/kstat/zfs/arcstats", "name type data\nc_min 4 1073741824\nsize 4 9663676416\nl2_size 4 7\n");
    cr_assert_eq(available(), 24 * GIB);
}

Test(host, a_parent_cgroups_limit_binds_and_its_page_cache_is_free)
{
    fake("proc/self/cgroup", "0::/pod/box\n");
    fake("sys/fs/cgroup/pod/box/memory.max", "max\n");
    fake("sys/fs/cgroup/pod/box/memory.current", "5\n");
    fake("sys/fs/cgroup/pod/memory.max", "4294967296\n");
    fake("sys/fs/cgroup/pod/memory.high", "max\n");
    fake("sys/fs/cgroup/pod/memory.current", "3221225472\n");
    fake("sys/fs/cgroup/pod/memory.stat", "anon 1\ninactive_file 1073741824\nactive_file 1073741824\n");
    cr_assert_eq(available(), 3 * GIB);
}

Test(host, a_version_1_container_finds_its_limit_at_the_top)
{
    fake("proc/self/cgroup", "5:cpuset:/docker/a\n4:memory:/docker/a\n0::/\n");
    fake("sys/fs/cgroup/memory/memory.limit_in_bytes", "2147483648\n");
    fake("sys/fs/cgroup/memory/memory.usage_in_bytes", "1073741824\n");
    cr_assert_eq(available(), GIB);
}

static unsigned allowed_cpu_count(void)
{
    cpu_set_t allowed;
    cr_assert(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    if (CPU_COUNT(&allowed) < 2)
        cr_skip_test("needs two processors");
    return (unsigned)CPU_COUNT(&allowed);
}

static unsigned cores(void)
{
    return host_core_count(scratch_path(".").text);
}

Test(host, hyperthreads_count_once)
{
    cr_assert_eq(cores(), allowed_cpu_count());
    for (unsigned cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        char name[96];
        snprintf(name, sizeof name, "sys/devices/system/cpu/cpu%u/topology/thread_siblings_list", cpu);
        fake(name, "0-1023\n");
    }
    cr_assert_eq(cores(), 1);
}

Test(host, the_affinity_mask_binds)
{
    allowed_cpu_count();
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    cr_assert(sched_setaffinity(0, sizeof one, &one) == 0);
    cr_assert_eq(cores(), 1);
}

Test(host, a_cpu_quota_binds_in_either_version)
{
    unsigned all = allowed_cpu_count();
    fake("proc/self/cgroup", "0::/\n");
    fake("sys/fs/cgroup/cpu.max", "max 100000\n");
    cr_assert_eq(cores(), all);
    fake("sys/fs/cgroup/cpu.max", "150000 100000\n");
    cr_assert_eq(cores(), 1);

    fake("proc/self/cgroup", "3:cpu,cpuacct:/\n");
    fake("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    fake("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    cr_assert_eq(cores(), all);
    fake("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
    cr_assert_eq(cores(), 1);
}

Test(host, the_peak_outlasts_the_memory)
{
    uint64_t before = process_resident_bytes();
    void *memory = mmap(NULL, 32 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    munmap(memory, 32 * MIB);
    cr_assert_lt(process_resident_bytes(), before + 16 * MIB);
    cr_assert_gt(process_peak_resident_bytes(), before + 30 * MIB);
}
