#include <criterion/criterion.h>
#include <errno.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "io/profile.h"
#include "io/text_file.h"
#include "kernels/cpu/isa.h"
#include "tests/support/command.h"
#include "tests/support/fake_system.h"
#include "tests/support/sandbox.h"
#include "tools/doctor/checkup.h"

#define CARD "sys/bus/pci/devices/0000:02:00.0"

static struct error error;
static struct path root, state, folder;
static struct arguments arguments;
static struct machine machine;
static unsigned card_count, open_count;
static char *report;

static unsigned count_cards(void)
{
    return card_count;
}

static void close_card(struct backend *backend)
{
    (void)backend;
    open_count--;
}

static status open_card(unsigned card, struct backend **backend, struct error *refusal)
{
    static const struct backend_ops ops = {.destroy = close_card};
    static struct backend made_up = {&ops, "Example 8GB", .device_bytes = 7 * GIB};
    if (card >= card_count)
        return FAIL(refusal, "The driver is too old.");
    open_count++;
    *backend = &made_up;
    return OK;
}

/* A machine with nothing to mend. */
static void set_up(void)
{
    static const uint8_t weights[MIB] = {1};
    fake_nvme();
    fake_file(FAKE_PCI "/max_link_speed", "8.0 GT/s PCIe\n");
    fake_file("proc/cpuinfo", "processor\t: 0\nmodel\t\t: 97\nmodel name\t: Example 9000\n");
    fake_file("proc/meminfo", "MemTotal: 67108864 kB\nMemAvailable: 62914560 kB\n");
    fake_file(HUGE_PAGE_SETTING, "always [madvise] never\n");
    root = fake_root();
    state = scratch_path("state");
    folder = fake_mount("alice", "259:1", "ext4 /dev/nvme0n1p1 rw");
    scratch_file("alice/model/weights", weights, sizeof weights);
    arguments = (struct arguments){.operand = folder.text, .state_dir = state.text};
    machine = (struct machine){root.text, isas[0].feature, count_cards, open_card, 0.02};
}

static void tear_down(void)
{
    free(report);
}

TestSuite(doctor, .init = set_up, .fini = tear_down);

static void examine(void)
{
    struct path out = scratch_path("out");
    free(report);
    cr_assert(freopen(out.text, "w", stdout));
    ASSERT_OK(doctor_examine(&machine, &arguments, &error));
    fflush(stdout);
    ASSERT_OK(file_read_all(out.text, MIB, &report, &(size_t){0}, &error));
}

Test(doctor, a_sound_machine_gets_no_warning_and_nothing_is_written)
{
    examine();
    ASSERT_SAYS(report, "Example 9000");
    ASSERT_SAYS(report, "ok       memory      60.0 GiB of 64.0 GiB are available.");
    ASSERT_SAYS(report, "ext4 on nvme0n1 (Example 2TB)");
    ASSERT_SAYS(report, "No NVIDIA card");
    cr_assert(!strstr(report, "warning  ") || strstr(report, "Direct I/O is refused"), "%s", report);
    cr_assert(access(state.text, F_OK) != 0);
}

Test(doctor, a_container_s_limits_are_told_under_either_cgroup_version)
{
    fake_file("proc/self/cgroup", "0::/box\n");
    fake_file("sys/fs/cgroup/box/memory.max", "8589934592\n");
    fake_file("sys/fs/cgroup/box/memory.current", "0\n");
    fake_file("sys/fs/cgroup/box/cpu.max", "150000 100000\n");
    examine();
    ASSERT_SAYS(report, "ok       memory      8.0 GiB of 8.0 GiB");
    ASSERT_SAYS(report, "limits sluice to 8.0 GiB of the machine's 64.0 GiB");
    ASSERT_SAYS(report, "quota allows 1 thread.");
    fake_file("proc/self/cgroup", "4:memory:/\n");
    fake_file("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
    examine();
    cr_assert(!strstr(report, "limits sluice") && !strstr(report, "quota"), "%s", report);
    fake_file("sys/fs/cgroup/memory/memory.limit_in_bytes", "4294967296\n");
    examine();
    ASSERT_SAYS(report, "limits sluice to 4.0 GiB");
}

Test(doctor, memlock_counts_unless_the_process_may_exceed_it)
{
    fake_file("proc/self/limits", "Limit  Soft Limit\nMax locked memory         8388608   8388608   bytes\n");
    fake_file("proc/self/status", "CapEff:\t00000000a80425fb\n"); /* root's, in Docker */
    examine();
    ASSERT_SAYS(report, "note     memlock     The memlock limit is 8.0 MiB");
    fake_file("proc/self/status", "CapEff:\t000001ffffffffff\n");
    examine();
    ASSERT_SAYS(report, "ok       memlock");
}

Test(doctor, the_cure_for_a_refused_ring_fits_the_cause)
{
    refuse_system_call(SYS_io_uring_setup, EPERM);
    examine();
    ASSERT_SAYS(report, "Linux 5.6 or later");
    fake_file("proc/self/status", "Seccomp:\t2\nSeccomp_filters:\t1\n");
    examine();
    ASSERT_SAYS(report, "$ docker run --security-opt seccomp=");
    fake_file("proc/sys/kernel/io_uring_disabled", "2\n");
    examine();
    ASSERT_SAYS(report, "$ sudo sysctl kernel.io_uring_disabled=0");
}

Test(doctor, a_card_that_only_the_bus_shows_is_explained)
{
    fake_file(CARD "/vendor", "0x10de\n");
    fake_file(CARD "/class", "0x040300\n"); /* a card's sound */
    examine();
    ASSERT_SAYS(report, "No NVIDIA card");
    fake_file(CARD "/class", "0x030000\n");
    fake_file(CARD "/current_link_width", "4\n");
    fake_file(CARD "/max_link_width", "16\n");
    examine();
    ASSERT_SAYS(report, "Cure: The driver is too old.");
    ASSERT_SAYS(report, "4 of its 16 PCIe lanes");
    card_count = 2;
    examine();
    ASSERT_SAYS(report, "Example 8GB has 7.0 GiB free. sluice uses it only if given --gpu 1.");
    cr_assert_eq(open_count, 0);
}

Test(doctor, each_trouble_has_a_cost_and_a_cure_and_the_json_names_nobody)
{
    machine.isa_features = ISA_PLAIN;
    fake_file("proc/meminfo", "MemTotal: 67108864 kB\nMemAvailable: 4194304 kB\n");
    fake_file("proc/pressure/memory", "some avg10=35.00 avg60=1.00\n");
    fake_file("proc/self/limits", "Max address space         8589934592  unlimited  bytes\n");
    fake_file(HUGE_PAGE_SETTING, "always madvise [never]\n");
    fake_file(FAKE_PCI "/max_link_speed", "32.0 GT/s PCIe\n");
    struct drive_profile slow = {2 * MIB, 32, RING_PLAIN, 5e8};
    ASSERT_OK(profile_save(state.text, folder.text, &slow, &error));
    refuse_first_direct_read();
    arguments.json = true;
    examine();
    const char *const parts[] = {"plain C",   "Only 4.0 GiB",          "in 35% of",  "ulimit -v", "huge pages are off",
                                 "PCIe 5 x4", "Direct I/O is refused", "waits 2.0 s"};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        ASSERT_SAYS(report, parts[i]);
    cr_assert(!strstr(report, "alice") && !strstr(report, "eui.0123"), "%s", report);

    struct utsname system;
    json_t *tree = json_loads(report, 0, NULL), *findings, *finding;
    const char *version, *kernel, *architecture, *processor;
    cr_assert(json_unpack(tree, "{ss ss ss ss so !}", "version", &version, "kernel", &kernel, "architecture",
                          &architecture, "processor", &processor, "findings", &findings) == 0);
    cr_assert(uname(&system) == 0 && strcmp(kernel, system.release) == 0);
    size_t i;
    json_array_foreach (findings, i, finding) {
        bool is_trouble = strcmp(finding_text(finding, "level"), "ok") != 0;
        cr_assert_eq(is_trouble, *finding_text(finding, "cost") && *finding_text(finding, "cure"));
    }
    json_decref(tree);
}

Test(doctor, holes_are_not_taken_for_a_fast_drive)
{
    fake_file(FAKE_NVME "/stat", "1 0 8\n");
    cr_assert(truncate(scratch_path("alice/model/weights").text, 64 * MIB) == 0);
    examine();
    ASSERT_SAYS(report, "a cache or holes answered");
}

Test(doctor, the_command_works_before_any_download_and_refuses_a_mistyped_model)
{
    setenv("HOME", folder.text, 1);
    unsetenv("XDG_DATA_HOME");
    struct outcome outcome = SLUICE("doctor");
    cr_assert_eq(outcome.exit_status, 0, "%s", outcome.err);
    ASSERT_SAYS(outcome.out, "there is no model here to read");
    cr_assert(access(scratch_path("alice/.local").text, F_OK) != 0);
    outcome = SLUICE("doctor", "/no/such.gguf");
    cr_assert_eq(outcome.exit_status, 1);
    ASSERT_SAYS(outcome.err, "/no/such.gguf does not exist");
}
