#include <math.h>
#include <signal.h>
#include <sys/resource.h>

#include "tests/engine/format/samples.h"

static void assert_weights_match(const struct checkpoint *checkpoint, const char *name, size_t number)
{
    const struct tensor *tensor = checkpoint_tensor(checkpoint, name);
    cr_assert(tensor != NULL, "%s", name);
    size_t size, i = 0;
    char *bytes = contents_of(checkpoint->files[tensor->file].path, &size);
    while (i < tensor->bytes && (uint8_t)bytes[tensor->offset + i] == sample_byte(number, i))
        i++;
    cr_assert(i > 0 && i == tensor->bytes, "%s differs at byte %zu", name, i);
    free(bytes);
}

static void assert_is_sample(const char *model, size_t file_count)
{
    struct checkpoint *checkpoint = opened(scratch_path("%s", model).text);
    cr_assert(checkpoint->file_count == file_count && checkpoint->tensor_count == SAMPLE_TENSOR_COUNT);
    for (size_t i = 0; i < SAMPLE_TENSOR_COUNT; i++)
        assert_weights_match(checkpoint, (char[]){'t', (char)('0' + i), '\0'}, i);
    const struct tensor *first = checkpoint_tensor(checkpoint, "t0");
    cr_assert(first->type == TYPE_F16 && first->rank == 2 && first->shape[0] == 3 && first->shape[1] == 5);

    double number;
    size_t count;
    cr_assert_str_eq(checkpoint_text(checkpoint, "general.name"), "tiny");
    cr_assert(checkpoint_number(checkpoint, "layers", &number) && number == 2);
    cr_assert(checkpoint_number(checkpoint, "rope.theta", &number) && number == 0.5);
    cr_assert(checkpoint_number(checkpoint, "tied", &number) && number == 1);
    const struct span *tokens = checkpoint_texts(checkpoint, "tokens", &count);
    cr_assert(count == 2 && tokens[0].size == 3 && memcmp(tokens[0].bytes, "a\0b", 3) == 0 && tokens[1].size == 0);
    const double *kinds = checkpoint_numbers(checkpoint, "kinds", &count);
    cr_assert(count == 2 && kinds[0] == -7 && kinds[1] == 3);
    checkpoint_close(checkpoint);
}

Test(writer, models_read_back_whole_or_in_shards)
{
    sample_model("one.gguf", 1);
    sample_model("set.gguf", 4);
    sample_model("one", 1);
    sample_model("set", 3);
    assert_is_sample("one.gguf", 1);
    assert_is_sample("set-00003-of-00004.gguf", 4);
    assert_is_sample("one/model.safetensors", 1);
    assert_is_sample("set/model.safetensors.index.json", 3);
}

static struct error finish(struct writer *writer, const char *name, uint32_t shard_count, tensor_source *source,
                           status expected)
{
    struct error error = {""};
    status result = writer_finish(writer, scratch_path("%s", name).text, shard_count, source, NULL, &error);
    cr_assert(result == expected, "%s: %s", name, error.message);
    writer_destroy(writer);
    return error;
}

Test(writer, declared_alignment_holds_in_every_shard)
{
    struct writer *writer = sample_writer(FORMAT_GGUF);
    writer_number(writer, "general.alignment", SETTING_COUNT, 4096);
    finish(writer, "m.gguf", 2, sample_source, OK);
    assert_is_sample("m-00001-of-00002.gguf", 2);
    cr_assert(size_of_file("m-00002-of-00002.gguf") % 4096 == 0);
}

static status whole_rows(void *context, size_t tensor, uint64_t offset, void *buffer, size_t bytes, struct error *error)
{
    cr_assert(offset % 4004 == 0 && bytes % 4004 == 0);
    return sample_source(context, tensor, offset, buffer, bytes, error);
}

Test(writer, a_large_tensor_is_asked_for_in_whole_rows)
{
    struct writer *writer = writer_create(FORMAT_GGUF);
    writer_tensor(writer, "large", TYPE_F32, (uint64_t[]){17000, 1001}, 2);
    finish(writer, "m.gguf", 1, whole_rows, OK);
    struct checkpoint *checkpoint = opened(scratch_path("m.gguf").text);
    assert_weights_match(checkpoint, "large", 0);
    checkpoint_close(checkpoint);
}

Test(writer, config_is_nested_with_the_shortest_reals)
{
    struct writer *writer = writer_create(FORMAT_SAFETENSORS);
    writer_number(writer, "rope.theta", SETTING_REAL, 1);
    writer_number(writer, "epsilon", SETTING_REAL, 1e-5F);
    writer_number(writer, "rope.third", SETTING_REAL, 1.0 / 3);
    writer_number(writer, "rope.theta", SETTING_REAL, 10000);
    writer_file(writer, "notes.txt", "notes", 5);
    finish(writer, "m", 1, NULL, OK);
    size_t size;
    char *text = contents_of(scratch_path("m/config.json").text, &size);
    cr_assert_str_eq(text, "{\n  \"rope\": {\n    \"theta\": 10000.0,\n    \"third\": 0.3333333333333333\n  },\n"
                           "  \"epsilon\": 1e-5\n}\n");
    free(text);
    cr_assert(size_of_file("m/notes.txt") == 5);
}

static struct writer *writer_of_rows(uint64_t row_count)
{
    struct writer *writer = writer_create(FORMAT_GGUF);
    writer_tensor(writer, "large", TYPE_F32, (uint64_t[]){row_count, MIB / 4}, 2);
    return writer;
}

Test(writer, without_a_source_the_file_is_sparse_and_opens)
{
    finish(writer_of_rows(8192), "m.gguf", 1, NULL, OK);
    struct stat facts;
    cr_assert(stat(scratch_path("m.gguf").text, &facts) == 0);
    cr_assert((uint64_t)facts.st_size > 8 * GIB && (uint64_t)facts.st_blocks * 512 < MIB);
    checkpoint_close(opened(scratch_path("m.gguf").text));
}

Test(writer, a_model_larger_than_the_drive_is_refused_at_once)
{
    ASSERT_SAYS(finish(writer_of_rows(GIB), "new/m.gguf", 1, sample_source, FAILED).message, "takes 1.0 PiB");
    cr_assert(access(scratch_path("new").text, F_OK) != 0);
}

Test(writer, nothing_is_overwritten)
{
    text_file("m/config.json", "mine");
    ASSERT_SAYS(finish(sample_writer(FORMAT_SAFETENSORS), "m", 2, sample_source, FAILED).message, "already exists");
    cr_assert(size_of_file("m/config.json") == 4);
    delete_file("m/config.json");
    cr_assert(rmdir(scratch_path("m").text) == 0);
}

static status cancel_last(void *context, size_t tensor, uint64_t offset, void *buffer, size_t bytes,
                          struct error *error)
{
    return tensor == SAMPLE_TENSOR_COUNT - 1 ? CANCELLED : sample_source(context, tensor, offset, buffer, bytes, error);
}

Test(writer, cancelling_leaves_nothing_behind)
{
    finish(sample_writer(FORMAT_SAFETENSORS), "new/m", 3, cancel_last, CANCELLED);
    cr_assert(access(scratch_path("new").text, F_OK) != 0);
}

Test(writer, a_failed_write_is_named_and_leaves_nothing_behind)
{
    struct rlimit limit;
    cr_assert(signal(SIGXFSZ, SIG_IGN) != SIG_ERR && getrlimit(RLIMIT_FSIZE, &limit) == 0);
    limit.rlim_cur = MIB;
    cr_assert(setrlimit(RLIMIT_FSIZE, &limit) == 0);
    ASSERT_SAYS(finish(writer_of_rows(2), "new/m.gguf", 1, sample_source, FAILED).message, "File too large");
    cr_assert(access(scratch_path("new").text, F_OK) != 0);
}

static void assert_tensor_refused(enum format format, const char *name, enum weight_type type, uint64_t weight_count,
                                  const char *reason)
{
    struct writer *writer = sample_writer(format);
    writer_tensor(writer, name, type, &weight_count, 1);
    ASSERT_SAYS(finish(writer, "m", 1, NULL, MISUSED).message, reason);
}

Test(writer, impossible_declarations_are_refused)
{
    assert_tensor_refused(FORMAT_GGUF, "t1", TYPE_F32, 1, "two tensors");
    assert_tensor_refused(FORMAT_GGUF, "odd", TYPE_Q8_0, 33, "whole blocks");
    assert_tensor_refused(FORMAT_SAFETENSORS, "packed", TYPE_Q8_0, 32, "quantized");
    ASSERT_SAYS(finish(sample_writer(FORMAT_GGUF), "m", 5, NULL, MISUSED).message, "1 to 4");

    struct writer *writer = sample_writer(FORMAT_SAFETENSORS);
    writer_number(writer, "layers.first", SETTING_COUNT, 1);
    ASSERT_SAYS(finish(writer, "m", 1, NULL, MISUSED).message, "clashes");
    writer = sample_writer(FORMAT_GGUF);
    writer_number(writer, "scale", SETTING_REAL, NAN);
    ASSERT_SAYS(finish(writer, "m", 1, NULL, MISUSED).message, "not finite");
}
