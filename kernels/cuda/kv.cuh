/* What the files of attention share: where a KV head's keys and values lie, and the steps of cuda_attend(). */
#pragma once

#include "kernels/cuda/card.cuh"

/* With what device code cannot ask kv_types.h for. */
struct attention_work : attention {
    uint32_t value_size, ring_blocks;
    uint32_t head_bytes, vector_bytes;     /* of a KV head's part of a block, and of one key or value */
    uint32_t values_offset, scales_offset; /* in that part */
    float nudge;
};

/* A KV head's part of a block. A latent head's keys are its values, and are laid out as such. */
struct stored_head {
    uint8_t *keys, *values;
    float *key_scales, *value_scales; /* of a coded type */
};

DEVICE stored_head head_of(const attention_work &work, uint32_t first_block, uint32_t block, uint32_t kv_head)
{
    uint8_t *layer = work.window ? work.ring + (size_t)(block % work.ring_blocks) * work.kv_head_count * work.head_bytes
                                 : work.blocks[first_block + block] + work.layer_offset;
    uint8_t *start = layer + (size_t)kv_head * work.head_bytes;
    float *scales = (float *)(start + work.scales_offset);
    return {start, start + work.values_offset, scales, scales + (work.latent_size ? 0 : KV_BLOCK_POSITIONS)};
}

/* In attention each warp works alone, and a thread block has this many. */
constexpr unsigned ATTENTION_WARPS = 4, ATTENTION_THREADS = ATTENTION_WARPS * WARP_LANES;

static inline grid warp_for_each(uint64_t count)
{
    return {divide_up(count, ATTENTION_WARPS), ATTENTION_THREADS};
}

DEVICE uint32_t warp_max(uint32_t value)
{
    for (unsigned step = 1; step < WARP_LANES; step *= 2)
        value = max(value, __shfl_xor_sync(WHOLE_WARP, value, step));
    return value;
}

/* kv.cu */
void cuda_store_kv(backend *backend, const attention_work &work);
/* The Walsh-Hadamard transform of each vector. `to` may be `from`. */
void cuda_turn(backend *backend, float *to, const float *from, uint64_t count, uint32_t size);

/* split_attention.cu. The scratch memory has at least value_size + SPLIT_SPARE_FLOATS floats for each query. */
constexpr unsigned SPLIT_SPARE_FLOATS = 32;
void cuda_load_split_attention(card *card);
void cuda_attend_split(backend *backend, const attention_work &work, uint8_t *scratch, size_t scratch_bytes);
