#include "engine/text/jinja/work.h"

#include <stdarg.h>
#include <stdio.h>

#include "io/plain_locale.h"

enum { MEMORY_LIMIT_MIB = 512, STACK_LIMIT_BYTES = 320 * KIB };

void work_ration(struct work *work, unsigned part_count)
{
    work->step_count = STEP_LIMIT - STEP_LIMIT / part_count;
    work->taken_bytes = MEMORY_LIMIT_MIB * MIB - MEMORY_LIMIT_MIB * MIB / part_count;
}

status work_run(struct work *work, void (*job)(void *context), void *context)
{
    work->stack_top = (uintptr_t)__builtin_frame_address(0);
    locale_t theirs = uselocale(plain_locale());
    if (setjmp(work->exit) == 0)
        job(context);
    uselocale(theirs);
    return work->result;
}

void work_end(struct work *work, status result)
{
    work->result = result;
    longjmp(work->exit, 1);
}

void work_fail(struct work *work, const char *format, ...)
{
    char cause[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    work_end(work, FAIL(work->error, "%s, line %u: %s", work->name, work->line, cause));
}

void *work_take(struct work *work, size_t count, size_t item_bytes)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, item_bytes, &bytes) || bytes > MEMORY_LIMIT_MIB * MIB - work->taken_bytes)
        work_fail(work, "it needs over %d MiB of memory. Mend the template, or shorten its input.", MEMORY_LIMIT_MIB);
    work->taken_bytes += bytes;
    void *memory = pool_take(&work->pool, bytes);
    if (!memory)
        work_end(work, FAIL_NO_MEMORY(work->error));
    return memory;
}

void work_descend(struct work *work)
{
    work_spend(work, 1);
    if (work->stack_top - (uintptr_t)__builtin_frame_address(0) > STACK_LIMIT_BYTES)
        work_fail(work, "it nests too deeply. Mend the template, or flatten its input.");
}
