#include "tools/synth/assemble.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "engine/format/paths.h"
#include "engine/format/pool.h"
#include "engine/models/claims.h"
#include "engine/models/colibri.h"
#include "engine/models/mtp.h"
#include "engine/models/settings.h"
#include "io/little_endian.h"
#include "tools/interrupt.h"

/* A declared tensor: one or more whole matrices, of which `matrix` is the first. */
struct part {
    struct rows matrix;
    const struct tensor_name *name;
    enum packing packing;
    uint64_t row_bytes;
    const struct assembly *assembly;
};

struct layout {
    const struct assembly *assembly; /* the model's, or its head's while that is declared */
    struct naming naming;
    struct writer *writer;
    struct part *parts;
    size_t part_count;
    struct quantized_types types;
    enum container container;
    struct span *plain_modules; /* whose matrices are not quantized */
    size_t plain_count;
    struct pool names;
    struct progress *progress;
    uint64_t done_bytes, total_bytes;
};

enum format destination_format(const struct destination *destination)
{
    const char *suffix = strrchr(destination->path, '.');
    return suffix && strcasecmp(suffix, ".gguf") == 0 ? FORMAT_GGUF : FORMAT_SAFETENSORS;
}

static bool is_stored(const struct shape *shape, enum role role, uint32_t layer)
{
    if (role == ROLE_ROPE_DIVISORS)
        return shape->rope.scaling == ROPE_LLAMA3 || shape->rope.moving_share < 1;
    return role_dimensions(shape, role, layer).rank > 0;
}

static void add_part(struct layout *layout, struct part part, struct dimensions whole)
{
    layout->parts[layout->part_count++] = part;
    layout->total_bytes += dimensions_row_count(whole) * part.row_bytes;
}

/* `part` and `whole` come in as those of the weights. */
static void declare_component(struct layout *layout, const char *name, struct part part, struct dimensions whole,
                              enum component component)
{
    struct rows *matrix = &part.matrix;
    struct quantized_style style = quantized_style(layout->types, matrix->type);
    struct component_spelling spelling = style.components[component];
    if (!spelling.suffix)
        return;
    uint64_t *rows = &whole.sizes[whole.rank - 2], *columns = rows + 1;
    matrix->component = component;
    matrix->scale_type = style.scale_type;
    if (component == COMPONENT_CODES) {
        *columns = part.row_bytes / spelling.item_bytes;
    } else if (component == COMPONENT_SCALES) {
        matrix->count = (uint32_t)divide_up(matrix->count, 1u << style.row_shift);
        *rows = divide_up(*rows, 1u << style.row_shift);
        *columns = matrix->width = (uint32_t)divide_up(*columns, 1u << style.column_shift);
    } else if (component == COMPONENT_SHAPE) {
        whole = (struct dimensions){1, {whole.rank}};
    } else {
        matrix->count = matrix->width = 1;
        whole = part.packing == ALONE ? (struct dimensions){1, {1}} : (struct dimensions){2, {whole.sizes[0], 1}};
        part.packing = part.packing == ALONE ? ALONE : STACKED;
    }
    part.row_bytes = (uint64_t)dimensions_width(whole) * spelling.item_bytes;
    add_part(layout, part, whole);
    if (layout->container == CONTAINER_GPT_OSS && component == COMPONENT_CODES) {
        *columns /= type_infos[matrix->type].block_bytes;
        whole.sizes[whole.rank++] = type_infos[matrix->type].block_bytes;
    }
    writer_part(layout->writer, suffixed(name, spelling.suffix).text, spelling.dtype, whole.sizes, whole.rank);
}

static status note_plain_module(struct layout *layout, const char *name, struct error *error)
{
    size_t size = strlen(name) - (has_suffix(name, ".weight") ? strlen(".weight") : 0);
    const char *copy = pool_copy(&layout->names, name, size);
    if (!copy)
        return FAIL_NO_MEMORY(error);
    layout->plain_modules[layout->plain_count++] = (struct span){copy, size};
    return OK;
}

/* Inkling's original is published in BF16 alone. Other forms have transformers' names. */
static const struct tensor_name *written_name(const struct layout *layout, enum role role, uint32_t layer)
{
    const struct tensor_name *name = usual_name(&layout->naming, role, layer_is_local(&layout->assembly->shape, layer));
    for (size_t i = 1;
         name && layout->container != CONTAINER_PLAIN && has_prefix(name->patterns[FORMAT_SAFETENSORS], "model.llm.");
         i++)
        name = role_name(&layout->naming, role, i);
    return name;
}

/* Which tensors a walk through a layer declares. */
enum { WALK_SCALES = 1, WALK_WEIGHTS = 2, WALK_ALL = WALK_SCALES | WALK_WEIGHTS };

/* Declares the tensors that start with this matrix, if any do. */
static status declare(struct layout *layout, unsigned walk, enum role role, uint32_t layer, uint32_t expert,
                      struct error *error)
{
    const struct assembly *assembly = layout->assembly;
    const struct tensor_name *name = written_name(layout, role, layer);
    if (role == ROLE_OUTPUT && assembly->tied)
        return note_plain_module(layout, "lm_head", error);
    if (!name || !is_stored(&assembly->shape, role, layer) || name_is_second(name) ||
        (expert > 0 && name_is_stacked(name)))
        return OK;
    struct dimensions whole = named_dimensions(&assembly->shape, name, layer);
    enum weight_type type = assembly->type_of(assembly->context, role, layer);
    if (!(walk & WALK_WEIGHTS) && !type_has_scales_apart(type))
        return OK;
    struct spelled_name spelled = spell_name(&layout->naming, name, layer, expert);
    uint32_t row_count = (uint32_t)dimensions_row_count(role_dimensions(&assembly->shape, role, layer));
    struct rows matrix = {
        role, layer, expert, type, dimensions_width(whole), .count = row_count, .conversion = name->conversion};
    struct part part = {matrix, name, name->packing, type_bytes(type, matrix.width), assembly};
    if (role_infos[role].use == USE_TABLE) {
        bool is_wide = layout->naming.format == FORMAT_SAFETENSORS;
        part.matrix.width <<= is_wide;
        part.row_bytes = part.matrix.width * sizeof(uint32_t);
        writer_part(layout->writer, spelled.text, is_wide ? "I64" : "I32", whole.sizes, whole.rank);
        add_part(layout, part, whole);
        return OK;
    }
    if (type_has_scales_apart(type)) {
        for (enum component component = 0; component < COMPONENT_COUNT; component++)
            if (walk & (component == COMPONENT_SCALES ? WALK_SCALES : WALK_WEIGHTS))
                declare_component(layout, spelled.text, part, whole, component);
        return OK;
    }
    writer_tensor(layout->writer, spelled.text, type, whole.sizes, whole.rank);
    add_part(layout, part, whole);
    return role_is_multiplied(role) ? note_plain_module(layout, spelled.text, error) : OK;
}

static bool lies_apart(const struct layout *layout, enum role role)
{
    return layout->container == CONTAINER_COLIBRI && role_is_of_indexer(role);
}

static status declare_layer(struct layout *layout, unsigned walk, uint32_t layer, struct error *error)
{
    for (enum role role = FIRST_LAYER_ROLE; role < FIRST_EXPERT_ROLE; role++)
        if (!lies_apart(layout, role))
            TRY(declare(layout, walk, role, layer, 0, error));
    for (uint32_t expert = 0; expert < layout->assembly->shape.expert_count; expert++)
        for (enum role role = FIRST_EXPERT_ROLE; role < ROLE_COUNT; role++)
            TRY(declare(layout, walk, role, layer, expert, error));
    return OK;
}

static status declare_layers(struct layout *layout, uint32_t layer_count, struct error *error)
{
    /* Their files are sorted by dtype, so that scales cost reads of their own. */
    bool parts_scales = layout->container == CONTAINER_COLIBRI || layout->container == CONTAINER_DEEPSEEK4;
    for (uint32_t layer = 0; layer < layer_count; layer++) {
        if (parts_scales)
            TRY(declare_layer(layout, WALK_SCALES, layer, error));
        TRY(declare_layer(layout, parts_scales ? WALK_WEIGHTS : WALK_ALL, layer, error));
    }
    return OK;
}

static bool is_named_alike(const struct naming *one, const struct naming *other, enum role role)
{
    const struct tensor_name *name = role_name(one, role, 0), *other_name = role_name(other, role, 0);
    return name && other_name &&
           strcmp(spell_name(one, name, 0, 0).text, spell_name(other, other_name, 0, 0).text) == 0;
}

static status declare_mtp(struct layout *layout, struct error *error)
{
    const struct assembly *model = layout->assembly;
    const struct naming naming = layout->naming;
    if (!mtp_naming_for_writing(&layout->naming, &model->shape))
        return MISUSE(error, "sluice knows no MTP head of %s. Leave out --mtp.", model->family->name);
    layout->assembly = model->mtp;
    for (enum role role = 0; role < FIRST_LAYER_ROLE; role++)
        if (model->is_mtp_alone || !is_named_alike(&layout->naming, &naming, role))
            TRY(declare(layout, WALK_ALL, role, 0, 0, error));
    TRY(declare_layers(layout, 1, error));
    layout->assembly = model;
    layout->naming = naming;
    return OK;
}

static status declare_tensors(struct layout *layout, struct error *error)
{
    bool is_whole = !layout->assembly->is_mtp_alone;
    uint32_t layer_count = is_whole ? layout->assembly->shape.layer_count : 0;
    for (enum role role = 0; role < FIRST_LAYER_ROLE; role++)
        if (is_whole || role == ROLE_EMBEDDING || role == ROLE_OUTPUT_NORM || role == ROLE_OUTPUT)
            TRY(declare(layout, WALK_ALL, role, 0, 0, error));
    TRY(declare_layers(layout, layer_count, error));
    if (layout->assembly->mtp)
        TRY(declare_mtp(layout, error));
    if (layout->container != CONTAINER_COLIBRI)
        return OK;
    const struct colibri_habits *habits = colibri_habits(layout->assembly->family);
    writer_as_colibri(layout->writer, habits ? habits->first_number : 0);
    for (uint32_t layer = 0; layer < layer_count; layer++)
        for (enum role role = FIRST_LAYER_ROLE; role < FIRST_EXPERT_ROLE; role++)
            if (lies_apart(layout, role))
                TRY(declare(layout, WALK_ALL, role, layer, 0, error));
    return OK;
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
    } else if (part->packing == WOVEN_FIRST) {
        rows.expert = place / 2;
        rows.role += row % 2;
        rows.first = (uint32_t)(row / 2 % part->matrix.count);
        rows.count = 1;
    }
    return rows;
}

static void fill_shape(const struct shape *shape, const struct part *part, uint8_t *bytes)
{
    struct dimensions whole = named_dimensions(shape, part->name, part->matrix.layer);
    for (uint32_t i = 0; i < whole.rank; i++)
        little_store(bytes + i * sizeof(uint64_t), sizeof(uint64_t), whole.sizes[i]);
}

static status produce(void *context, size_t tensor, uint64_t offset, void *buffer, size_t bytes, struct error *error)
{
    struct layout *layout = context;
    const struct part *part = &layout->parts[tensor];
    uint64_t row_bytes = part->row_bytes, end = (offset + bytes) / row_bytes;
    for (uint64_t row = offset / row_bytes; row < end;) {
        struct rows rows = rows_at(part, row, end);
        uint8_t *place = (uint8_t *)buffer + (row * row_bytes - offset);
        if (rows.component == COMPONENT_SHAPE)
            fill_shape(&part->assembly->shape, part, place);
        else
            TRY(part->assembly->fill(part->assembly->context, &rows, place, error));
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
    settings_write(layout->writer, &layout->naming, &assembly->shape, assembly->tied);
    TRY(assembly->declare_extras(assembly->context, layout->writer, error));
    uint32_t last = assembly->shape.layer_count - 1;
    bool is_joined = role_dimensions(&assembly->shape, ROLE_DELTA_INPUTS, 0).rank > 0;
    layout->types.trunk = assembly->type_of(assembly->context, is_joined ? ROLE_DELTA_INPUTS : ROLE_QUERY, 0);
    layout->types.experts =
        assembly->type_of(assembly->context, assembly->shape.expert_count ? ROLE_EXPERT_UP : ROLE_UP, last);
    layout->types.family = assembly->family;
    layout->container = container_for(layout->types);
    TRY(declare_tensors(layout, error));
    quantized_declare(layout->writer, &layout->naming, layout->types, layout->plain_modules, layout->plain_count);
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

    size_t matrix_limit =
        (shape->layer_count + 2) * (ROLE_COUNT + (size_t)shape->expert_count * (ROLE_COUNT - FIRST_EXPERT_ROLE));
    struct layout layout = {
        .assembly = assembly,
        .naming = naming_for_writing(assembly->family, destination_format(destination), assembly->wrapped),
        .progress = destination->progress};
    layout.writer = writer_create(layout.naming.format);
    layout.parts = calloc(matrix_limit * COMPONENT_COUNT, sizeof *layout.parts);
    layout.plain_modules = calloc(matrix_limit, sizeof *layout.plain_modules);
    status result = layout.writer && layout.parts && layout.plain_modules ? write_layout(&layout, destination, error)
                                                                          : FAIL_NO_MEMORY(error);
    free(layout.parts);
    free(layout.plain_modules);
    pool_release(&layout.names);
    if (layout.writer)
        writer_destroy(layout.writer);
    return result;
}
