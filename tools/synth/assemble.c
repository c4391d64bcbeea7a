#include "tools/synth/assemble.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "engine/models/names.h"
#include "engine/models/settings.h"
#include "tools/interrupt.h"

/* A declared tensor: one or more whole matrices, of which `matrix` is the first. */
struct part {
    struct rows matrix;
    enum packing packing;
};

struct layout {
    const struct assembly *assembly;
    enum format format;
    struct writer *writer;
    struct part *parts;
    size_t part_count;
    struct progress *progress;
    uint64_t done_bytes, total_bytes;
};

enum format destination_format(const struct destination *destination)
{
    const char *suffix = strrchr(destination->path, '.');
    return suffix && strcasecmp(suffix, ".gguf") == 0 ? FORMAT_GGUF : FORMAT_SAFETENSORS;
}

static bool is_stored(const struct assembly *assembly, enum role role)
{
    if (role == ROLE_OUTPUT)
        return !assembly->tied;
    if (role == ROLE_ROPE_DIVISORS)
        return assembly->shape.rope.scaling == ROPE_LLAMA3;
    return role_dimensions(&assembly->shape, role).rank > 0;
}

/* Declares the tensor that starts with this matrix, if one does. */
static void declare(struct layout *layout, enum role role, uint32_t layer, uint32_t expert)
{
    const struct assembly *assembly = layout->assembly;
    const struct tensor_name *name = role_name(assembly->family, layout->format, role, 0);
    if (!name || !is_stored(assembly, role) || name->packing == FUSED_SECOND || (expert > 0 && name->packing != ALONE))
        return;
    struct dimensions one = role_dimensions(&assembly->shape, role);
    struct dimensions whole = packed_dimensions(&assembly->shape, role, name->packing);
    enum weight_type type = assembly->type_of(assembly->context, role, layer);
    writer_tensor(layout->writer, spell_name(name, layout->format, layer, expert).text, type, whole.sizes, whole.rank);

    struct rows matrix = {role, layer, expert, type, dimensions_width(one), 0, (uint32_t)dimensions_row_count(one)};
    layout->parts[layout->part_count++] = (struct part){matrix, name->packing};
    layout->total_bytes += dimensions_row_count(whole) * type_bytes(type, matrix.width);
}

static void declare_tensors(struct layout *layout)
{
    const struct shape *shape = &layout->assembly->shape;
    for (enum role role = 0; role < FIRST_LAYER_ROLE; role++)
        declare(layout, role, 0, 0);
    for (uint32_t layer = 0; layer < shape->layer_count; layer++) {
        for (enum role role = FIRST_LAYER_ROLE; role < FIRST_EXPERT_ROLE; role++)
            declare(layout, role, layer, 0);
        for (uint32_t expert = 0; expert < shape->expert_count; expert++)
            for (enum role role = FIRST_EXPERT_ROLE; role < ROLE_COUNT; role++)
                declare(layout, role, layer, expert);
    }
}

/* As many of a tensor's rows from `row` up to `end` as lie in one matrix. */
static struct rows rows_at(const struct part *part, uint64_t row, uint64_t end)
{
    struct rows rows = part->matrix;
    uint32_t place = (uint32_t)(row / part->matrix.count);
    rows.first = (uint32_t)(row % part->matrix.count);
    rows.count = (uint32_t)MIN(part->matrix.count - rows.first, end - row);
    if (part->packing == STACKED) {
        rows.expert = place;
    } else if (part->packing == FUSED_FIRST) {
        rows.expert = place / 2;
        rows.role += place % 2;
    }
    return rows;
}

static status produce(void *context, size_t tensor, uint64_t offset, void *buffer, size_t bytes, struct error *error)
{
    struct layout *layout = context;
    const struct part *part = &layout->parts[tensor];
    uint64_t row_bytes = type_bytes(part->matrix.type, part->matrix.width), end = (offset + bytes) / row_bytes;
    for (uint64_t row = offset / row_bytes; row < end;) {
        struct rows rows = rows_at(part, row, end);
        TRY(layout->assembly->fill(layout->assembly->context, &rows, (uint8_t *)buffer + (row * row_bytes - offset),
                                   error));
        row += rows.count;
    }
    layout->done_bytes += bytes;
    if (layout->progress)
        progress_update(layout->progress, layout->done_bytes, layout->total_bytes);
    return interrupt_check(error);
}

static status write_layout(struct layout *layout, const struct destination *destination, struct error *error)
{
    const struct assembly *assembly = layout->assembly;
    settings_write(layout->writer, layout->format, assembly->family, &assembly->shape, assembly->tied);
    TRY(assembly->declare_extras(assembly->context, layout->writer, error));
    declare_tensors(layout);
    return writer_finish(layout->writer, destination->path, MAX(destination->shard_count, 1),
                         destination->sparse ? NULL : produce, layout, error);
}

status assemble(const struct assembly *assembly, const struct destination *destination, struct error *error)
{
    const struct shape *shape = &assembly->shape;
    struct objections objections = {error, "Such a model", 0};
    shape_check(shape, &objections);
    if (objections.count > 0)
        return MISUSE(error, "%s\nChoose other --experts or --layers.", error->message);

    size_t part_limit =
        (shape->layer_count + 1) * (ROLE_COUNT + (size_t)shape->expert_count * (ROLE_COUNT - FIRST_EXPERT_ROLE));
    struct layout layout = {
        .assembly = assembly, .format = destination_format(destination), .progress = destination->progress};
    layout.writer = writer_create(layout.format);
    layout.parts = calloc(part_limit, sizeof *layout.parts);
    status result = layout.writer && layout.parts ? write_layout(&layout, destination, error) : FAIL_NO_MEMORY(error);
    free(layout.parts);
    if (layout.writer)
        writer_destroy(layout.writer);
    return result;
}
