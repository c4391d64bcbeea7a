#include <criterion/criterion.h>
#include <stdio.h>

#include "io/topology.h"
#include "tests/support/fake_system.h"

#define VIRTUAL "sys/devices/virtual/block"
#define USB "sys/devices/pci0000:00/0000:00:14.0/usb2/2-1"
#define USB_DISK USB "/2-1:1.0/host0/block/sda"

static struct topology topology;

static void fake_disks(void)
{
    fake_nvme();
    fake_file(USB "/idVendor", "0bda\n");
    fake_file(USB "/speed", "5000\n");
    fake_file(USB_DISK "/queue/rotational", "1\n");
}

TestSuite(topology, .init = fake_disks);

static uint64_t look_under(struct path path)
{
    topology = (struct topology){0};
    topology_add(fake_root().text, path.text, &topology);
    return topology_identity(fake_root().text, path.text);
}

Test(topology, partitions_lead_to_their_disk_and_its_link)
{
    uint64_t first = look_under(fake_mount("disk", "259:1", "xfs /dev/nvme0n1p1 rw"));
    cr_assert_eq(look_under(fake_mount("disk two", "259:2", "ext4 /dev/nvme0n1p2 rw,discard,data=journal")), first);
    cr_assert_str_eq(topology.file_system, "ext4");
    cr_assert_str_eq(topology.options, "data=journal");
    cr_assert(topology.disk_count == 1 && topology.traits == 0);
    const struct disk *disk = topology.disks;
    cr_assert_str_eq(disk->model, "Example 2TB");
    cr_assert(pcie_generation(disk->link) == 3 && pcie_generation(disk->best_link) == 5 && disk->link.width == 4);
    cr_assert(disk->numa_node == 1 && disk->max_request_bytes == 512 * KIB && !disk->rotational);
    cr_assert_float_eq(disk_celsius(disk), 41.85, 1e-9);

    uint64_t bytes;
    cr_assert_not(topology_read_bytes(&topology, &bytes));
    fake_file(FAKE_NVME "/stat", "     100        7     2048      55\n");
    cr_assert(topology_read_bytes(&topology, &bytes) && bytes == MIB);
}

Test(topology, lvm_on_dm_crypt_on_md_leads_to_every_disk)
{
    fake_file(VIRTUAL "/dm-1/dm/uuid", "LVM-abc\n");
    fake_file(VIRTUAL "/dm-0/dm/uuid", "CRYPT-LUKS2-abc\n");
    fake_file(VIRTUAL "/md0/md/level", "raid0\n");
    fake_link("sys/dev/block/253:1", VIRTUAL "/dm-1");
    fake_link(VIRTUAL "/dm-1/slaves/dm-0", VIRTUAL "/dm-0");
    fake_link(VIRTUAL "/dm-0/slaves/md0", VIRTUAL "/md0");
    fake_link(VIRTUAL "/md0/slaves/nvme0n1p1", FAKE_NVME "/nvme0n1p1");
    fake_link(VIRTUAL "/md0/slaves/sda", USB_DISK);
    uint64_t alone = look_under(fake_mount("plain", "259:2", "ext4 /dev/nvme0n1p2 rw"));
    cr_assert_neq(look_under(fake_mount("stack", "253:1", "ext4 /dev/mapper/models rw")), alone);
    cr_assert_eq(topology.traits, STORAGE_LVM | STORAGE_CRYPT | STORAGE_RAID);
    cr_assert_eq(topology.disk_count, 2);
    cr_assert(topology.disks[1].rotational && topology.disks[1].usb_bits_per_s == 5e9);
}

Test(topology, btrfs_leads_to_all_its_devices)
{
    fake_link("sys/fs/btrfs/1234/devices/nvme0n1p1", FAKE_NVME "/nvme0n1p1");
    fake_link("sys/fs/btrfs/1234/devices/sda", USB_DISK);
    look_under(fake_mount("pool", "0:35", "btrfs /dev/sda rw,compress=zstd:3,ssd"));
    cr_assert(topology.disk_count == 2 && topology.traits == STORAGE_COMPRESSION);
    cr_assert_str_eq(topology.options, "compress=zstd:3");
}

Test(topology, overlays_and_loop_devices_lead_to_what_holds_them)
{
    uint64_t disk = look_under(fake_mount("disk", "259:1", "ext4 /dev/nvme0n1p1 rw"));
    fake_file(VIRTUAL "/loop0/loop/backing_file", scratch_file("disk/image", "", 0).text);
    fake_link("sys/dev/block/7:0", VIRTUAL "/loop0");
    char details[2 * PATH_MAX];
    snprintf(details, sizeof details, "overlay overlay rw,upperdir=%s,workdir=/w",
             fake_mount("loop", "7:0", "ext4 /dev/loop0 rw").text);
    cr_assert_eq(look_under(fake_mount("merged", "0:40", details)), disk);
    cr_assert_eq(topology.traits, STORAGE_OVERLAY | STORAGE_LOOP);
}

Test(topology, a_mount_without_disks_stands_for_itself)
{
    uint64_t share = look_under(fake_mount("a", "0:50", "nfs4 nas:/models rw"));
    cr_assert_eq(topology.traits, STORAGE_NETWORK | STORAGE_UNSEEN);
    cr_assert_eq(look_under(fake_mount("b", "0:51", "nfs4 nas:/models rw")), share);
    cr_assert_neq(look_under(fake_mount("a/c", "0:52", "9p C:\\134 rw,aname=drvfs")), share);
    cr_assert_eq(topology.traits, STORAGE_HOST_SHARE | STORAGE_UNSEEN);
}
