#include "engine/trunk/filling.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "engine/trunk/crew.h"
#include "engine/trunk/folder.h"
#include "engine/trunk/quantize.h"
#include "io/clock.h"
#include "io/whole_file.h"
#include "kernels/unpack.h"

enum { ROWS_BUFFER, SCALES_BUFFER, VALUES_BUFFER, OUTPUT_BUFFER, BUFFER_COUNT };

/* Enough that threads seldom wait for each other at the end of a round. */
enum { RUNS_PER_HAND = 8 };

static const double NOTE_EVERY_S = 2;

/* Rows of one matrix that fit a buffer. */
struct run {
    const struct shrunk_matrix *matrix;
    uint32_t first_row, row_count;
};

struct filling {
    const sluice_model *model;
    int fd;
    struct crew crew;
    struct run *runs; /* of this round */
};

/* A woven matrix is read together with the other's rows. */
static uint32_t row_step(const struct stored_matrix *matrix)
{
    return matrix->weave == UNWOVEN ? 1 : 2;
}

/* False if a read has failed. `factor` outlives the rows. */
static bool fetch_rows(const struct filling *filling, struct run run, unsigned member, float *factor,
                       struct matrix *rows)
{
    const struct storage *storage = &filling->model->storage;
    struct stored_matrix from = run.matrix->from;
    if (from.type == TYPE_NVFP4_PACKED) {
        struct stored_factor stored = filling->model->blueprint.factors[from.scales.factor];
        struct extent extent = {stored.offset, sizeof *factor, stored.file};
        const uint8_t *bytes = crew_read(&filling->crew, member, SCALES_BUFFER, storage, extent);
        if (!bytes)
            return false;
        memcpy(factor, bytes, sizeof *factor);
        from.scales.factor = 0;
    }
    uint32_t first_row = run.first_row * row_step(&from), row_count = run.row_count * row_step(&from);
    const struct extent extents[] = {[ROWS_BUFFER] = rows_extent(&from, first_row, row_count),
                                     [SCALES_BUFFER] = scales_extent(&from, first_row, row_count)};
    const uint8_t *bytes[COUNT_OF(extents)] = {0};
    for (unsigned e = 0; e < (type_has_scales_apart(from.type) ? 2u : 1u); e++)
        if (!(bytes[e] = crew_read(&filling->crew, member, e, storage, extents[e])))
            return false;
    *rows = rows_matrix(&from, run.first_row, run.row_count, bytes, factor);
    return true;
}

static status store_rows(const struct filling *filling, struct run run, unsigned member, const struct matrix *rows,
                         struct error *error)
{
    const struct stored_matrix *to = &run.matrix->to;
    float *values = (float *)(void *)crew_buffer(&filling->crew, member, VALUES_BUFFER);
    uint8_t *output = crew_buffer(&filling->crew, member, OUTPUT_BUFFER);
    uint64_t row_bytes = type_bytes(to->type, to->width);
    for (uint32_t row = 0; row < run.row_count; row++) {
        matrix_widen(rows, row, 0, to->width, values);
        if (!quantize_row(to->type, values, to->width, output + row * row_bytes))
            return FAIL(error,
                        "%s has a weight that is not finite, or too large to quantize. Fetch this file again, or give "
                        "--trunk exact.",
                        storage_original(&filling->model->storage, run.matrix->from.file)->path);
    }
    struct extent extent = rows_extent(to, run.first_row, run.row_count);
    filling->crew.hands[member].checksum += trunk_checksum(output, extent.bytes, row_bytes, extent.offset);
    int failure = file_write_at(filling->fd, output, extent.bytes, extent.offset);
    sync_file_range(filling->fd, (off_t)extent.offset, extent.bytes, SYNC_FILE_RANGE_WRITE); /* only starts it */
    return failure ? trunk_folder_refusal(filling->model, failure, error) : OK;
}

static void quantize_run(void *context, uint32_t piece, unsigned member)
{
    const struct filling *filling = context;
    struct hand *hand = &filling->crew.hands[member];
    struct matrix rows;
    float factor;
    if (fetch_rows(filling, filling->runs[piece], member, &factor, &rows))
        hand->result = store_rows(filling, filling->runs[piece], member, &rows, &hand->error);
}

/* Lists the runs that start at `*place` in the file, and moves that past them. */
static uint32_t list_runs(struct filling *filling, uint64_t *place)
{
    const struct trunk_layout *layout = &filling->model->trunk.layout;
    uint32_t count = 0;
    const struct shrunk_matrix *matrix;
    while ((matrix = trunk_matrix_at(layout, *place)) && count < RUNS_PER_HAND * filling->crew.size) {
        const struct stored_matrix *to = &matrix->to;
        uint64_t row_bytes = type_bytes(to->type, to->width), first_row = left_after(*place, to->offset) / row_bytes;
        uint64_t row_count = MIN(to->row_count - first_row,
                                 filling->crew.buffer_bytes / stored_bytes(&matrix->from, row_step(&matrix->from)));
        filling->runs[count++] = (struct run){matrix, (uint32_t)first_row, (uint32_t)row_count};
        *place = to->offset + (first_row + row_count) * row_bytes;
    }
    if (!matrix)
        *place = layout->file_bytes;
    return count;
}

/* The header never tells of rows that a crash could still lose. */
static status note_progress(const struct filling *filling, const struct trunk_header *header, struct error *error)
{
    int failure = fdatasync(filling->fd) != 0 ? errno : trunk_header_write(filling->fd, header);
    if (!failure && fdatasync(filling->fd) != 0)
        failure = errno;
    posix_fadvise(filling->fd, 0, 0, POSIX_FADV_DONTNEED);
    return failure ? trunk_folder_refusal(filling->model, failure, error) : OK;
}

static status fill(struct filling *filling, struct trunk_header *header, sluice_watcher watcher, struct error *error)
{
    for (uint64_t noted_ns = clock_ns(); header->done_bytes < header->file_bytes;) {
        bool goes_on = !watcher.progress || watcher.progress(watcher.context, header->done_bytes, header->file_bytes);
        if (!goes_on || seconds_since(noted_ns) > NOTE_EVERY_S) {
            TRY(note_progress(filling, header, error));
            noted_ns = clock_ns();
        }
        if (!goes_on) {
            error_set(error, "Interrupted. Quantizing the trunk will go on from here.");
            return CANCELLED;
        }
        team_run(filling->crew.team, quantize_run, filling, list_runs(filling, &header->done_bytes));
        TRY(crew_collect(&filling->crew, &header->checksum, error));
    }
    return note_progress(filling, header, error);
}

status trunk_fill(const sluice_model *model, int fd, struct trunk_header *header, sluice_watcher watcher,
                  struct error *error)
{
    struct filling filling = {.model = model, .fd = fd};
    status result = crew_open(model, model->trunk.thread_count, BUFFER_COUNT, &filling.crew, error);
    if (result == OK) {
        filling.runs = calloc(filling.crew.size, RUNS_PER_HAND * sizeof *filling.runs);
        result = filling.runs ? fill(&filling, header, watcher, error) : FAIL_NO_MEMORY(error);
    }
    free(filling.runs);
    crew_close(&filling.crew);
    return result;
}
