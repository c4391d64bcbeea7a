#include "engine/models/flaws.h"

#include <inttypes.h>

#include "engine/models/colibri.h"

static const char *const flaw_texts[FLAW_COUNT] = {
    [MISSING] = "missing",
    [MISSHAPEN] = "not of the shape that the settings give",
    [UNDECLARED] = "quantized in a way that the settings do not declare",
    [FOREIGN] = "in a form of colibri's that sluice does not run",
    [ILL_SCALED] = "not of the type and shape that such scales have",
    [ILL_FITTING] = "of a size that sluice cannot take in that type",
    [NOT_MULTIPLIED] = "quantized, where sluice needs floats",
    [NOT_WHOLE] = "not I32 or I64, as a table of experts must be",
    [TURNED] = "transposed, as in copies of gpt-oss that were widened from MXFP4",
    [UNCLAIMED] = "of no known use, and skipping weights would give wrong text",
};

static uint64_t kind_of(const char *name)
{
    uint64_t hash = 0;
    for (; *name; name++)
        hash = *name >= '0' && *name <= '9' ? hash : scramble(hash + (uint8_t)*name);
    return hash;
}

struct error *blame(struct flaws *flaws, enum flaw flaw, const char *name)
{
    struct offenders *offenders = &flaws->offenders[flaw];
    if (flaws->muted)
        return NULL;
    offenders->count++;
    uint64_t kind = kind_of(name);
    for (size_t k = 0; k < offenders->kind_count; k++)
        if (offenders->kinds[k] == kind)
            return NULL;
    if (offenders->kind_count == KIND_LIMIT)
        return NULL;
    offenders->kinds[offenders->kind_count++] = kind;
    error_append(&offenders->examples, "%s%.200s", offenders->kind_count > 1 ? ", " : "", name);
    return &offenders->examples;
}

static void append_sizes(struct error *text, const char *before, const uint64_t *sizes, uint32_t rank)
{
    error_append(text, "%s[", before);
    for (uint32_t i = 0; i < rank; i++)
        error_append(text, "%s%" PRIu64, i ? ", " : "", sizes[i]);
    error_append(text, "]");
}

void blame_shape(struct flaws *flaws, enum flaw flaw, const struct tensor *tensor, struct dimensions wanted)
{
    struct error *text = blame(flaws, flaw, tensor->name);
    if (text) {
        append_sizes(text, " is ", tensor->shape, tensor->rank);
        append_sizes(text, " instead of ", wanted.sizes, wanted.rank);
    }
}

void blame_type(struct flaws *flaws, enum flaw flaw, const struct tensor *tensor)
{
    struct error *text = blame(flaws, flaw, tensor->name);
    if (text)
        error_append(text, " is %.40s", tensor->type_name);
}

void flaws_report(const struct flaws *flaws, struct objections *objections)
{
    for (enum flaw flaw = 0; flaw < FLAW_COUNT; flaw++) {
        const struct offenders *offenders = &flaws->offenders[flaw];
        if (offenders->count == 0)
            continue;
        OBJECT(objections, "%zu %s %s: %s", offenders->count, offenders->count == 1 ? "tensor is" : "tensors are",
               flaw_texts[flaw], offenders->examples.message);
        if (offenders->count > offenders->kind_count)
            error_append(objections->error, " and %zu %s", offenders->count - offenders->kind_count,
                         offenders->kind_count == KIND_LIMIT ? "others" : "more with other numbers in their names");
        error_append(objections->error, flaw == FOREIGN ? ". " COLIBRI_CURE : ".");
    }
}
