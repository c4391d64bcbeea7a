#include <criterion/criterion.h>
#include <inttypes.h>
#include <stdio.h>

#include "io/drive_probe.h"
#include "tests/support/fake_system.h"

static struct error error;
static uint8_t bytes[2 * MIB];
static struct path path;
static struct weight_file file;
static struct drive *drive;

static void set_up(void)
{
    path = scratch_file("ssd/data", bytes, sizeof bytes);
    file = (struct weight_file){.path = path.text, .bytes = sizeof bytes};
    ASSERT_OK(weight_files_open(&file, 1, &error));
    ASSERT_OK(drive_open(IO_AUTO, RING_PLAIN, &drive, &error));
}

static void tear_down(void)
{
    drive->ops->close(drive);
    weight_files_close(&file, 1);
}

TestSuite(drive_probe, .init = set_up, .fini = tear_down);

/* Has the faked disk deliver one in `*context` of the bytes read. */
static void count_sectors(void *context, uint32_t read_bytes)
{
    static uint64_t sectors;
    char line[64];
    sectors += read_bytes / 512 / *(unsigned *)context;
    snprintf(line, sizeof line, "1 0 %" PRIu64 " 0\n", sectors);
    fake_file(FAKE_NVME "/stat", line);
}

Test(drive_probe, the_disks_own_count_tells_a_cache_from_a_drive)
{
    fake_nvme();
    fake_file(FAKE_NVME "/stat", "0 0 0 0\n");
    fake_mount("ssd", "259:1", "ext4 /dev/nvme0n1p1 rw");
    for (unsigned ratio = 1; ratio <= 2; ratio++) {
        struct probe *probe;
        struct probe_result result;
        ASSERT_OK(probe_open(fake_root().text, &file, 1, MIB, &probe, &error));
        struct probe_setting setting = {64 * KIB, 4, 0.01, .tick = count_sectors, .context = &ratio};
        ASSERT_OK(probe_run(probe, drive, setting, &result, &error));
        cr_assert(result.counted && result.bytes > 0);
        cr_assert_eq(result.device_bytes * ratio, result.bytes);
        cr_assert_eq(probe_met_cache(probe), ratio == 2);
        probe_close(probe);
    }
}

Test(drive_probe, the_best_rate_of_a_drive_in_use_keeps_to_its_cap)
{
    if (drive->ops->pin)
        drive->ops->pin(drive, 0, bytes, BLOCK_BYTES);
    ASSERT_OK(capped_drive_open(drive, 100e6, &drive, &error));
    struct drive_rate rate;
    ASSERT_OK(drive_best_rate(drive, &file, 1, MIB, 0.03, &rate, &error));
    cr_assert(rate.bytes_per_s > 0 && rate.bytes_per_s <= 100e6);
}
