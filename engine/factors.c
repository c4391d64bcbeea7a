#include "engine/factors.h"

#include <stdlib.h>
#include <string.h>

struct reading {
    const struct stored_factor *factors;
    uint32_t *order; /* their numbers, by place */
    float *values;
    struct extent runs[LOOSE_PAGE_COUNT];
    uint32_t bounds[LOOSE_PAGE_COUNT + 1]; /* of each run, in `order` */
};

static int by_place(const void *left, const void *right, void *context)
{
    const struct stored_factor *factors = ((const struct reading *)context)->factors;
    const struct stored_factor *a = &factors[*(const uint32_t *)left], *b = &factors[*(const uint32_t *)right];
    if (a->file != b->file)
        return a->file < b->file ? -1 : 1;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static void pick_out(void *context, uint32_t run, const void *bytes)
{
    const struct reading *reading = context;
    for (uint32_t i = reading->bounds[run]; i < reading->bounds[run + 1]; i++) {
        uint32_t number = reading->order[i];
        uint64_t inset = reading->factors[number].offset - reading->runs[run].offset;
        memcpy(&reading->values[number], (const uint8_t *)bytes + inset, sizeof(float));
    }
}

/* Takes as many from `*next` on as one read can fetch. */
static struct extent take_run(const struct reading *reading, uint32_t *next, uint32_t count)
{
    const struct stored_factor *first = &reading->factors[reading->order[*next]];
    struct extent run = {first->offset, 0, first->file};
    for (; *next < count; ++*next) {
        const struct stored_factor *factor = &reading->factors[reading->order[*next]];
        uint64_t bytes = factor->offset + sizeof(float) - run.offset;
        if (factor->file != run.file || bytes > FACTOR_RUN_BYTES)
            break;
        run.bytes = (uint32_t)bytes;
    }
    return run;
}

status factors_read(const struct blueprint *blueprint, struct pager *pager, float *values, struct error *error)
{
    uint32_t count = blueprint->factor_count;
    struct reading reading = {.factors = blueprint->factors, .order = calloc((size_t)count + 1, sizeof(uint32_t))};
    if (!reading.order)
        return FAIL_NO_MEMORY(error);
    reading.values = values;
    for (uint32_t i = 0; i < count; i++)
        reading.order[i] = i;
    qsort_r(reading.order, count, sizeof *reading.order, by_place, &reading);

    status result = OK;
    for (uint32_t next = 0; next < count && result == OK;) {
        uint32_t run_count = 0;
        for (reading.bounds[0] = next; next < count && run_count < LOOSE_PAGE_COUNT; reading.bounds[++run_count] = next)
            reading.runs[run_count] = take_run(&reading, &next, count);
        result = pager_visit(pager, reading.runs, run_count, pick_out, &reading, error);
    }
    free(reading.order);
    return result;
}
