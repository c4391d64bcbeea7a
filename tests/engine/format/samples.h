/* Small models for the tests of this folder. Names are relative to the test's scratch folder. */
#pragma once

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/format/writer.h"
#include "io/text_file.h"
#include "tests/support/scratch.h"

enum { SAMPLE_TENSOR_COUNT = 4 };

/* Makes the scratch folder the home, so that no test sees the models of whoever runs it. */
static inline void isolate(void)
{
    const char *variables[] = {"XDG_DATA_HOME", "XDG_CACHE_HOME",   "HF_HOME",       "HF_HUB_CACHE",
                               "LLAMA_CACHE",   "MODELSCOPE_CACHE", "OLLAMA_MODELS", "HUGGINGFACE_HUB_CACHE"};
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        unsetenv(variables[i]);
    setenv("HOME", scratch_path("%s", "").text, 1);
}

static inline uint8_t sample_byte(size_t tensor, uint64_t offset)
{
    return (uint8_t)scramble((tensor << 32) + offset);
}

static inline status sample_source(void *context, size_t tensor, uint64_t offset, void *buffer, size_t bytes,
                                   struct error *error)
{
    (void)context, (void)error;
    for (size_t i = 0; i < bytes; i++)
        ((uint8_t *)buffer)[i] = sample_byte(tensor, offset + i);
    return OK;
}

static inline struct writer *sample_writer(enum format format)
{
    struct writer *writer = writer_create(format);
    cr_assert(writer != NULL);
    writer_text(writer, "general.name", "tiny");
    writer_number(writer, "layers", SETTING_COUNT, 2);
    writer_number(writer, "rope.theta", SETTING_REAL, 0.5);
    writer_number(writer, "tied", SETTING_FLAG, 1);
    writer_texts(writer, "tokens", (struct span[]){{"a\0b", 3}, {"", 0}}, 2);
    writer_integers(writer, "kinds", (int32_t[]){-7, 3}, 2);
    writer_tensor(writer, "t0", TYPE_F16, (uint64_t[]){3, 5}, 2);
    writer_tensor(writer, "t1", format == FORMAT_GGUF ? TYPE_Q8_0 : TYPE_BF16, (uint64_t[]){1, 1, 32}, 3);
    writer_tensor(writer, "t2", TYPE_F32, (uint64_t[]){7}, 1);
    writer_tensor(writer, "t3", TYPE_F32, (uint64_t[]){2, 4}, 2);
    return writer;
}

/* GGUF if `name` says so, or else a safetensors folder. */
static inline struct path sample_model(const char *name, uint32_t shard_count)
{
    struct error error;
    struct path path = scratch_path("%s", name);
    struct writer *writer = sample_writer(strcasestr(name, ".gguf") ? FORMAT_GGUF : FORMAT_SAFETENSORS);
    ASSERT_OK(writer_finish(writer, path.text, shard_count, sample_source, NULL, &error));
    writer_destroy(writer);
    return path;
}

static inline struct path text_file(const char *name, const char *text)
{
    return scratch_file(name, text, strlen(text));
}

static inline void link_file(const char *name, const char *target)
{
    struct path path = text_file(name, "");
    cr_assert(unlink(path.text) == 0 && symlink(target, path.text) == 0);
}

static inline void delete_file(const char *name)
{
    cr_assert(unlink(scratch_path("%s", name).text) == 0, "%s", name);
}

static inline void move_file(const char *from, const char *to)
{
    cr_assert(rename(scratch_path("%s", from).text, text_file(to, "").text) == 0, "%s", from);
}

static inline size_t size_of_file(const char *name)
{
    struct stat facts;
    cr_assert(stat(scratch_path("%s", name).text, &facts) == 0, "%s", name);
    return (size_t)facts.st_size;
}

static inline void resize_file(const char *name, size_t size)
{
    cr_assert(truncate(scratch_path("%s", name).text, (off_t)size) == 0, "%s", name);
}

/* The caller frees the result. */
static inline char *contents_of(const char *path, size_t *size)
{
    struct error error;
    char *bytes;
    ASSERT_OK(file_read_all(path, GIB, &bytes, size, &error));
    return bytes;
}

static inline struct checkpoint *opened(const char *model)
{
    struct error error;
    struct checkpoint *checkpoint;
    ASSERT_OK(checkpoint_open(model, &checkpoint, &error));
    return checkpoint;
}

/* The message with which opening fails. */
static inline struct error refusal(const char *model)
{
    struct error error;
    struct checkpoint *checkpoint;
    cr_assert(checkpoint_open(model, &checkpoint, &error) != OK, "%s opened", model);
    cr_assert(checkpoint == NULL);
    return error;
}

#define ASSERT_REFUSED(model, part) ASSERT_SAYS(refusal(model).message, part)
