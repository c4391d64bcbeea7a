/* One compilation or rendering: its memory, its limits and its way out. All that the work makes lies in its pool, so a
 * failure anywhere can jump straight back to work_run(), and the parts in between read like the language's rules. */
#pragma once

#include <setjmp.h>

#include "engine/format/pool.h"
#include "io/error.h"

struct work {
    const char *name; /* these two place a message */
    uint32_t line;
    struct error *error;
    struct pool pool; /* which the owner releases */
    uint64_t step_count, taken_bytes;
    uintptr_t stack_top;
    status result;
    jmp_buf exit;
};

enum { STEP_LIMIT = 200 * 1000 * 1000, CHARACTERS_PER_STEP = 8 };

/* Leaves the work one of so many parts of its steps and its memory. */
void work_ration(struct work *work, unsigned part_count);

status work_run(struct work *work, void (*job)(void *context), void *context);

/* Ends the job with the message that `work->error` holds. */
_Noreturn void work_end(struct work *work, status result);
/* Ends it with this sentence, after the template's name and line. */
_Noreturn void work_fail(struct work *work, const char *format, ...) PRINTF_LIKE(2);

/* Uninitialized. */
void *work_take(struct work *work, size_t count, size_t item_bytes);
#define WORK_NEW(work, type, ...) ((type *)memcpy(work_take(work, 1, sizeof(type)), &(type){__VA_ARGS__}, sizeof(type)))

/* Every recursion passes through here. It costs a step. */
void work_descend(struct work *work);

/* Whatever takes time without taking memory must pay for it. */
static inline void work_spend(struct work *work, uint64_t step_count)
{
    work->step_count += step_count;
    if (work->step_count > STEP_LIMIT)
        work_fail(work, "it takes over %d million steps. Mend the template, or shorten its input.",
                  STEP_LIMIT / 1000000);
}
