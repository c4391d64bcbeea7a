#include "io/drive_probe.h"

#include <poll.h>
#include <string.h>

#include "io/arena.h"
#include "io/clock.h"

struct probe {
    struct drive *drive;
    uint8_t *memory; /* within the arena's first slab */
    const struct weight_file *files;
    uint64_t total_bytes, draw_count;
};

static void aim_at_random(struct probe *probe, struct read *read)
{
    uint64_t offset = scramble(probe->draw_count++) % probe->total_bytes;
    for (read->file = probe->files; offset >= read->file->bytes; read->file++)
        offset -= read->file->bytes;
    read->offset = align_down(offset, BLOCK_BYTES);
    probe->drive->ops->queue(probe->drive, read);
}

static status measure(struct probe *probe, uint32_t request_bytes, unsigned depth, double seconds, double *bytes_per_s,
                      struct error *error)
{
    struct drive *drive = probe->drive;
    struct read reads[DRIVE_DEPTH_LIMIT];
    uint64_t start_ns = clock_ns(), bytes = 0;
    for (unsigned i = 0; i < depth; i++) {
        reads[i] = (struct read){.buffer = probe->memory + (size_t)i * request_bytes, .bytes = request_bytes};
        aim_at_random(probe, &reads[i]);
    }
    status result = OK;
    while (depth > 0) {
        drive->ops->commit(drive);
        struct read *read = drive->ops->reap(drive);
        if (!read) {
            poll(&(struct pollfd){.fd = drive->landed_fd, .events = POLLIN}, 1, -1);
            continue;
        }
        if (read->result < 0)
            result = FAIL(error, "Cannot read %s: %s. Check the drive and its cable (dmesg may say more).",
                          read->file->path, strerror(-read->result));
        else
            bytes += (uint64_t)read->result;
        weight_file_forget(read->file, read->offset, read->bytes);
        if (result == OK && seconds_since(start_ns) < seconds)
            aim_at_random(probe, read);
        else
            depth--;
    }
    *bytes_per_s = (double)bytes / seconds_since(start_ns);
    return result;
}

static status try_settings(struct probe *probe, size_t memory_bytes, double seconds_each, double *best,
                           struct error *error)
{
    static const struct {
        uint32_t request_bytes;
        unsigned depth;
    } settings[] = {{MIB, 8}, {MIB, 32}, {4 * MIB, 8}};
    *best = 0;
    for (size_t s = 0; s < COUNT_OF(settings); s++) {
        uint32_t request_bytes = (uint32_t)MIN(settings[s].request_bytes, memory_bytes);
        double rate;
        TRY(measure(probe, request_bytes, MIN(settings[s].depth, memory_bytes / request_bytes), seconds_each, &rate,
                    error));
        *best = MAX(*best, rate);
    }
    return OK;
}

status drive_best_rate(enum io_mode mode, const struct weight_file *files, size_t file_count, size_t memory_bytes,
                       double seconds_each, double *bytes_per_s, struct error *error)
{
    struct probe probe = {.files = files, .draw_count = clock_ns()};
    for (size_t i = 0; i < file_count; i++)
        probe.total_bytes += files[i].bytes;
    memory_bytes = align_up(MIN(memory_bytes, 32 * MIB), BLOCK_BYTES);
    TRY(drive_open(mode, RING_PLAIN, &probe.drive, error));
    struct arena *arena = NULL;
    status result = arena_create(memory_bytes, NULL, 0, &arena, error);
    if (result == OK) {
        probe.memory = memset(arena_base(arena), 0, memory_bytes);
        if (probe.drive->ops->pin)
            probe.drive->ops->pin(probe.drive, 0, probe.memory, memory_bytes);
        result = try_settings(&probe, memory_bytes, seconds_each, bytes_per_s, error);
    }
    probe.drive->ops->close(probe.drive);
    arena_destroy(arena);
    return result;
}
