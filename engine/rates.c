#include "engine/rates.h"

#include "io/clock.h"

status time_products(const sluice_model *model, uint64_t bytes, uint32_t token_count, double *bytes_per_s,
                     struct error *error)
{
    static const uint8_t zeros[64 * KIB];
    const struct shape *shape = &model->blueprint.shape;
    struct stored_matrix first =
        *blueprint_matrix(&model->blueprint, shape->expert_count ? ROLE_EXPERT_UP : ROLE_UP, shape->layer_count - 1, 0);
    first.weave = UNWOVEN;
    /* All is zeros, so a weight can serve as the factor, if that does not divide. */
    first.scales.factor = 0;
    first.scales.factor_divides = false;
    const struct stored_matrix *like = &first;
    uint32_t row_count = (uint32_t)MAX(1, bytes / type_bytes(like->type, like->width));
    size_t weight_bytes = align_up(stored_bytes(like, row_count), sizeof zeros);
    size_t input_bytes = align_up(token_count * input_row_bytes(FORM_F32, like->width), sizeof zeros);

    struct backend *backend = model->backend;
    size_t output_bytes = (size_t)token_count * row_count * sizeof(float);
    uint8_t *memory = backend->ops->allocate(backend, weight_bytes + 2 * input_bytes + output_bytes);
    if (!memory)
        return FAIL_NO_MEMORY(error);
    for (size_t done = 0; done < weight_bytes + 2 * input_bytes; done += sizeof zeros)
        backend->ops->upload(backend, memory + done, zeros, sizeof zeros);
    const uint8_t *extents[] = {memory, memory + row_count * type_bytes(like->type, like->width)};
    struct product product = {
        .weights = rows_matrix(like, 0, row_count, extents, (const float *)(void *)memory),
        .input = {.row_count = token_count, .width = like->width},
        .token_count = token_count,
        .output_stride = row_count,
        .output = (float *)(void *)(memory + weight_bytes + 2 * input_bytes),
    };
    product.input.rows[type_infos[like->type].form] = memory + weight_bytes + input_bytes;
    product.input.rows[FORM_F32] = memory + weight_bytes;
    backend->ops->quantize(backend, &product.input, 1);

    status result = backend->ops->wait(backend, error);
    *bytes_per_s = 0;
    for (uint64_t first_ns = clock_ns(), round = 0; result == OK && round < 4 && seconds_since(first_ns) < 0.2;
         round++) {
        uint64_t start_ns = clock_ns();
        backend->ops->multiply(backend, &product, 1);
        result = backend->ops->wait(backend, error);
        double rate = (double)stored_bytes(like, row_count) * token_count / seconds_since(start_ns);
        *bytes_per_s = MAX(*bytes_per_s, rate);
    }
    backend->ops->release(backend, memory);
    return result;
}

double mount_rate(const struct mount *mount)
{
    double cap = mount->cap_bytes_per_s, measured = mount->profile.bytes_per_s;
    return cap > 0 && measured > 0 ? MIN(cap, measured) : MAX(cap, measured);
}

double storage_rate(const struct storage *storage)
{
    double sum = 0, bytes = 0, seconds = 0;
    for (uint32_t d = 0; d < storage->mount_count; d++) {
        if (mount_rate(&storage->mounts[d]) == 0)
            return 0;
        sum += mount_rate(&storage->mounts[d]);
    }
    if (storage->copy_count > storage->file_count)
        return sum;
    for (const struct copy *copy = storage->copies; copy < storage->copies + storage->copy_count; copy++) {
        bytes += (double)copy->file.bytes;
        seconds += (double)copy->file.bytes / mount_rate(&storage->mounts[copy->mount]);
    }
    return seconds > 0 ? bytes / seconds : 0;
}

double used_expert_bytes(const sluice_model *model)
{
    const struct shape *shape = &model->blueprint.shape;
    return (double)expert_bytes(&model->weights) * shape->top_k / MAX(shape->expert_count, 1);
}
