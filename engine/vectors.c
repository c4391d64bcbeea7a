#include "engine/vectors.h"

#include <math.h>
#include <stdlib.h>

#include "engine/factors.h"
#include "kernels/unpack.h"

enum { RUN_ITEMS = 4096 }; /* whole blocks of any type */

/* Some of a vector's stored items. */
struct run {
    const struct stored_matrix *vector;
    float *values; /* of the whole vector */
    size_t first, count;
};

/* Runs that are read together. */
struct batch {
    struct pager *pager;
    struct run runs[LOOSE_PAGE_COUNT];
    struct extent extents[LOOSE_PAGE_COUNT];
    uint32_t count;
};

static size_t stored_length(const struct stored_matrix *vector)
{
    return (size_t)vector->row_count * vector->width;
}

size_t vector_length(const struct stored_matrix *vector)
{
    return stored_length(vector) / (vector->conversion == EVEN_ITEMS || vector->conversion == ODD_ITEMS ? 2 : 1);
}

uint64_t vector_run_bytes(const struct stored_matrix *vector)
{
    return type_bytes(vector->type, MIN(stored_length(vector), RUN_ITEMS));
}

static void convert(const struct stored_matrix *vector, size_t index, float stored, float *values)
{
    switch ((enum conversion)vector->conversion) {
    case AS_STORED:
        values[index] = stored;
        break;
    case PLUS_ONE:
        values[index] = 1 + stored;
        break;
    case NEGATED_EXP:
        values[index] = -expf(stored);
        break;
    case OVER_ROOT_OF_WIDTH:
        values[index] = stored / sqrtf((float)vector->width);
        break;
    case TRANSPOSED:
        values[index % vector->width * vector->row_count + index / vector->width] = stored;
        break;
    case MIRRORED:
        values[index + vector->width - 1 - 2 * (index % vector->width)] = stored;
        break;
    case EVEN_ITEMS:
    case ODD_ITEMS:
        if (index % 2 == (vector->conversion == ODD_ITEMS))
            values[index / 2] = stored;
        break;
    }
}

static void take_run(void *context, uint32_t index, const void *bytes)
{
    const struct run *run = &((const struct batch *)context)->runs[index];
    float stored[RUN_ITEMS];
    type_widen(run->vector->type, bytes, run->count, stored);
    for (size_t i = 0; i < run->count; i++)
        convert(run->vector, run->first + i, stored[i], run->values);
}

static status read_batch(struct batch *batch, struct error *error)
{
    uint32_t count = batch->count;
    batch->count = 0;
    return pager_visit(batch->pager, batch->extents, count, take_run, batch, error);
}

static status add_vector(struct batch *batch, const struct weights *weights, enum role role, uint32_t layer,
                         struct error *error)
{
    const struct stored_matrix *vector = blueprint_matrix(weights->blueprint, role, layer, 0);
    for (size_t first = 0; role_infos[role].use == USE_VECTOR && first < stored_length(vector); first += RUN_ITEMS) {
        size_t count = MIN(stored_length(vector) - first, RUN_ITEMS);
        batch->runs[batch->count] = (struct run){vector, weights_host_vector(weights, role, layer), first, count};
        batch->extents[batch->count] = (struct extent){vector->offset + type_bytes(vector->type, first),
                                                       (uint32_t)type_bytes(vector->type, count), vector->file};
        if (++batch->count == LOOSE_PAGE_COUNT)
            TRY(read_batch(batch, error));
    }
    return OK;
}

static status read_all(const struct weights *weights, struct pager *pager, struct error *error)
{
    struct batch batch = {.pager = pager};
    for (enum role role = 0; role < FIRST_LAYER_ROLE; role++)
        TRY(add_vector(&batch, weights, role, 0, error));
    for (uint32_t layer = 0; layer < weights->blueprint->shape.layer_count; layer++)
        for (enum role role = FIRST_LAYER_ROLE; role < FIRST_EXPERT_ROLE; role++)
            TRY(add_vector(&batch, weights, role, layer, error));
    TRY(read_batch(&batch, error));
    return factors_read(weights->blueprint, pager, weights->host_vectors, error);
}

status vectors_load(struct weights *weights, struct pager *pager, struct backend *backend, struct error *error)
{
    size_t bytes = weights->vector_floats * sizeof(float);
    weights->vectors = backend->ops->allocate(backend, bytes);
    weights->host_vectors = backend->device_bytes ? calloc(1, bytes) : weights->vectors;
    if (!weights->vectors || !weights->host_vectors)
        return FAIL_NO_MEMORY(error);
    TRY(read_all(weights, pager, error));
    if (backend->device_bytes)
        backend->ops->upload(backend, weights->vectors, weights->host_vectors, bytes);
    return backend->ops->wait(backend, error);
}
