#include "tests/support/trial.h"

#include <criterion/criterion.h>
#include <stdarg.h>
#include <stdio.h>

#include "kernels/formulas.h"
#include "kernels/unpack.h"
#include "tests/support/scratch.h"
#include "tests/support/weights.h"

static void *resized(void *memory, size_t bytes)
{
    memory = realloc(memory, bytes + 1);
    if (!memory)
        abort();
    return memory;
}

static void upload(struct trial *trial, void *to, const void *host, size_t bytes)
{
    struct error error;
    trial->ops->upload(trial->backend, to, host, bytes);
    if (trial->ops->wait(trial->backend, &error) != OK)
        cr_assert_fail("%s", error.message);
}

void *trial_put(struct trial *trial, const void *host, size_t bytes)
{
    void *buffer = trial->ops->allocate(trial->backend, MAX(bytes, 1));
    if (!buffer || (uintptr_t)buffer % 256 != 0)
        cr_assert_fail("allocate() of %zu bytes gave %p", bytes, buffer);
    trial->buffers = resized(trial->buffers, (trial->buffer_count + 1) * sizeof *trial->buffers);
    trial->buffers[trial->buffer_count++] = buffer;
    upload(trial, buffer, host, bytes);
    return buffer;
}

void *trial_poison(struct trial *trial, size_t bytes)
{
    void *host = memset(resized(NULL, bytes), 0xff, bytes), *buffer = trial_put(trial, host, bytes);
    free(host);
    return buffer;
}

float *trial_floats(struct trial *trial, size_t count, float size)
{
    float *host = resized(NULL, count * sizeof *host);
    random_floats(trial->seed++, host, count);
    for (size_t i = 0; i < count; i++)
        host[i] *= size;
    float *buffer = trial_put(trial, host, count * sizeof *host);
    free(host);
    return buffer;
}

void trial_set(struct trial *trial, float *at, float value)
{
    upload(trial, at, &value, sizeof value);
}

static void keep(struct trial *trial, enum weight_type type, const void *from, size_t count)
{
    struct error error;
    size_t bytes = type_bytes(type, count);
    void *host = resized(NULL, bytes);
    ASSERT_OK(trial->ops->download(trial->backend, host, from, bytes, &error));
    if (trial->kept_count + count > trial->kept_capacity) {
        trial->kept_capacity = 2 * (trial->kept_count + count);
        trial->kept = resized(trial->kept, trial->kept_capacity * sizeof(float));
    }
    type_widen(type, host, count, trial->kept + trial->kept_count);
    trial->kept_count += count;
    free(host);
}

void trial_keep(struct trial *trial, const float *values, size_t count)
{
    keep(trial, TYPE_F32, values, count);
}

void trial_keep_halves(struct trial *trial, const void *halves, size_t count)
{
    keep(trial, TYPE_F16, halves, count);
}

void assert_same_floats(const float *got, const float *expected, size_t count, const char *what)
{
    for (size_t i = 0; i < count; i++)
        if (float_bits(got[i]) != float_bits(expected[i]) && !(isnan(got[i]) && isnan(expected[i])))
            cr_assert_fail("%s: value %zu of %zu is %a, not %a", what, i, count, got[i], expected[i]);
}

static struct trial played(struct backend *backend, scenario *play, const void *parameters)
{
    struct trial trial = {.backend = backend, .ops = backend->ops};
    play(&trial, parameters);
    for (size_t i = 0; i < trial.buffer_count; i++)
        backend->ops->release(backend, trial.buffers[i]);
    free(trial.buffers);
    return trial;
}

void trial_compare(struct backend *backend, scenario *play, const void *parameters, const char *format, ...)
{
    char what[512];
    int length = snprintf(what, sizeof what, "%s: ", backend->name);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what + length, sizeof what - length, format, arguments);
    va_end(arguments);

    struct error error;
    struct backend *reference;
    ASSERT_OK(cpu_backend_open("ref", 1, (struct numa_choice){0}, &reference, &error));
    struct trial expected = played(reference, play, parameters), got = played(backend, play, parameters);
    reference->ops->destroy(reference);

    size_t finite_count = 0;
    for (size_t i = 0; i < expected.kept_count; i++)
        finite_count += isfinite(expected.kept[i]) != 0;
    cr_assert(finite_count > 0, "%s: the scenario keeps nothing that could differ", what);
    cr_assert_eq(got.kept_count, expected.kept_count);
    assert_same_floats(got.kept, expected.kept, expected.kept_count, what);
    free(got.kept);
    free(expected.kept);
}
