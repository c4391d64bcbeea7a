/* Stores keys and values in their type, and turns vectors to and from the basis of the coded types. A warp takes a
 * vector. */
#include "kernels/cuda/kv.cuh"

/* Returns the warp's copy of a vector, in shared memory. */
DEVICE float *stage_vector(const float *vector, uint32_t size)
{
    __shared__ float copies[ATTENTION_WARPS][HEAD_SIZE_LIMIT];
    float *copy = copies[threadIdx.x / WARP_LANES];
    for (uint32_t d = own_lane(); d < size; d += WARP_LANES)
        copy[d] = vector[d];
    __syncwarp();
    return copy;
}

DEVICE void hadamard(float *vector, uint32_t size)
{
    for (uint32_t left = size, run; left > 0; left -= run, vector += run) {
        run = 1u << (31 - __clz(left));
        for (uint32_t distance = 1; distance < run; distance *= 2) {
            for (uint32_t pair = own_lane(); pair < run / 2; pair += WARP_LANES) {
                float *first = vector + 2 * pair - (pair & (distance - 1));
                float a = first[0], b = first[distance];
                first[0] = a + b;
                first[distance] = a - b;
            }
            __syncwarp();
        }
        for (uint32_t d = own_lane(); d < run; d += WARP_LANES)
            vector[d] *= 1.0f / sqrtf((float)run);
    }
    __syncwarp();
}

/* Entries lie `stride` apart. Returns the scale. */
DEVICE float write_codes(const attention_work &work, uint8_t *entries, uint32_t stride, const float *turned)
{
    uint32_t peak_bits = 0;
    for (uint32_t d = own_lane(); d < work.head_size; d += WARP_LANES)
        peak_bits = max(peak_bits, float_bits(turned[d]) & FLOAT_MAGNITUDE_BITS);
    struct input_scale rule = input_scale(warp_max(peak_bits));
    auto code_of = [&](uint32_t d) {
        return (uint8_t)__float2int_rn(fmaxf(turned[d] * rule.inverse + work.nudge, INT8_MIN));
    };
    for (uint32_t d = own_lane(); d < work.vector_bytes; d += WARP_LANES)
        entries[d * stride] =
            work.kv_type == KV_Q8 ? code_of(d) : code_of(d) >> 4 | (code_of(d + work.vector_bytes) & KV_Q4_KEPT);
    return rule.scale;
}

/* All keys, then any values. */
static __global__ __launch_bounds__(ATTENTION_THREADS) void store(const attention_work work)
{
    uint32_t key_count = work.row_count * work.kv_head_count, warp = own_index() / WARP_LANES, index = warp % key_count;
    if (warp >= (work.latent_size ? key_count : 2 * key_count))
        return;
    bool is_key = warp < key_count, is_transposed = is_key && !work.latent_size;
    const float *vector = (is_key ? work.keys : work.values) + (size_t)index * work.head_size;
    row_place place = work.places[index / work.kv_head_count];
    stored_head head =
        head_of(work, place.first_block, place.position / KV_BLOCK_POSITIONS, index % work.kv_head_count);
    uint32_t slot = place.position % KV_BLOCK_POSITIONS, stride = is_transposed ? KV_BLOCK_POSITIONS : 1;
    uint8_t *entries = is_transposed ? head.keys + slot * (work.kv_type == KV_F16 ? sizeof(uint16_t) : 1)
                                     : head.values + slot * work.vector_bytes;
    if (work.kv_type == KV_F16) {
        for (uint32_t d = own_lane(); d < work.head_size; d += WARP_LANES)
            ((uint16_t *)entries)[d * stride] = float_to_half(__ldg(vector + d));
        return;
    }
    float *turned = stage_vector(vector, work.head_size);
    hadamard(turned, work.head_size);
    float scale = write_codes(work, entries, stride, turned);
    if (own_lane() == 0)
        (is_key ? head.key_scales : head.value_scales)[slot] = scale;
}

void cuda_store_kv(backend *backend, const attention_work &work)
{
    uint64_t key_count = (uint64_t)work.row_count * work.kv_head_count;
    launch(backend, store, warp_for_each(work.latent_size ? key_count : 2 * key_count), work);
}

struct turning {
    float *to;
    const float *from;
    uint64_t count, size;
};

static __global__ __launch_bounds__(ATTENTION_THREADS) void turn(const turning work)
{
    size_t index = own_index() / WARP_LANES;
    if (index >= work.count)
        return;
    float *turned = stage_vector(work.from + index * work.size, work.size);
    hadamard(turned, work.size);
    for (uint32_t d = own_lane(); d < work.size; d += WARP_LANES)
        work.to[index * work.size + d] = turned[d];
}

void cuda_turn(backend *backend, float *to, const float *from, uint64_t count, uint32_t size)
{
    launch(backend, turn, warp_for_each(count), turning{to, from, count, size});
}

void cuda_load_kv(card *card)
{
    load_kernels(card, store, turn);
}
