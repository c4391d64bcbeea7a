#include "engine/trunk/crew.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* With the blocks that enclose a read. */
static size_t buffer_stride(const struct crew *crew)
{
    return crew->buffer_bytes + 2 * BLOCK_BYTES;
}

status crew_open(const sluice_model *model, unsigned most_size, unsigned buffer_count, struct crew *crew,
                 struct error *error)
{
    uint64_t pair_bytes = 2 * sizeof(float) * model->weights.longest_side;
    *crew = (struct crew){.buffer_bytes = MAX(MIB, align_up(pair_bytes, BLOCK_BYTES))};
    size_t hand_bytes = buffer_count * buffer_stride(crew);
    uint64_t affordable = model->budget.ram.total_bytes / (hand_bytes + TEAM_STACK_BYTES);
    unsigned size = (unsigned)MAX(1, MIN(most_size, affordable));
    crew->hands = calloc(size, sizeof *crew->hands);
    if (!crew->hands)
        return FAIL_NO_MEMORY(error);
    for (; crew->size < size; crew->size++)
        if (hand_bytes && !(crew->hands[crew->size].buffers = aligned_alloc(BLOCK_BYTES, hand_bytes)))
            return FAIL_NO_MEMORY(error);
    return team_create(size, model->numa, &crew->team, error);
}

void crew_close(struct crew *crew)
{
    team_destroy(crew->team);
    for (unsigned member = 0; member < crew->size; member++)
        free(crew->hands[member].buffers);
    free(crew->hands);
    malloc_trim(0);
}

uint8_t *crew_buffer(const struct crew *crew, unsigned member, unsigned index)
{
    return crew->hands[member].buffers + index * buffer_stride(crew);
}

const uint8_t *crew_read(const struct crew *crew, unsigned member, unsigned index, const struct storage *storage,
                         struct extent extent)
{
    assert(extent.bytes <= crew->buffer_bytes);
    const struct weight_file *file = storage_original(storage, extent.file);
    struct hand *hand = &crew->hands[member];
    uint8_t *buffer = crew_buffer(crew, member, index);
    uint64_t lead = extent.offset % BLOCK_BYTES, start = extent.offset - lead;
    uint64_t bytes = align_up(lead + extent.bytes, BLOCK_BYTES);
    for (uint64_t done = 0; done < lead + extent.bytes && hand->result == OK;) {
        ssize_t got = TEMP_FAILURE_RETRY(pread(file->fd, buffer + done, bytes - done, (off_t)(start + done)));
        if (got > 0)
            done += (uint64_t)got;
        else
            hand->result = FAIL(&hand->error, "Cannot read %s: %s. Check the drive, and start again.", file->path,
                                got == 0 ? "it has become shorter" : strerror(errno));
    }
    weight_file_forget(file, start, bytes);
    return hand->result == OK ? buffer + lead : NULL;
}

status crew_collect(struct crew *crew, uint64_t *checksum, struct error *error)
{
    for (const struct hand *hand = crew->hands; hand < crew->hands + crew->size; hand++)
        if (hand->result != OK)
            return FAIL(error, "%s", hand->error.message);
    for (struct hand *hand = crew->hands; hand < crew->hands + crew->size; hand++) {
        *checksum += hand->checksum;
        hand->checksum = 0;
    }
    return OK;
}
