#include "engine/blocks/sparse.h"

struct entries layer_entries(const struct pass *pass, uint32_t layer, enum layer_part_kind kind, uint32_t size)
{
    return (struct entries){
        .blocks = pass->work->blocks,
        .offset = pass->parts[layer].of[kind].offset,
        .ratio = entry_ratio(pass->shape, layer),
        .size = size,
        .type = kind == PART_INDEX_KEYS ? KV_F16 : pass->kv_type,
    };
}

void choose_entries(struct pass *pass, uint32_t layer)
{
    const struct workspace *work = pass->work;
    uint32_t size = pass->shape->index.size, head_count = pass->shape->index.head_count,
             limit = pass->shape->index.top_k;
    struct entries keys = layer_entries(pass, layer, PART_INDEX_KEYS, size);
    uint32_t stride =
        (uint32_t)align_up(MAX(entries_seen(pass_depth(pass, 0, pass->row_count), keys.ratio), 1), KV_BLOCK_POSITIONS);
    uint32_t room_rows = (uint32_t)MIN(work->gathered.room_bytes / sizeof(float) / stride, pass->row_count);
    for (size_t first = 0; first < pass->row_count; first += room_rows) {
        struct choosing choosing = {
            .entries = keys,
            .chosen = work->index.chosen + first * limit,
            .keys = work->index.keys + first * size,
            .queries = work->index.queries + first * head_count * size,
            .weights = work->index.weights + first * head_count,
            .scores = (float *)(void *)work->gathered.room,
            .places = work->places + first,
            .score_stride = stride,
            .row_count = MIN(room_rows, pass->row_count - (uint32_t)first),
            .head_count = head_count,
            .limit = limit,
        };
        pass->backend->ops->choose_entries(pass->backend, &choosing);
    }
}

void attend_to_entries(struct pass *pass, struct gathering gathering, struct attention attention, uint32_t first_row,
                       uint32_t row_count)
{
    const struct workspace *work = pass->work;
    gathering.room = work->gathered.room;
    gathering.row_blocks = kv_blocks_for(gathered_count(&gathering, pass_depth(pass, first_row, row_count)));
    attention.blocks = gathering.new_blocks = work->gathered.blocks;
    attention.places = gathering.new_places = work->gathered.places;
    attention.keys = NULL;
    attention.layer_offset = 0;
    uint32_t room_rows = work->gathered.block_limit / gathering.row_blocks;
    for (size_t first = first_row, end = first + row_count; first < end; first += room_rows) {
        struct gathering some = gathering;
        struct attention theirs = attention;
        some.row_count = theirs.row_count = (uint32_t)MIN(room_rows, end - first);
        some.places = work->places + first;
        some.chosen = gathering.chosen ? gathering.chosen + first * gathering.limit : NULL;
        theirs.queries += first * attention.head_count * attention.head_size;
        theirs.output += first * attention.head_count * attention.latent_size;
        pass->backend->ops->gather_entries(pass->backend, &some);
        pass->backend->ops->attend(pass->backend, &theirs);
    }
}
