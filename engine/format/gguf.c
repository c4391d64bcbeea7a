#include "engine/format/gguf.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/format/debris.h"
#include "engine/format/foreign.h"
#include "engine/format/shards.h"

enum {
    LIST_LIMIT = 1 << 22, /* eight times the longest published list of merges */
    DEPTH_LIMIT = 4,
    NAME_LIMIT_BYTES = UINT16_MAX, /* the format's own for keys; tensors' names are far shorter */
    LEAST_SETTING_BYTES = 13,
    LEAST_TENSOR_BYTES = 24,
};

/* By ggml's ids. Those with no sizes were withdrawn, belong to forks or are too new to be sure of. */
static const struct stored_type ggml_types[] = {
    [0] = {"F32", 1, 4},
    [1] = {"F16", 1, 2},
    [2] = {"Q4_0", 32, 18},
    [3] = {"Q4_1", 32, 20},
    [6] = {"Q5_0", 32, 22},
    [7] = {"Q5_1", 32, 24},
    [8] = {"Q8_0", 32, 34},
    [9] = {"Q8_1", 32, 36},
    [10] = {"Q2_K", 256, 84},
    [11] = {"Q3_K", 256, 110},
    [12] = {"Q4_K", 256, 144},
    [13] = {"Q5_K", 256, 176},
    [14] = {"Q6_K", 256, 210},
    [15] = {"Q8_K", 256, 292},
    [16] = {"IQ2_XXS", 256, 66},
    [17] = {"IQ2_XS", 256, 74},
    [18] = {"IQ3_XXS", 256, 98},
    [19] = {"IQ1_S", 256, 50},
    [20] = {"IQ4_NL", 32, 18},
    [21] = {"IQ3_S", 256, 110},
    [22] = {"IQ2_S", 256, 82},
    [23] = {"IQ4_XS", 256, 136},
    [24] = {"I8", 1, 1},
    [25] = {"I16", 1, 2},
    [GGUF_TENSOR_I32] = {"I32", 1, 4},
    [27] = {"I64", 1, 8},
    [28] = {"F64", 1, 8},
    [29] = {"IQ1_M", 256, 56},
    [30] = {"BF16", 1, 2},
    [31] = {"Q4_0_4_4", 0, 0},
    [32] = {"Q4_0_4_8", 0, 0},
    [33] = {"Q4_0_8_8", 0, 0},
    [34] = {"TQ1_0", 256, 54},
    [35] = {"TQ2_0", 256, 66},
    [39] = {"MXFP4", 32, 17},
    [40] = {"NVFP4", 64, 36},
    [41] = {"Q1_0", 128, 18},
    [42] = {"Q2_0", 0, 0},
    [64] = {"IQ1_XS", 0, 0},
    [65] = {"IQ1_XXS", 0, 0},
    [66] = {"IQ1_XXXS", 0, 0},
};

const uint8_t gguf_kind_bytes[GGUF_KIND_COUNT] = {
    [GGUF_U8] = 1,   [GGUF_I8] = 1,   [GGUF_U16] = 2,   [GGUF_I16] = 2, [GGUF_U32] = 4, [GGUF_I32] = 4, [GGUF_F32] = 4,
    [GGUF_BOOL] = 1, [GGUF_TEXT] = 8, [GGUF_LIST] = 12, [GGUF_U64] = 8, [GGUF_I64] = 8, [GGUF_F64] = 8,
};

static status read_bytes(struct header *header, struct pool *pool, uint64_t size, struct span *text)
{
    TRY(header_expect(header, size, 1));
    char *bytes = pool_take(pool, size + 1);
    if (!bytes)
        return FAULT_NO_MEMORY(header->fault);
    bytes[size] = '\0';
    *text = (struct span){bytes, size};
    return header_read(header, bytes, size);
}

static status read_text(struct header *header, struct pool *pool, struct span *text)
{
    uint64_t size;
    TRY(header_integer(header, 8, &size));
    return read_bytes(header, pool, size, text);
}

/* Of a setting or a tensor. With a NUL in it, it would pass for a shorter one. */
static status read_name(struct header *header, struct pool *pool, struct span *name)
{
    uint64_t size;
    TRY(header_integer(header, 8, &size));
    if (size > NAME_LIMIT_BYTES)
        return FAULT_DAMAGED(header->fault,
                             "its header gives an impossible length before byte %" PRIu64 "; a name may have %d bytes.",
                             header->position, NAME_LIMIT_BYTES);
    TRY(read_bytes(header, pool, size, name));
    if (size == 0 || strlen(name->bytes) < size)
        return FAULT_DAMAGED(header->fault, "its header turns to zeros before byte %" PRIu64 ".", header->position);
    return OK;
}

static status read_number(struct header *header, enum gguf_kind kind, double *number)
{
    union {
        uint64_t bits;
        float f32;
        double f64;
    } value;
    TRY(header_integer(header, gguf_kind_bytes[kind], &value.bits));
    unsigned unused_bits = 64 - 8 * gguf_kind_bytes[kind];
    if (kind == GGUF_F32 || kind == GGUF_F64)
        *number = kind == GGUF_F32 ? value.f32 : value.f64;
    else if (kind == GGUF_I8 || kind == GGUF_I16 || kind == GGUF_I32 || kind == GGUF_I64)
        *number = (double)((int64_t)(value.bits << unused_bits) >> unused_bits);
    else
        *number = (double)(kind == GGUF_BOOL ? value.bits != 0 : value.bits);
    return OK;
}

static status read_kind(struct header *header, const char *key, enum gguf_kind *kind)
{
    uint64_t id;
    TRY(header_integer(header, 4, &id));
    if (id >= GGUF_KIND_COUNT)
        return FAULT_DAMAGED(header->fault, "setting %.200s is of no known kind.", key);
    *kind = (enum gguf_kind)id;
    return OK;
}

/* Reads `setting->count` texts or numbers. */
static status read_items(struct header *header, struct pool *pool, enum gguf_kind kind, struct setting *setting)
{
    struct span *texts = kind == GGUF_TEXT ? pool_take(pool, setting->count * sizeof *texts) : NULL;
    double *numbers = kind != GGUF_TEXT ? pool_take(pool, setting->count * sizeof *numbers) : NULL;
    if (!texts && !numbers)
        return FAULT_NO_MEMORY(header->fault);
    for (size_t i = 0; i < setting->count; i++)
        TRY(texts ? read_text(header, pool, &texts[i]) : read_number(header, kind, &numbers[i]));
    setting->texts = texts;
    setting->numbers = numbers;
    return OK;
}

static status read_list(struct header *header, struct pool *pool, unsigned depth, struct setting *setting)
{
    enum gguf_kind kind;
    uint64_t count;
    TRY(read_kind(header, setting->key, &kind));
    TRY(header_integer(header, 8, &count));
    if (count > LIST_LIMIT || depth == DEPTH_LIMIT)
        return FAULT_DAMAGED(header->fault,
                             "setting %.200s is impossibly large; a list may have %d items, and be %d deep.",
                             setting->key, LIST_LIMIT, DEPTH_LIMIT);
    TRY(header_expect(header, count, gguf_kind_bytes[kind]));
    setting->is_list = true;
    setting->count = count;
    if (kind != GGUF_LIST)
        return read_items(header, pool, kind, setting);
    for (uint64_t i = 0; i < count; i++)
        TRY(read_list(header, pool, depth + 1, &(struct setting){.key = setting->key}));
    return OK;
}

static status read_setting(struct header *header, struct catalog *catalog)
{
    struct span key;
    enum gguf_kind kind;
    TRY(read_name(header, &catalog->pool, &key));
    TRY(read_kind(header, key.bytes, &kind));
    struct setting setting = {.key = key.bytes, .count = 1};
    TRY(kind == GGUF_LIST ? read_list(header, &catalog->pool, 0, &setting)
                          : read_items(header, &catalog->pool, kind, &setting));
    return catalog_add_setting(catalog, &setting, header->fault);
}

static status read_tensor(struct header *header, struct catalog *catalog, uint64_t alignment)
{
    struct span name;
    uint64_t rank, id;
    TRY(read_name(header, &catalog->tensor_pool, &name));
    TRY(header_integer(header, 4, &rank));
    if (rank > TENSOR_RANK_LIMIT)
        return FAULT_DAMAGED(
            header->fault, "its tensor table makes no sense before byte %" PRIu64 "; a tensor may have %d dimensions.",
            header->position, TENSOR_RANK_LIMIT);
    struct tensor tensor = {.name = name.bytes, .rank = (uint32_t)rank};
    while (rank-- > 0)
        TRY(header_integer(header, 8, &tensor.shape[rank]));
    TRY(header_integer(header, 4, &id));
    TRY(header_integer(header, 8, &tensor.offset));
    if (tensor.offset % alignment != 0)
        return FAULT_DAMAGED(header->fault, "tensor %.200s is not aligned.", tensor.name);

    struct stored_type type = id < COUNT_OF(ggml_types) ? ggml_types[id] : (struct stored_type){0};
    if (!type.name) {
        char text[32];
        snprintf(text, sizeof text, "type %" PRIu64, id);
        type.name = pool_text(&catalog->tensor_pool, text);
    }
    return type.name ? catalog_add_tensor(catalog, &tensor, type, header->fault) : FAULT_NO_MEMORY(header->fault);
}

static status read_version(struct header *header)
{
    char magic[4];
    uint64_t version;
    TRY(header_read(header, magic, sizeof magic));
    if (memcmp(magic, GGUF_MAGIC, sizeof magic) != 0)
        return FAULT(header->fault, CURE_REPLACE, "does not start as a GGUF file does.");
    TRY(header_integer(header, 4, &version));
    if (version == 2 || version == GGUF_VERSION)
        return OK;
    if (version != 0 && version % (1 << 24) == 0)
        return FAULT(header->fault, CURE_STATED, "is a big-endian GGUF. Get the usual, little-endian one.");
    if (version == 0 || version > UINT8_MAX)
        return FAULT_DAMAGED(header->fault, "its version number makes no sense.");
    return FAULT(header->fault, CURE_STATED, "is GGUF version %" PRIu64 ", and sluice reads versions 2 and 3. Get %s.",
                 version, version == 1 ? "a newer upload of the model" : "a newer sluice");
}

static double number_or(const struct catalog *catalog, const char *key, double fallback)
{
    checkpoint_number(&catalog->checkpoint, key, &fallback);
    return fallback;
}

/* Checks that the header agrees with the file's name. Merging shards leaves a count of 0 behind. */
static status check_place(const struct catalog *catalog, uint32_t number, uint32_t count, struct fault *fault)
{
    double stated_number = number_or(catalog, GGUF_SHARD_KEY, 0) + 1;
    double stated_count = MAX(1, number_or(catalog, GGUF_SHARD_COUNT_KEY, 1));
    if (stated_number == number && stated_count == count)
        return OK;
    if (stated_count == 1)
        return FAULT(fault, CURE_STATED, "is a whole model with the name of a shard. Rename it.");
    return FAULT(fault, CURE_STATED,
                 "is shard %.0f of %.0f, but is not named so. Give all shards their published names, such as "
                 "NAME-%05.0f-of-%05.0f.gguf.",
                 stated_number, stated_count, stated_number, stated_count);
}

/* Each shard is read by its own settings. */
static status read_shard(const struct shards *shards, size_t index, struct header *header, struct catalog *catalog)
{
    uint64_t tensor_count, setting_count;
    TRY(read_version(header));
    TRY(header_integer(header, 8, &tensor_count));
    TRY(header_integer(header, 8, &setting_count));
    TRY(header_expect(header, setting_count, LEAST_SETTING_BYTES));
    for (uint64_t i = 0; i < setting_count; i++)
        TRY(read_setting(header, catalog));
    TRY(check_place(catalog, (uint32_t)index + 1, (uint32_t)shards->count, header->fault));

    const char *purpose = checkpoint_text(&catalog->checkpoint, "general.type");
    if (purpose && strcmp(purpose, "adapter") == 0)
        return FAULT(header->fault, CURE_STATED, "is " ADAPTER_VERDICT);

    double stated = number_or(catalog, GGUF_ALIGNMENT_KEY, GGUF_ALIGNMENT);
    uint64_t alignment = stated >= 1 && stated <= UINT32_MAX ? (uint64_t)stated : 0;
    /* The specification asks for a multiple of 8, and ggml for a power of two. */
    if (alignment == 0 || (alignment % 8 != 0 && (alignment & (alignment - 1)) != 0))
        return FAULT_DAMAGED(header->fault, "its alignment is neither a multiple of 8 nor a power of two.");
    TRY(header_expect(header, tensor_count, LEAST_TENSOR_BYTES));
    for (uint64_t i = 0; i < tensor_count; i++)
        TRY(read_tensor(header, catalog, alignment));
    return catalog_check_places(catalog, header, alignment, &(uint64_t){0}); /* a tail is allowed */
}

static struct file_path path_of(const struct shards *shards, size_t index)
{
    const char *path = shards->context;
    struct shard_name name;
    return shard_name_parse(path, &name) ? shard_path(&name, (uint32_t)index + 1) : path_format("%s", path);
}

void gguf_read(struct catalog *catalog, const char *path, struct faults *faults)
{
    struct shard_name name;
    uint32_t count = shard_name_parse(path, &name) ? name.count : 1;
    shards_read(&(struct shards){count, path, path_of, read_shard}, catalog, faults);
    foreign_check_gguf(catalog, path, faults);

    struct fault fault;
    double tensor_count = (double)catalog->checkpoint.tensor_count;
    double stated_count = number_or(catalog, GGUF_TENSOR_COUNT_KEY, tensor_count);
    if (faults->count == 0 && count > 1 && stated_count != tensor_count) {
        fault_set(&fault, CURE_STATED,
                  "counts %.0f tensors, and the shards hold %.0f: they come from different uploads. Delete them all "
                  "and download the model again.",
                  stated_count, tensor_count);
        faults_add(faults, catalog->files[0].path, &fault);
    }
}
