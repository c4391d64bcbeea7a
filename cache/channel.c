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

/* Silence counts only while someone listens, or stopping the process for a minute would pass for a stall. */
enum { FEWEST_LISTENS = 32 };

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
    request->is_overdue = false;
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
    if (channel_is_stalled(channel))
        return true;
    struct drive *drive = channel->mount->drive;
    uint64_t now_ns = clock_ns();
    if (channel->flying_count == 0) {
        channel->stretch_start_ns = channel->listened_ns = now_ns;
        channel->stretch_bytes = channel->silent_ns = 0;
    }
    for (struct request *request; has_room(channel) && (request = STAILQ_FIRST(&channel->waiting));) {
        STAILQ_REMOVE_HEAD(&channel->waiting, link);
        request->start_ns = now_ns;
        LIST_INSERT_HEAD(&channel->flying, request, flight);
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
    if (read_was_put_off(read))
        return true;
    channel->silent_ns = 0;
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

static void end_flight(struct channel *channel, struct request *request)
{
    LIST_REMOVE(request, flight);
    channel->flying_count--;
    channel->flying_bytes -= request->bytes;
    channel->queued_bytes -= request->bytes;
}

/* Only once all else is reaped, or a drive that puts every read off would keep the caller here. */
static void continue_unfinished(struct channel *channel)
{
    struct drive *drive = channel->mount->drive;
    if (!channel->unfinished)
        return;
    for (struct read *read; (read = channel->unfinished);) {
        channel->unfinished = read->next;
        drive->ops->queue(drive, read);
    }
    drive->ops->commit(drive);
}

static struct request *reap_stalled(struct channel *channel)
{
    struct drive *drive = channel->mount->drive;
    struct read *read = drive->ops->reap(drive);
    if (read && --channel->overdue_count == 0)
        log_line("The drive of %s answers again.", channel->mount->folder);
    struct request *request = read ? CONTAINER_OF(read, struct request, read) : channel_recall(channel);
    if (request) {
        request->failure = ETIME;
        request->start_ns = read ? request->start_ns : clock_ns();
    }
    return request;
}

struct request *channel_reap(struct channel *channel, bool punctual)
{
    if (channel_is_stalled(channel))
        return reap_stalled(channel);
    struct drive *drive = channel->mount->drive;
    for (struct read *read; channel->flying_count > 0 && (read = drive->ops->reap(drive));) {
        struct request *request = CONTAINER_OF(read, struct request, read);
        if (account(channel, request)) {
            read->next = channel->unfinished;
            channel->unfinished = read;
            continue;
        }
        uint64_t now_ns = clock_ns();
        end_flight(channel, request);
        histogram_add(&channel->stats.latency, now_ns - request->start_ns);
        watch_stretch(channel, punctual, now_ns);
        return request;
    }
    continue_unfinished(channel);
    return NULL;
}

bool channel_is_silent(struct channel *channel, uint64_t patience_ns)
{
    if (channel->flying_count == 0)
        return false;
    uint64_t now_ns = clock_ns();
    double cap = channel->mount->cap_bytes_per_s;
    uint64_t limit_ns = patience_ns + (cap > 0 ? (uint64_t)((double)channel->flying_bytes / cap * 1e9) : 0);
    channel->silent_ns += MIN(now_ns - channel->listened_ns, limit_ns / FEWEST_LISTENS);
    channel->listened_ns = now_ns;
    return channel->silent_ns >= limit_ns;
}

struct request *channel_write_off(struct channel *channel)
{
    struct request *request = LIST_FIRST(&channel->flying);
    if (request) {
        end_flight(channel, request);
        request->is_overdue = true;
        channel->overdue_count++;
    }
    return request;
}

bool channel_forsake(struct channel *channel)
{
    struct drive *drive = channel->mount->drive;
    if (channel_is_stalled(channel) && drive->ops->forsake)
        drive->ops->forsake(drive);
    return channel_is_stalled(channel);
}

struct drive_load channel_load(const struct channel *channel, uint64_t now_ns)
{
    bool is_idle = channel->queued_bytes == 0 && now_ns > channel->stretch_start_ns;
    return (struct drive_load){rate_value(channel->gauge.quick), channel->queued_bytes,
                               is_idle ? (double)(now_ns - channel->stretch_start_ns) * 1e-9 : 0};
}
