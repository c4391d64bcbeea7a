#include "io/drive_probe.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/arena.h"
#include "io/clock.h"
#include "io/whole_file.h"

/* Shorter stretches of data, such as the header of a sparse file, would make the requests small. */
#define SHORTEST_STRETCH_BYTES MIB

/* The share of the bytes read below which the disks' own count gives a cache away. */
static const double DELIVERED_SHARE = 0.8;

struct stretch {
    const struct weight_file *file;
    uint64_t offset, bytes;
    uint64_t bytes_before; /* in all earlier stretches */
};

struct probe {
    struct arena *arena; /* of one slab */
    size_t memory_bytes;
    bool pin_refused;
    struct stretch *stretches;
    size_t stretch_count, stretch_capacity;
    uint64_t data_bytes, draw_count;
    double best_bytes_per_s;
    uint64_t counted_bytes, device_bytes;
    struct topology topology;
};

static status add_stretch(struct probe *probe, const struct weight_file *file, uint64_t offset, uint64_t bytes,
                          struct error *error)
{
    if (probe->stretch_count == probe->stretch_capacity) {
        probe->stretch_capacity = MAX(64, 2 * probe->stretch_capacity);
        struct stretch *grown = reallocarray(probe->stretches, probe->stretch_capacity, sizeof *grown);
        if (!grown)
            return FAIL_NO_MEMORY(error);
        probe->stretches = grown;
    }
    probe->stretches[probe->stretch_count++] = (struct stretch){file, offset, bytes, probe->data_bytes};
    probe->data_bytes += bytes;
    return OK;
}

static status find_data(struct probe *probe, const struct weight_file *files, size_t file_count, struct error *error)
{
    for (const struct weight_file *file = files; file < files + file_count; file++)
        for (off_t start, end = 0;
             (start = lseek(file->fd, end, SEEK_DATA)) >= 0 && (end = lseek(file->fd, start, SEEK_HOLE)) > start;)
            if ((uint64_t)(end - start) >= SHORTEST_STRETCH_BYTES)
                TRY(add_stretch(probe, file, (uint64_t)start, (uint64_t)(end - start), error));
    if (probe->data_bytes > 0)
        return OK;
    for (size_t i = 0; i < file_count; i++) /* tiny or all holes: the disks' count will tell */
        TRY(add_stretch(probe, &files[i], 0, files[i].bytes, error));
    return probe->data_bytes > 0 ? OK : FAIL(error, "There is nothing to read. Name a model, or another large file.");
}

static void find_disks(struct probe *probe, const char *root, const struct weight_file *files, size_t file_count)
{
    struct stat info = {0};
    for (size_t i = 0; i < file_count; i++) {
        dev_t previous = info.st_dev;
        if (fstat(files[i].fd, &info) != 0 || i == 0 || info.st_dev != previous)
            topology_add(root, files[i].path, &probe->topology);
    }
}

status probe_open(const char *root, const struct weight_file *files, size_t file_count, size_t memory_bytes,
                  struct probe **result, struct error *error)
{
    struct probe *probe = calloc(1, sizeof *probe);
    if (!probe)
        return FAIL_NO_MEMORY(error);
    probe->memory_bytes = MAX(BLOCK_BYTES, align_down(MIN(memory_bytes, PROBE_MEMORY_BYTES), BLOCK_BYTES));
    probe->draw_count = clock_ns();
    if (find_data(probe, files, file_count, error) != OK ||
        arena_create(probe->memory_bytes, (struct numa_choice){0}, NULL, 0, &probe->arena, error) != OK) {
        probe_close(probe);
        return FAILED;
    }
    memset(arena_base(probe->arena), 0, probe->memory_bytes);
    find_disks(probe, root, files, file_count);
    *result = probe;
    return OK;
}

void probe_close(struct probe *probe)
{
    if (!probe)
        return;
    arena_destroy(probe->arena);
    free(probe->stretches);
    free(probe);
}

const struct topology *probe_topology(const struct probe *probe)
{
    return &probe->topology;
}

uint64_t probe_data_bytes(const struct probe *probe)
{
    return probe->data_bytes;
}

bool probe_met_cache(const struct probe *probe)
{
    return probe->topology.traits & STORAGE_MEMORY ||
           (double)probe->device_bytes < DELIVERED_SHARE * (double)probe->counted_bytes;
}

struct timed_read {
    struct read read;
    uint64_t start_ns;
};

static int compare_with_stretch(const void *key, const void *element)
{
    const struct stretch *stretch = element;
    uint64_t place = *(const uint64_t *)key;
    return place < stretch->bytes_before ? -1 : place >= stretch->bytes_before + stretch->bytes;
}

static void queue_at_random(struct probe *probe, struct drive *drive, uint32_t request_bytes, struct timed_read *timed)
{
    uint64_t place = scramble(probe->draw_count++) % probe->data_bytes;
    const struct stretch *stretch =
        bsearch(&place, probe->stretches, probe->stretch_count, sizeof *stretch, compare_with_stretch);
    uint64_t bytes = MIN(request_bytes, stretch->bytes);
    uint64_t skipped = scramble(probe->draw_count++) % (stretch->bytes - bytes + 1);
    timed->read.file = stretch->file;
    timed->read.offset = align_down(stretch->offset + skipped, BLOCK_BYTES);
    timed->read.bytes = (uint32_t)align_up(bytes, BLOCK_BYTES);
    timed->start_ns = clock_ns();
    drive->ops->queue(drive, &timed->read);
}

static status account(const struct timed_read *timed, struct probe_result *result, struct error *error)
{
    const struct read *read = &timed->read;
    if (read_was_put_off(read))
        return OK;
    if (read->result < 0)
        return FAIL(error, "Cannot read %s: %s. Check the drive and its cable (dmesg may say more).", read->file->path,
                    strerror(-read->result));
    histogram_add(&result->latency, clock_ns() - timed->start_ns);
    result->bytes += (uint64_t)read->result;
    weight_file_forget(read->file, read->offset, read->bytes);
    return OK;
}

static status keep_reading(struct probe *probe, struct drive *drive, const struct probe_setting *setting,
                           struct probe_result *result, struct error *error)
{
    struct timed_read reads[DRIVE_DEPTH_LIMIT];
    uint64_t start_ns = clock_ns();
    for (size_t i = 0; i < result->depth; i++) {
        reads[i].read = (struct read){.buffer = arena_base(probe->arena) + i * result->request_bytes,
                                      .slab = setting->pin ? 0 : NO_SLAB};
        queue_at_random(probe, drive, result->request_bytes, &reads[i]);
    }
    status outcome = OK;
    for (unsigned in_flight = result->depth; in_flight > 0;) {
        drive->ops->commit(drive);
        struct read *read = drive->ops->reap(drive);
        if (!read) {
            poll(&(struct pollfd){.fd = drive->landed_fd, .events = POLLIN}, 1, -1);
            continue;
        }
        struct timed_read *timed = CONTAINER_OF(read, struct timed_read, read);
        if (outcome == OK)
            outcome = account(timed, result, error);
        if (setting->tick)
            setting->tick(setting->context, read->bytes);
        if (outcome == OK && seconds_since(start_ns) < setting->seconds)
            queue_at_random(probe, drive, result->request_bytes, timed);
        else
            in_flight--;
    }
    result->bytes_per_s = (double)result->bytes / seconds_since(start_ns);
    probe->best_bytes_per_s = MAX(probe->best_bytes_per_s, result->bytes_per_s);
    return outcome;
}

static void fit(const struct probe_setting *setting, double room_bytes, struct probe_result *result)
{
    uint64_t room = MAX(BLOCK_BYTES, align_down((uint64_t)room_bytes, BLOCK_BYTES));
    *result = (struct probe_result){.request_bytes = (uint32_t)MIN(setting->request_bytes, room)};
    result->depth = (uint32_t)MIN(MIN(setting->depth, DRIVE_DEPTH_LIMIT), room / result->request_bytes);
}

status probe_run(struct probe *probe, struct drive *drive, struct probe_setting setting, struct probe_result *result,
                 struct error *error)
{
    if (setting.pin && drive->ops->pin && !probe->pin_refused)
        probe->pin_refused = !drive->ops->pin(drive, 0, arena_base(probe->arena), probe->memory_bytes);
    /* A full queue would take a slow drive many seconds to drain, so a pilot run finds how much may be in flight. */
    if (probe->best_bytes_per_s == 0) {
        struct probe_setting pilot = {256 * KIB, 4, setting.seconds / 8, .pin = setting.pin};
        fit(&pilot, (double)probe->memory_bytes, result);
        TRY(keep_reading(probe, drive, &pilot, result, error));
    }
    double drainable_bytes = MAX(setting.request_bytes, probe->best_bytes_per_s * setting.seconds / 2);
    fit(&setting, MIN((double)probe->memory_bytes, drainable_bytes), result);

    uint64_t before, after, cpu_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
    bool counted = topology_read_bytes(&probe->topology, &before);
    TRY(keep_reading(probe, drive, &setting, result, error));
    result->cpu_s = (double)(clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_ns) * 1e-9;
    if (counted && topology_read_bytes(&probe->topology, &after)) {
        result->counted = true;
        result->device_bytes = after - before;
        probe->counted_bytes += result->bytes;
        probe->device_bytes += result->device_bytes;
    }
    return OK;
}

status drive_best_rate(struct drive *drive, const struct weight_file *files, size_t file_count, size_t memory_bytes,
                       double seconds, struct drive_rate *rate, struct error *error)
{
    struct probe_setting settings[] = {
        {MIB, 8, .seconds = seconds / 3}, {MIB, 32, .seconds = seconds / 3}, {4 * MIB, 8, .seconds = seconds / 3}};
    struct probe *probe;
    TRY(probe_open("", files, file_count, MIN(memory_bytes, 32 * MIB), &probe, error));
    status outcome = OK;
    *rate = (struct drive_rate){0};
    for (size_t s = 0; s < COUNT_OF(settings) && outcome == OK; s++) {
        struct probe_result result;
        outcome = probe_run(probe, drive, settings[s], &result, error);
        rate->bytes_per_s = MAX(rate->bytes_per_s, result.bytes_per_s);
    }
    rate->cached = probe_met_cache(probe);
    probe_close(probe);
    return outcome;
}

int drive_write_sample(int fd, uint64_t bytes)
{
    uint64_t words[8 * KIB];
    for (uint64_t at = 0; at < bytes; at += sizeof words) {
        for (size_t i = 0; i < COUNT_OF(words); i++)
            words[i] = scramble(at + i);
        int failure = file_write_at(fd, words, sizeof words, at);
        if (failure)
            return failure;
    }
    if (fdatasync(fd) != 0)
        return errno;
    posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    return 0;
}

status drive_time_sample(enum io_mode io, const struct weight_file *file, size_t memory_bytes, double seconds,
                         double *bytes_per_s, struct error *error)
{
    struct drive *drive;
    struct drive_rate rate = {0};
    TRY(drive_open(io, RING_PLAIN, &drive, error));
    status result = drive_best_rate(drive, file, 1, memory_bytes, seconds, &rate, error);
    drive->ops->close(drive);
    *bytes_per_s = rate.bytes_per_s;
    return result;
}
