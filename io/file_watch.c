#include "io/file_watch.h"

#include <errno.h>
#include <fcntl.h>
#include <stdalign.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

enum { SAMPLE_COUNT = 4 };

static uint64_t in_ns(int64_t seconds, int64_t ns)
{
    return (uint64_t)seconds * 1000000000 + (uint64_t)ns;
}

/* fstat() would ask a network or FUSE file system, and hang with it, so it serves only where statx() is refused. */
static int read_stamp(int fd, struct file_stamp *stamp)
{
    struct statx known;
    struct stat asked;
    if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_SIZE | STATX_MTIME | STATX_CTIME, &known) == 0)
        *stamp = (struct file_stamp){known.stx_size, in_ns(known.stx_mtime.tv_sec, known.stx_mtime.tv_nsec),
                                     in_ns(known.stx_ctime.tv_sec, known.stx_ctime.tv_nsec)};
    else if (fstat(fd, &asked) == 0)
        *stamp = (struct file_stamp){(uint64_t)asked.st_size, in_ns(asked.st_mtim.tv_sec, asked.st_mtim.tv_nsec),
                                     in_ns(asked.st_ctim.tv_sec, asked.st_ctim.tv_nsec)};
    else
        return errno;
    return 0;
}

static int hash_samples(const struct weight_file *file, uint64_t *hash)
{
    alignas(BLOCK_BYTES) uint8_t block[BLOCK_BYTES];
    *hash = 0;
    for (uint64_t sample = 1; sample <= SAMPLE_COUNT; sample++) {
        uint64_t offset = align_down(file->bytes / (SAMPLE_COUNT + 1) * sample, BLOCK_BYTES);
        ssize_t size = TEMP_FAILURE_RETRY(pread(file->fd, block, sizeof block, (off_t)offset));
        if (size < 0)
            return errno;
        weight_file_forget(file, offset, sizeof block);
        *hash = XXH3_64bits_withSeed(block, (size_t)size, *hash);
    }
    return 0;
}

status file_watch_start(struct file_watch *watch, const struct weight_file *file, struct error *error)
{
    *watch = (struct file_watch){0};
    int failure = read_stamp(file->fd, &watch->stamp);
    if (failure || (failure = hash_samples(file, &watch->sample_hash)))
        return FAIL(error, "Cannot read %s: %s. Check the drive and its cable (dmesg may say more).", file->path,
                    strerror(failure));
    return OK;
}

/* A new ctime alone comes of chmod, rename or unlink, but also of a writer that has put the mtime back. */
static int look_closer(struct file_watch *watch, const struct weight_file *file, uint64_t touched_ns)
{
    uint64_t hash;
    int failure = hash_samples(file, &hash);
    if (failure)
        return failure;
    watch->stamp.touched_ns = touched_ns;
    return watch->verdict = hash == watch->sample_hash ? 0 : ESTALE;
}

/* The kernel sets the times before it writes, so a check after a read covers that read. */
int file_watch_check(struct file_watch *watch, const struct weight_file *file)
{
    struct file_stamp now = {0};
    int failure = watch->verdict ? watch->verdict : read_stamp(file->fd, &now);
    if (failure)
        return failure;
    if (now.bytes != watch->stamp.bytes || now.written_ns != watch->stamp.written_ns)
        return watch->verdict = now.bytes < watch->stamp.bytes ? ENODATA : ESTALE;
    return now.touched_ns == watch->stamp.touched_ns ? 0 : look_closer(watch, file, now.touched_ns);
}
