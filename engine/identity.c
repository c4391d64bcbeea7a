/* What goes into the hash is part of the stored format: a change here orphans every user's state. */
#include "engine/identity.h"

#include <errno.h>
#include <fcntl.h>
#include <stdalign.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "io/clock.h"
#include "io/little_endian.h"
#include "io/thread.h"
#include "io/weight_file.h"

/* The time goes into waiting for the drive, so there are more readers than cores. */
enum { SAMPLE_BYTES = 4096, READER_COUNT = 8 };

static const enum role model_roles[] = {ROLE_EMBEDDING, ROLE_OUTPUT};
static const enum role sampled_roles[] = {ROLE_QUERY, ROLE_VALUE, ROLE_ROUTER, ROLE_DOWN, ROLE_EXPERT_DOWN};
static const enum role described_roles[] = {ROLE_KEY, ROLE_ATTENTION_OUTPUT, ROLE_GATE,
                                            ROLE_UP,  ROLE_EXPERT_GATE,      ROLE_EXPERT_UP};

/* In place of ROLE_VALUE, where a layer has none. */
static const enum role stand_in_roles[] = {ROLE_LATENT, ROLE_DELTA_INPUTS};

/* Takes every READER_COUNT-th layer. */
struct sampler {
    const struct checkpoint *checkpoint;
    const struct blueprint *blueprint;
    uint32_t first_layer;
    int failure;
    uint64_t layer_sum; /* of the layers' hashes, so that it does not matter who took which */
    const char *failed_path;
    pthread_t thread;
    bool has_thread;
};

static uint64_t with_number(uint64_t hash, uint64_t number)
{
    uint8_t bytes[8];
    little_store(bytes, sizeof bytes, number);
    return XXH3_64bits_withSeed(bytes, sizeof bytes, hash);
}

static uint64_t with_text(uint64_t hash, const char *text)
{
    return XXH3_64bits_withSeed(text, strlen(text), hash);
}

static uint64_t with_description(uint64_t hash, const struct stored_matrix *matrix)
{
    if (matrix->row_count == 0)
        return hash;
    return with_text(with_number(with_number(hash, matrix->row_count), matrix->width), type_infos[matrix->type].name);
}

/* Returns 0 or an errno. `blocks` has room for `needed_bytes` rounded up to whole blocks. */
static int read_blocks(const char *path, bool direct, uint64_t offset, uint64_t needed_bytes, uint8_t *blocks)
{
    struct weight_file file = {.fd = open(path, O_RDONLY | O_CLOEXEC | (direct ? O_DIRECT : 0)), .direct = direct};
    if (file.fd < 0)
        return errno;
    posix_fadvise(file.fd, 0, 0, POSIX_FADV_RANDOM);
    uint64_t bytes = align_up(needed_bytes, BLOCK_BYTES);
    ssize_t got = TEMP_FAILURE_RETRY(pread(file.fd, blocks, bytes, (off_t)offset));
    int failure = got < 0 ? errno : (uint64_t)got < needed_bytes ? ENODATA : 0;
    weight_file_forget(&file, offset, bytes);
    close(file.fd);
    return failure;
}

/* The sample's place is reckoned from the matrix, not from the file, which shards would change. */
static uint64_t with_middle(struct sampler *sampler, uint64_t hash, uint32_t file, uint64_t start, uint64_t all_bytes)
{
    if (all_bytes == 0 || sampler->failure)
        return hash;
    uint64_t bytes = MIN(all_bytes, SAMPLE_BYTES), offset = start + (all_bytes - bytes) / 2;
    uint64_t lead = offset % BLOCK_BYTES;
    const char *path = sampler->checkpoint->files[file].path;
    alignas(BLOCK_BYTES) uint8_t blocks[SAMPLE_BYTES + BLOCK_BYTES];
    if (read_blocks(path, true, offset - lead, lead + bytes, blocks) != 0)
        sampler->failure = read_blocks(path, false, offset - lead, lead + bytes, blocks);
    sampler->failed_path = path;
    return sampler->failure ? hash : XXH3_64bits_withSeed(blocks + lead, bytes, hash);
}

static uint64_t with_sample(struct sampler *sampler, uint64_t hash, const struct stored_matrix *matrix)
{
    hash = with_middle(sampler, with_description(hash, matrix), matrix->file, matrix->offset,
                       matrix->row_count * type_bytes(matrix->type, matrix->width));
    return with_middle(sampler, hash, matrix->scales.file, matrix->scales.offset,
                       stored_grid_bytes(matrix, 0, matrix->row_count));
}

static void *sample_layers(void *context)
{
    struct sampler *sampler = context;
    const struct blueprint *blueprint = sampler->blueprint;
    for (uint32_t layer = sampler->first_layer; layer < blueprint->shape.layer_count; layer += READER_COUNT) {
        uint64_t hash = layer;
        uint32_t expert = layer % MAX(blueprint->shape.expert_count, 1);
        for (size_t i = 0; i < COUNT_OF(sampled_roles); i++) {
            enum role role = sampled_roles[i];
            hash = with_sample(sampler, hash,
                               blueprint_matrix(blueprint, role, layer, role >= FIRST_EXPERT_ROLE ? expert : 0));
        }
        for (size_t i = 0; i < COUNT_OF(stand_in_roles); i++)
            if (blueprint_matrix(blueprint, stand_in_roles[i], layer, 0)->row_count > 0)
                hash = with_sample(sampler, hash, blueprint_matrix(blueprint, stand_in_roles[i], layer, 0));
        for (size_t i = 0; i < COUNT_OF(described_roles); i++)
            hash = with_description(hash, blueprint_matrix(blueprint, described_roles[i], layer, 0));
        sampler->layer_sum += hash;
    }
    return NULL;
}

/* Settings that people edit, such as the context length and its scaling, are left out. */
static uint64_t hash_of_shape(const struct blueprint *blueprint)
{
    const struct shape *shape = &blueprint->shape;
    const uint32_t numbers[] = {shape->layer_count, shape->width,         shape->vocabulary_size,
                                shape->head_count,  shape->kv_head_count, shape->head_size,
                                shape->ffn_width,   shape->expert_count,  shape->top_k};
    uint64_t hash = with_text(0, blueprint->family);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        hash = with_number(hash, numbers[i]);
    return hash;
}

status model_identity(const struct checkpoint *checkpoint, const struct blueprint *blueprint, uint64_t *identity,
                      struct error *error)
{
    struct sampler samplers[READER_COUNT];
    for (uint32_t i = 0; i < READER_COUNT; i++) {
        struct sampler *sampler = &samplers[i];
        *sampler = (struct sampler){.checkpoint = checkpoint, .blueprint = blueprint, .first_layer = i};
        sampler->has_thread = i > 0 && thread_start(&sampler->thread, "identity", sample_layers, sampler, error) == OK;
    }
    uint64_t hash = hash_of_shape(blueprint), layer_sum = 0;
    for (size_t i = 0; i < COUNT_OF(model_roles); i++)
        hash = with_sample(&samplers[0], hash, blueprint_matrix(blueprint, model_roles[i], 0, 0));

    status result = OK;
    for (struct sampler *sampler = samplers; sampler < samplers + READER_COUNT; sampler++) {
        if (sampler->has_thread)
            pthread_join(sampler->thread, NULL);
        else
            sample_layers(sampler);
        layer_sum += sampler->layer_sum;
        if (sampler->failure)
            result = FAIL(error, "Cannot read %s: %s. Check the drive, or fetch this file again.", sampler->failed_path,
                          sampler->failure == ENODATA ? "it has become shorter" : strerror(sampler->failure));
    }
    *identity = with_number(hash, layer_sum);
    return result;
}

uint64_t files_stamp(const struct checkpoint *checkpoint)
{
    uint64_t hash = 0;
    for (size_t f = 0; f < checkpoint->file_count; f++) {
        struct stat facts = {0};
        if (stat(checkpoint->files[f].path, &facts) != 0)
            facts.st_mtim.tv_sec = (time_t)clock_read_ns(CLOCK_REALTIME); /* then it matches nothing */
        const int64_t numbers[] = {facts.st_size, facts.st_mtim.tv_sec, facts.st_mtim.tv_nsec};
        hash = XXH3_64bits_withSeed(numbers, sizeof numbers, hash);
    }
    return hash;
}
