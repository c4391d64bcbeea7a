#include "io/topology.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "io/mounts.h"
#include "io/sysfs.h"

/* A container's own paths may lead round in a circle. */
enum { NESTING_LIMIT = 8 };

struct walk {
    const char *root;
    struct topology *topology;
};

static bool follow_path(const struct walk *walk, const char *path, unsigned nesting);

static bool matches(const char *patterns, const char *text)
{
    return fnmatch(patterns, text, FNM_EXTMATCH) == 0;
}

static void add_disk(struct topology *topology, const char *folder)
{
    for (size_t d = 0; d < topology->disk_count; d++)
        if (strcmp(topology->disks[d].folder, folder) == 0)
            return;
    if (topology->disk_count == TOPOLOGY_DISK_LIMIT) {
        topology->traits |= STORAGE_UNSEEN;
        return;
    }
    struct disk *disk = &topology->disks[topology->disk_count++];
    disk_describe(folder, disk);
    topology->identity += disk->identity;
}

static unsigned device_traits(const char *folder)
{
    struct sysfs_text uuid = sysfs_line(folder, "dm/uuid");
    return (matches("CRYPT-*", uuid.text) ? STORAGE_CRYPT : 0) | (matches("LVM-*", uuid.text) ? STORAGE_LVM : 0) |
           (*sysfs_line(folder, "md/level").text ? STORAGE_RAID : 0) |
           (matches("*/?(z)ram+([0-9])", folder) ? STORAGE_MEMORY : 0);
}

/* Follows each block device that matches folder/pattern down to its disks. Returns whether there was any. */
static bool follow_devices(const struct walk *walk, const char *folder, const char *pattern, unsigned nesting)
{
    size_t count = 0;
    for (; nesting < NESTING_LIMIT; count++) {
        struct sysfs_text device = sysfs_find(folder, pattern, count);
        if (!*device.text)
            break;
        if (*sysfs_line(device.text, "partition").text)
            device = sysfs_find(device.text, "..", 0);
        struct sysfs_text backing = sysfs_line(device.text, "loop/backing_file");
        walk->topology->traits |= device_traits(device.text) | (*backing.text ? STORAGE_LOOP : 0);
        if (!follow_devices(walk, device.text, "slaves/*", nesting + 1) &&
            !follow_path(walk, backing.text, nesting + 1))
            add_disk(walk->topology, device.text);
    }
    return count > 0;
}

static unsigned mount_traits(const struct mount *mount)
{
    static const struct {
        const char *types;
        unsigned traits;
    } kinds[] = {
        {"fuse*", STORAGE_FUSE},
        {"@(nfs*|cifs|smb*|ceph|lustre|afs|beegfs|gpfs|fuse.sshfs|fuse.rclone|fuse.glusterfs)", STORAGE_NETWORK},
        {"@(9p|drvfs|virtiofs|vboxsf)", STORAGE_HOST_SHARE},
        {"@(tmpfs|ramfs|devtmpfs)", STORAGE_MEMORY},
        {"overlay", STORAGE_OVERLAY},
        {"squashfs", STORAGE_COMPRESSION},
    };
    int length;
    unsigned traits = mount_option(mount, "compress", &length) ? STORAGE_COMPRESSION : 0;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        traits |= matches(kinds[i].types, mount->type) ? kinds[i].traits : 0;
    return traits;
}

static void name_file_system(struct topology *topology, const struct mount *mount)
{
    static const char *const telling[] = {"compress", "data=journal", "dax", "inlinecrypt", "rsize=", "msize="};
    memcpy(topology->file_system, mount->type, sizeof topology->file_system);
    for (size_t i = 0; i < COUNT_OF(telling); i++) {
        int length;
        const char *option = mount_option(mount, telling[i], &length);
        size_t used = strlen(topology->options);
        if (option)
            snprintf(topology->options + used, sizeof topology->options - used, "%s%.*s", used ? "," : "", length,
                     option);
    }
}

static bool follow_mount(const struct walk *walk, const struct mount *mount, unsigned nesting)
{
    char path[2 * PATH_MAX];
    int length;
    const char *upper = mount_option(mount, "upperdir=", &length);
    if (upper) {
        snprintf(path, sizeof path, "%.*s", length, upper);
        return follow_path(walk, path + strlen("upperdir="), nesting + 1);
    }
    snprintf(path, sizeof path, "sys/dev/block/%s", mount->device);
    if (follow_devices(walk, walk->root, path, nesting))
        return true;
    if (!matches("/dev/*", mount->source))
        return false;
    /* btrfs has a device number of its own, and names only one of its devices. */
    struct sysfs_text node = sysfs_find(walk->root, mount->source + 1, 0);
    const char *name = basename(*node.text ? node.text : mount->source);
    for (size_t v = 0;; v++) {
        struct sysfs_text members = sysfs_find(walk->root, "sys/fs/btrfs/*/devices", v);
        if (!*members.text)
            break;
        if (*sysfs_find(members.text, name, 0).text)
            return follow_devices(walk, members.text, "*", nesting);
    }
    snprintf(path, sizeof path, "sys/class/block/%s", name);
    return follow_devices(walk, walk->root, path, nesting);
}

/* Returns whether the path lies on a known mount. */
static bool follow_path(const struct walk *walk, const char *path, unsigned nesting)
{
    struct topology *topology = walk->topology;
    struct mount mount;
    if (nesting >= NESTING_LIMIT || !mount_find(walk->root, path, &mount))
        return false;
    if (!*topology->file_system)
        name_file_system(topology, &mount);
    topology->traits |= mount_traits(&mount);
    if (!follow_mount(walk, &mount, nesting)) {
        /* "server:/export" names the thing wherever it is mounted; "tmpfs" does not. A ZFS pool's sets share disks. */
        bool is_zfs = strcmp(mount.type, "zfs") == 0;
        const char *name = is_zfs || strpbrk(mount.source, ":/") ? mount.source : mount.point;
        topology->identity += XXH3_64bits(name, strcspn(name, is_zfs ? "/" : ""));
        topology->traits |= STORAGE_UNSEEN;
    }
    return true;
}

void topology_add(const char *root, const char *path, struct topology *topology)
{
    if (follow_path(&(struct walk){root, topology}, path, 0))
        return;
    struct stat info;
    topology->identity += stat(path, &info) == 0 ? scramble(info.st_dev) : 0;
    topology->traits |= STORAGE_UNSEEN;
}

bool topology_read_bytes(const struct topology *topology, uint64_t *bytes)
{
    *bytes = 0;
    for (size_t d = 0; d < topology->disk_count; d++) {
        uint64_t disk_bytes;
        if (!disk_read_bytes(&topology->disks[d], &disk_bytes))
            return false;
        *bytes += disk_bytes;
    }
    return !(topology->traits & STORAGE_UNSEEN);
}

uint64_t topology_identity(const char *root, const char *path)
{
    struct topology topology = {0};
    topology_add(root, path, &topology);
    return topology.identity;
}
