#include "engine/prefixes/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/whole_file.h"

#define HEX "%016" PRIx64
#define UNFINISHED "unfinished-prefix."

struct name {
    char text[96];
};

static struct name name_of(const struct filed *filed)
{
    const struct node *node = &filed->node;
    struct name name;
    snprintf(name.text, sizeof name.text, HEX "-" HEX HEX "-" HEX HEX ".prefix", filed->series, node->parent.high,
             node->parent.low, node->key.high, node->key.low);
    return name;
}

static bool parse_name(const char *name, struct filed *filed)
{
    struct node *node = &filed->node;
    return sscanf(name, "%16" SCNx64 "-%16" SCNx64 "%16" SCNx64 "-%16" SCNx64 "%16" SCNx64, &filed->series,
                  &node->parent.high, &node->parent.low, &node->key.high, &node->key.low) == 5 &&
           strcmp(name, name_of(filed).text) == 0;
}

struct state_path folder_path(const char *folder, const struct filed *filed)
{
    return state_join(folder, name_of(filed).text);
}

static uint64_t modified_ns(const struct stat *facts)
{
    return (uint64_t)MAX(facts->st_mtim.tv_sec, 0) * 1000000000 + (uint64_t)facts->st_mtim.tv_nsec;
}

/* Returns the bytes that it adds. */
static uint64_t list_file(int folder, const char *name, uint64_t latest_ns, struct tree *tree)
{
    struct filed found = {0};
    struct stat facts;
    if (!parse_name(name, &found) || fstatat(folder, name, &facts, AT_SYMLINK_NOFOLLOW) != 0 ||
        !S_ISREG(facts.st_mode) || tree_find(tree, found.node.parent, found.node.key))
        return 0;
    found.node.used_ns = MIN(modified_ns(&facts), latest_ns);
    found.bytes = (uint64_t)facts.st_size;
    return tree_add(tree, &found, sizeof found) ? found.bytes : 0;
}

uint64_t folder_list(const char *folder, uint64_t latest_ns, struct tree *tree)
{
    tree_clear(tree);
    DIR *listing = opendir(folder);
    if (!listing)
        return 0;
    uint64_t bytes = 0;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (strncmp(entry->d_name, UNFINISHED, strlen(UNFINISHED)) == 0)
            file_remove_abandoned(dirfd(listing), entry->d_name);
        else
            bytes += list_file(dirfd(listing), entry->d_name, latest_ns, tree);
    }
    closedir(listing);
    return bytes;
}

uint64_t folder_changed_ns(const char *folder)
{
    struct stat facts;
    return stat(folder, &facts) == 0 ? modified_ns(&facts) : 0;
}

int folder_begin_file(const char *folder, struct state_path *path)
{
    enum { TRY_LIMIT = 100 };
    for (int tries = 0; tries < TRY_LIMIT; tries++) {
        *path = state_join(folder, UNFINISHED "XXXXXX");
        int fd = mkostemp(path->text, O_CLOEXEC);
        if (fd < 0 || file_claim(fd, AT_FDCWD, path->text))
            return fd;
        close(fd); /* it was taken for abandoned just before it was locked */
    }
    errno = EBUSY;
    return -1;
}

void folder_note_use(const char *path, uint64_t used_ns)
{
    struct timespec time = {(time_t)(used_ns / 1000000000), (long)(used_ns % 1000000000)};
    utimensat(AT_FDCWD, path, (struct timespec[]){time, time}, AT_SYMLINK_NOFOLLOW);
}

void folder_sync(const char *folder)
{
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return;
    fsync(fd);
    close(fd);
}
