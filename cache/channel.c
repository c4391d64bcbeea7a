#include "cache/channel.h"

#include <errno.h>

#include "io/clock.h"
#include "io/log.h"

#define UNKNOWN_BYTES_PER_S 2e9
/* However shallow a drive's best queue, it has to last while every core computes. */
#define LEAST_FLYING_BYTES (8 * MIB)
/* A shorter stretch tells the latency, not the rate. */
#define LEAST_STRETCH_BYTES (128 * KIB)
#define LONG_STRETCH_NS 25000000

void channel_init(struct channel *channel, const struct mount *mount)
{
    double guess = mount->profile.bytes_per_s > 0 ? mount->profile.bytes_per_s : UNKNOWN_BYTES_PER_S;
    *channel = (struct channel){
        .mount = mount,
        .waiting = STAILQ_HEAD_INITIALIZER(channel->waiting),
        .gauge = gauge_start(mount->cap_bytes_per_s > 0 ? MIN(guess, mount->cap_bytes_per_s) : guess),
        .stretch_start_ns = clock_ns(),
    };
}

void channel_push(struct channel *channel, struct request *request)
{
    request->bytes = request->read.bytes;
    request->failure = 0;
    channel->queued_bytes += request->bytes;
    STAILQ_INSERT_TAIL(&channel->waiting, request, link);
}

struct request *channel_recall(struct channel *channel)
{
    struct request *request = STAILQ_FIRST(&channel->waiting);
    if (request) {
        STAILQ_REMOVE_HEAD(&channel->waiting, link);
        channel->queued_bytes -= request->bytes;
    }
    return request;
}

static bool has_room(const struct channel *channel)
{
    const struct drive_profile *profile = &channel->mount->profile;
    return channel->flying_count < DRIVE_DEPTH_LIMIT &&
           channel->flying_bytes < MAX((uint64_t)profile->depth * profile->request_bytes, LEAST_FLYING_BYTES);
}

bool channel_refill(struct channel *channel)
{
    if (STAILQ_EMPTY(&channel->waiting) || !has_room(channel))
        return false;
    struct drive *drive = channel->mount->drive;
    uint64_t now_ns = clock_ns();
    if (channel->flying_count == 0) {
        channel->stretch_start_ns = now_ns;
        channel->stretch_bytes = 0;
    }
    for (struct request *request; has_room(channel) && (request = STAILQ_FIRST(&channel->waiting));) {
        STAILQ_REMOVE_HEAD(&channel->waiting, link);
        request->start_ns = now_ns;
        channel->flying_count++;
        channel->flying_bytes += request->bytes;
        drive->ops->queue(drive, &request->read);
    }
    drive->ops->commit(drive);
    return true;
}

/* Returns whether the read must go on, having moved it past what has landed. */
static bool account(struct channel *channel, struct request *request)
{
    struct read *read = &request->read;
    if (read->result == -EINTR || read->result == -EAGAIN)
        return true;
    if (read->result < 0) {
        request->failure = -read->result;
        return false;
    }
    uint32_t got = (uint32_t)read->result;
    channel->stats.read_bytes += got;
    channel->stretch_bytes += got;
    if (got > 0)
        weight_file_forget(read->file, read->offset, align_up(got, BLOCK_BYTES));
    if (got == read->bytes || read->offset + got >= request->needed_end)
        return false;
    uint32_t progress = read->file->direct ? (uint32_t)align_down(got, BLOCK_BYTES) : got;
    if (progress == 0)
        request->failure = ENODATA;
    read->offset += progress;
    read->buffer += progress;
    read->bytes -= progress;
    return progress > 0;
}

static void learn(struct channel *channel, uint64_t now_ns)
{
    gauge_add(&channel->gauge, channel->stretch_bytes, (double)(now_ns - channel->stretch_start_ns + 1) * 1e-9);
    channel->stats.bytes_per_s = rate_value(channel->gauge.steady);
    if (channel->told_of_sag || !gauge_has_sagged(&channel->gauge))
        return;
    channel->told_of_sag = true;
    log_line("The drive of %s has slowed from %.2f to %.2f GB/s. It may be hot, or busy with other work.",
             channel->mount->folder, channel->gauge.best_bytes_per_s * 1e-9, channel->stats.bytes_per_s * 1e-9);
}

/* A stretch counts if it is known when it ended. A long one is cut where a read lands. */
static void watch_stretch(struct channel *channel, bool punctual, uint64_t now_ns)
{
    bool is_idle = channel->flying_count == 0;
    if (!is_idle && !(punctual && now_ns - channel->stretch_start_ns > LONG_STRETCH_NS))
        return;
    if (punctual && channel->stretch_bytes >= LEAST_STRETCH_BYTES)
        learn(channel, now_ns);
    channel->stretch_start_ns = now_ns;
    channel->stretch_bytes = 0;
}

struct request *channel_reap(struct channel *channel, bool punctual)
{
    struct drive *drive = channel->mount->drive;
    for (struct read *read; channel->flying_count > 0 && (read = drive->ops->reap(drive));) {
        struct request *request = CONTAINER_OF(read, struct request, read);
        if (account(channel, request)) {
            drive->ops->queue(drive, read);
            drive->ops->commit(drive);
            continue;
        }
        uint64_t now_ns = clock_ns();
        channel->flying_count--;
        channel->flying_bytes -= request->bytes;
        channel->queued_bytes -= request->bytes;
        histogram_add(&channel->stats.latency, now_ns - request->start_ns);
        watch_stretch(channel, punctual, now_ns);
        return request;
    }
    return NULL;
}

struct drive_load channel_load(const struct channel *channel, uint64_t now_ns)
{
    bool is_idle = channel->queued_bytes == 0 && now_ns > channel->stretch_start_ns;
    return (struct drive_load){rate_value(channel->gauge.quick), channel->queued_bytes,
                               is_idle ? (double)(now_ns - channel->stretch_start_ns) * 1e-9 : 0};
}
