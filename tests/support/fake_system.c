#include "tests/support/fake_system.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <unistd.h>

struct path fake_root(void)
{
    return scratch_path("root");
}

void fake_file(const char *name, const char *text)
{
    char inner[PATH_MAX];
    snprintf(inner, sizeof inner, "root/%s", name);
    scratch_file(inner, text, strlen(text));
}

void fake_link(const char *name, const char *target)
{
    fake_file(name, "");
    struct path link = scratch_path("root/%s", name);
    cr_assert(unlink(link.text) == 0 && symlink(scratch_path("root/%s", target).text, link.text) == 0);
}

struct path fake_mount(const char *folder, const char *device, const char *details)
{
    char name[PATH_MAX];
    snprintf(name, sizeof name, "%s/.keep", folder);
    scratch_file(name, "", 0);
    struct path point;
    cr_assert(realpath(scratch_path("%s", folder).text, point.text));
    fake_file("proc/self/.keep", "");
    FILE *table = fopen(scratch_path("root/proc/self/mountinfo").text, "ae");
    cr_assert(table);
    fprintf(table, "30 1 %s / ", device);
    for (const char *at = point.text; *at; at++)
        fprintf(table, *at == ' ' ? "\\%03o" : "%c", *at);
    fprintf(table, " rw,relatime shared:1 - %s\n", details);
    fclose(table);
    return point;
}

void fake_nvme(void)
{
    static const char *const files[][2] = {
        {FAKE_PCI "/current_link_speed", "8.0 GT/s PCIe\n"},
        {FAKE_PCI "/current_link_width", "4\n"},
        {FAKE_PCI "/max_link_speed", "32.0 GT/s PCIe\n"},
        {FAKE_PCI "/max_link_width", "4\n"},
        {FAKE_PCI "/numa_node", "1\n"},
        {FAKE_NVME "/wwid", "eui.0123\n"},
        {FAKE_NVME "/device/model", "Example 2TB   \n"},
        {FAKE_NVME "/device/hwmon3/temp1_input", "41850\n"},
        {FAKE_NVME "/queue/max_sectors_kb", "512\n"},
        {FAKE_NVME "/nvme0n1p1/partition", "1\n"},
        {FAKE_NVME "/nvme0n1p2/partition", "2\n"},
    };
    for (size_t i = 0; i < COUNT_OF(files); i++)
        fake_file(files[i][0], files[i][1]);
    fake_link("sys/dev/block/259:1", FAKE_NVME "/nvme0n1p1");
    fake_link("sys/dev/block/259:2", FAKE_NVME "/nvme0n1p2");
}
