/* These files are spelled out byte by byte, so that the reader is not only held against the writer. */
#include "engine/format/gguf.h"
#include "tests/engine/format/samples.h"

struct bytes {
    char data[4096];
    size_t size;
};

static void put(struct bytes *bytes, size_t size, uint64_t value)
{
    for (size_t i = 0; i < size; i++)
        bytes->data[bytes->size++] = (char)(value >> (8 * i));
}

static void put_name(struct bytes *bytes, const char *name, uint32_t kind_or_rank)
{
    put(bytes, 8, strlen(name));
    while (*name)
        put(bytes, 1, (uint8_t)*name++);
    put(bytes, 4, kind_or_rank);
}

static void put_setting(struct bytes *bytes, const char *key, enum gguf_kind kind, size_t size, uint64_t value)
{
    put_name(bytes, key, kind);
    put(bytes, size, value);
}

static void put_matrix(struct bytes *bytes, const char *name, uint64_t rows, uint64_t columns, uint32_t type,
                       uint64_t offset)
{
    put_name(bytes, name, 2);
    put(bytes, 8, columns);
    put(bytes, 8, rows);
    put(bytes, 4, type);
    put(bytes, 8, offset);
}

static struct bytes begin(uint32_t version, uint64_t tensor_count, uint64_t setting_count)
{
    struct bytes bytes = {"GGUF", 4};
    put(&bytes, 4, version);
    put(&bytes, 8, tensor_count);
    put(&bytes, 8, setting_count);
    return bytes;
}

/* Zeros fill the file up. */
static struct path save(const char *name, struct bytes bytes)
{
    return scratch_file(name, bytes.data, sizeof bytes.data);
}

static double number_at(const struct checkpoint *checkpoint, const char *key)
{
    double number;
    cr_assert(checkpoint_number(checkpoint, key, &number), "%s", key);
    return number;
}

Test(gguf, numbers_of_every_width_are_read_from_a_file_without_tensors)
{
    struct bytes bytes = begin(2, 0, 7);
    put_setting(&bytes, "u8", GGUF_U8, 1, 0xfe);
    put_setting(&bytes, "i8", GGUF_I8, 1, 0xfe);
    put_setting(&bytes, "i16", GGUF_I16, 2, 0x8000);
    put_setting(&bytes, "u64", GGUF_U64, 8, UINT64_C(1) << 63);
    put_setting(&bytes, "i64", GGUF_I64, 8, UINT64_MAX);
    put_setting(&bytes, "f32", GGUF_F32, 4, 0x3fc00000);
    put_setting(&bytes, "f64", GGUF_F64, 8, UINT64_C(0xc004) << 48);
    struct checkpoint *checkpoint = opened(scratch_file("m.gguf", bytes.data, bytes.size).text);
    cr_assert(number_at(checkpoint, "u8") == 254 && number_at(checkpoint, "i8") == -2);
    cr_assert(number_at(checkpoint, "i16") == -32768);
    cr_assert(number_at(checkpoint, "u64") == 0x1p63 && number_at(checkpoint, "i64") == -1);
    cr_assert(number_at(checkpoint, "f32") == 1.5 && number_at(checkpoint, "f64") == -2.5);
    size_t count;
    cr_assert(!checkpoint_text(checkpoint, "u8") && !checkpoint_numbers(checkpoint, "u8", &count));
    cr_assert(!checkpoint_has(checkpoint, "u9") && !checkpoint_tensor(checkpoint, "t"));
    checkpoint_close(checkpoint);
}

Test(gguf, a_list_of_lists_is_passed_over)
{
    struct bytes bytes = begin(3, 0, 2);
    put_setting(&bytes, "nested", GGUF_LIST, 4, GGUF_LIST);
    put(&bytes, 8, 1);
    put(&bytes, 4, GGUF_U16);
    put(&bytes, 8, 2);
    put(&bytes, 4, 0);
    put_setting(&bytes, "after", GGUF_U8, 1, 9);
    struct checkpoint *checkpoint = opened(save("m.gguf", bytes).text);
    size_t count;
    cr_assert(checkpoint_has(checkpoint, "nested") && !checkpoint_numbers(checkpoint, "nested", &count));
    cr_assert(number_at(checkpoint, "after") == 9);
    checkpoint_close(checkpoint);
}

static struct path file_of_matrix(uint64_t rows, uint64_t columns, uint32_t type, uint64_t offset)
{
    struct bytes bytes = begin(3, 1, 0);
    put_matrix(&bytes, "t", rows, columns, type, offset);
    return save("m.gguf", bytes);
}

static void assert_type(uint32_t id, enum weight_type type, const char *name, uint64_t row_bytes)
{
    struct checkpoint *checkpoint = opened(file_of_matrix(1, 256, id, 32).text);
    const struct tensor *tensor = checkpoint_tensor(checkpoint, "t");
    cr_assert_str_eq(tensor->type_name, name);
    cr_assert(tensor->type == type && tensor->bytes == row_bytes, "%s", name);
    cr_assert(tensor->shape[0] == 1 && tensor->shape[1] == 256 && tensor->offset == 96 + 32);
    checkpoint_close(checkpoint);
}

Test(gguf, types_are_named_and_sized_whether_or_not_kernels_have_them)
{
    for (enum weight_type type = 0; type < GGUF_TYPE_COUNT; type++)
        assert_type(type_infos[type].gguf_id, type, type_infos[type].name, type_bytes(type, 256));
    assert_type(17, type_named("IQ2_XS"), "IQ2_XS", 74);
    assert_type(27, TYPE_COUNT, "I64", 2048);
    assert_type(64, TYPE_COUNT, "IQ1_XS", 0);
    assert_type(144, TYPE_COUNT, "type 144", 0);
    ASSERT_REFUSED(file_of_matrix(64, 256, 17, 0).text, "with 4096 of 4832 bytes");
}

Test(gguf, other_versions_and_byte_orders_are_refused_by_name)
{
    ASSERT_REFUSED(save("m.gguf", begin(1, 0, 0)).text, "GGUF version 1");
    ASSERT_REFUSED(save("m.gguf", begin(4, 0, 0)).text, "a newer sluice");
    ASSERT_REFUSED(save("m.gguf", begin(3 << 24, 0, 0)).text, "big-endian");
    ASSERT_REFUSED(save("m.gguf", begin(256, 0, 0)).text, "makes no sense");
}

Test(gguf, impossible_counts_shapes_and_offsets_are_damage)
{
    ASSERT_REFUSED(save("m.gguf", begin(3, UINT64_MAX / 8, 0)).text, "impossible length");
    ASSERT_REFUSED(save("m.gguf", begin(3, 0, UINT64_C(1) << 40)).text, "a header may have 256.0 MiB");
    ASSERT_REFUSED(save("m.gguf", begin(3, 0, 5)).text, "turns to zeros");
    ASSERT_REFUSED(file_of_matrix(UINT64_C(1) << 32, UINT64_C(1) << 32, 0, 0).text,
                   "impossible shape, of over 2^48 weights");
    ASSERT_REFUSED(file_of_matrix(1, 8, 0, UINT64_MAX - 31).text, "impossible place, beyond 2^48 bytes");
    ASSERT_REFUSED(file_of_matrix(1, 8, 0, 4).text, "not aligned");
    ASSERT_REFUSED(file_of_matrix(2, 16, 8, 0).text, "blocks of 32");
}

static struct path file_aligned_to(uint32_t alignment)
{
    struct bytes bytes = begin(3, 1, 1);
    put_setting(&bytes, "general.alignment", GGUF_U32, 4, alignment);
    put_matrix(&bytes, "t", 1, 8, 0, alignment);
    return save("m.gguf", bytes);
}

Test(gguf, the_alignment_is_a_multiple_of_8_or_a_power_of_two)
{
    const uint32_t offsets[][2] = {{1, 98 + 1}, {4, 100 + 4}, {24, 120 + 24}, {1024, 1024 + 1024}};
    for (size_t i = 0; i < COUNT_OF(offsets); i++) {
        struct checkpoint *checkpoint = opened(file_aligned_to(offsets[i][0]).text);
        cr_expect_eq(checkpoint_tensor(checkpoint, "t")->offset, offsets[i][1], "aligned to %u", offsets[i][0]);
        checkpoint_close(checkpoint);
    }
    ASSERT_REFUSED(file_aligned_to(0).text, "power of two");
    ASSERT_REFUSED(file_aligned_to(12).text, "multiple of 8");
}

Test(gguf, damaged_names_kinds_and_lists_are_refused_before_they_are_read)
{
    static const struct {
        uint64_t tensor_count;
        struct span entry;
        const char *verdict;
    } cases[] = {
#define ENTRY(text) {text, sizeof(text) - 1}
#define NAMED_K "\1\0\0\0\0\0\0\0k"
#define ONE_LIST "\11\0\0\0\1\0\0\0\0\0\0\0"
        {0, ENTRY("\0\0\1\0\0\0\0\0k"), "a name may have 65535 bytes"},
        {1, ENTRY("\0\0\1\0\0\0\0\0t"), "impossible length"},
        {0, ENTRY("\3\0\0\0\0\0\0\0k\0x"), "turns to zeros"},
        {1, ENTRY("\3\0\0\0\0\0\0\0t\0x"), "turns to zeros"},
        {1, ENTRY(NAMED_K "\7"), "a tensor may have 6 dimensions"},
        {0, ENTRY(NAMED_K "\15"), "k is of no known kind"},
        {0, ENTRY(NAMED_K "\11\0\0\0\15"), "k is of no known kind"},
        {0, ENTRY(NAMED_K "\11\0\0\0\0\0\0\0\1\0\100"), "k is impossibly large; a list may have 4194304 items"},
        {0, ENTRY(NAMED_K "\11\0\0\0" ONE_LIST ONE_LIST ONE_LIST ONE_LIST), "and be 4 deep"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct bytes bytes = begin(3, cases[i].tensor_count, 1 - cases[i].tensor_count);
        memcpy(bytes.data + bytes.size, cases[i].entry.bytes, cases[i].entry.size);
        ASSERT_REFUSED(save("m.gguf", bytes).text, cases[i].verdict);
    }
}

Test(gguf, of_two_settings_with_one_key_the_last_counts)
{
    struct bytes bytes = begin(3, 0, 2);
    put_setting(&bytes, "k", GGUF_U8, 1, 1);
    put_setting(&bytes, "k", GGUF_U8, 1, 2);
    struct checkpoint *checkpoint = opened(save("m.gguf", bytes).text);
    cr_assert(number_at(checkpoint, "k") == 2);
    checkpoint_close(checkpoint);
}

static struct path file_of_pair(const char *second_name, uint64_t second_offset)
{
    struct bytes bytes = begin(3, 2, 0);
    put_matrix(&bytes, "a", 2, 8, 0, 0);
    put_matrix(&bytes, second_name, 2, 8, 0, second_offset);
    return save("m.gguf", bytes);
}

Test(gguf, tensors_may_share_neither_bytes_nor_names)
{
    checkpoint_close(opened(file_of_pair("b", 64).text));
    ASSERT_REFUSED(file_of_pair("b\033[2J", 32).text, "a and b?[2J overlap");
    ASSERT_REFUSED(file_of_pair("a", 64).text, "two tensors named a");
}

static struct path save_shard(uint32_t index, uint64_t own_count, uint64_t total_count)
{
    struct bytes bytes = begin(3, own_count, 3);
    put_setting(&bytes, "split.no", GGUF_U16, 2, index);
    put_setting(&bytes, "split.count", GGUF_U16, 2, 2);
    put_setting(&bytes, "split.tensors.count", GGUF_I32, 4, total_count);
    if (own_count > 0)
        put_matrix(&bytes, "t", 1, 8, 0, 0);
    return save(index == 0 ? "m-00001-of-00002.gguf" : "m-00002-of-00002.gguf", bytes);
}

Test(gguf, the_first_shard_may_hold_no_tensors)
{
    save_shard(0, 0, 1);
    struct checkpoint *checkpoint = opened(save_shard(1, 1, 1).text);
    cr_assert(checkpoint->file_count == 2 && checkpoint_tensor(checkpoint, "t")->file == 1);
    cr_assert(number_at(checkpoint, "split.no") == 0);
    checkpoint_close(checkpoint);
}

Test(gguf, shards_that_do_not_belong_together_are_refused)
{
    save_shard(0, 0, 2);
    ASSERT_REFUSED(save_shard(1, 1, 1).text, "different uploads");
    move_file("m-00002-of-00002.gguf", "renamed.gguf");
    ASSERT_REFUSED(scratch_path("renamed.gguf").text, "is shard 2 of 2, but is not named so");
}

Test(gguf, an_adapter_is_not_taken_for_a_model)
{
    struct bytes bytes = begin(3, 0, 1);
    put_name(&bytes, "general.type", GGUF_TEXT);
    put_name(&bytes, "adapter", 0);
    ASSERT_REFUSED(save("m.gguf", bytes).text, "LoRA adapter");
}
