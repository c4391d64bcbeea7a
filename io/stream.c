#include "io/stream.h"

#include <errno.h>
#include <poll.h>

struct piece {
    struct read read; /* of what has not arrived yet */
    uint8_t *bytes;
    uint64_t offset, size;
    bool in_flight;
};

struct stream {
    struct drive *drive;
    const struct weight_file *file;
    struct piece pieces[STREAM_DEPTH];
    int failure;
};

static void ask_from(struct stream *stream, struct piece *piece, uint64_t held_bytes)
{
    piece->read = (struct read){.file = stream->file,
                                .offset = piece->offset + held_bytes,
                                .buffer = piece->bytes + held_bytes,
                                .bytes = (uint32_t)(align_up(piece->size, BLOCK_BYTES) - held_bytes),
                                .slab = NO_SLAB};
    piece->in_flight = true;
    stream->drive->ops->queue(stream->drive, &piece->read);
    stream->drive->ops->commit(stream->drive);
}

static void start(struct stream *stream, struct piece *piece, uint64_t offset)
{
    piece->offset = offset;
    piece->size = MIN(STREAM_PIECE_BYTES, left_after(stream->file->bytes, offset));
    if (piece->size > 0)
        ask_from(stream, piece, 0);
}

static void land(struct stream *stream, struct piece *piece)
{
    int32_t result = piece->read.result;
    uint64_t before = piece->read.offset - piece->offset, held = before + (uint64_t)MAX(0, result);
    piece->in_flight = false;
    if (held >= piece->size || stream->failure)
        return;
    held = align_down(held, stream->file->direct ? BLOCK_BYTES : 1);
    if (held > before || read_was_put_off(&piece->read))
        ask_from(stream, piece, held);
    else
        stream->failure = result < 0 ? -result : ENODATA;
}

static void await(struct stream *stream, const struct piece *piece)
{
    while (piece->in_flight) {
        struct read *read = stream->drive->ops->reap(stream->drive);
        if (read)
            land(stream, CONTAINER_OF(read, struct piece, read));
        else
            poll(&(struct pollfd){stream->drive->landed_fd, POLLIN, 0}, 1, -1);
    }
}

int stream_file(struct drive *drive, const struct weight_file *file, uint8_t *memory, stream_taker *take, void *context)
{
    struct stream stream = {.drive = drive, .file = file};
    for (size_t i = 0; i < STREAM_DEPTH; i++) {
        stream.pieces[i].bytes = memory + i * STREAM_PIECE_BYTES;
        start(&stream, &stream.pieces[i], i * STREAM_PIECE_BYTES);
    }
    for (size_t i = 0; stream.pieces[i].size > 0; i = (i + 1) % STREAM_DEPTH) {
        struct piece *piece = &stream.pieces[i];
        await(&stream, piece);
        if (stream.failure)
            break;
        take(context, piece->offset, piece->bytes, piece->size);
        weight_file_forget(file, piece->offset, piece->size);
        start(&stream, piece, piece->offset + STREAM_MEMORY_BYTES);
    }
    for (size_t i = 0; i < STREAM_DEPTH; i++)
        await(&stream, &stream.pieces[i]);
    return stream.failure;
}
