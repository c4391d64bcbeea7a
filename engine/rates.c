#include "engine/rates.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/clock.h"

#define FETCHED_BYTES (128 * MIB) /* more than most processors' caches hold */
#define SENT_BYTES (8 * MIB)

enum { BATCH_TOKENS = 32, ROUND_COUNT = 4 };

status time_products_like(struct stored_matrix first, struct backend *backend, uint64_t bytes, uint32_t token_count,
                          double *bytes_per_s, struct error *error)
{
    static const uint8_t zeros[64 * KIB];
    first.weave = UNWOVEN;
    /* All is zeros, so a weight can serve as the factor, if that does not divide. */
    first.scales.factor = 0;
    first.scales.factor_divides = false;
    const struct stored_matrix *like = &first;
    uint32_t row_count = (uint32_t)MAX(1, bytes / type_bytes(like->type, like->width));
    size_t weight_bytes = align_up(stored_bytes(like, row_count), sizeof zeros);
    size_t input_bytes = align_up(token_count * input_row_bytes(FORM_F32, like->width), sizeof zeros);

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
    for (uint64_t first_ns = clock_ns(), round = 0;
         result == OK && round < ROUND_COUNT && seconds_since(first_ns) < 0.2; round++) {
        uint64_t start_ns = clock_ns();
        backend->ops->multiply(backend, &product, 1);
        result = backend->ops->wait(backend, error);
        double rate = (double)stored_bytes(like, row_count) * token_count / seconds_since(start_ns);
        *bytes_per_s = MAX(*bytes_per_s, rate);
    }
    backend->ops->release(backend, memory);
    return result;
}

status time_products(const sluice_model *model, struct backend *backend, uint64_t bytes, uint32_t token_count,
                     double *bytes_per_s, struct error *error)
{
    const struct shape *shape = &model->blueprint.shape;
    const struct stored_matrix *up =
        blueprint_matrix(&model->blueprint, shape->expert_count ? ROLE_EXPERT_UP : ROLE_UP, shape->layer_count - 1, 0);
    return time_products_like(*up, backend, bytes, token_count, bytes_per_s, error);
}

static status time_processor(const sluice_model *model, struct backend *backend, uint64_t room_bytes,
                             struct processor_speed *speed, struct error *error)
{
    uint64_t bytes = MIN(FETCHED_BYTES, room_bytes);
    double one_bytes_per_s, many_bytes_per_s;
    TRY(time_products(model, backend, bytes, 1, &one_bytes_per_s, error));
    TRY(time_products(model, backend, bytes / 8, BATCH_TOKENS, &many_bytes_per_s, error));
    *speed = (struct processor_speed){1 / one_bytes_per_s, 1 / many_bytes_per_s};
    return OK;
}

static status time_copies(struct backend *card, uint8_t *memory, uint8_t *host, size_t bytes, size_t row_bytes,
                          struct split_rates *rates, struct error *error)
{
    rates->bus_s = rates->handover_s = INFINITY;
    for (int round = 0; round < ROUND_COUNT; round++) {
        bool is_reached;
        uint64_t start_ns = clock_ns();
        card->ops->send(card, memory, host, bytes);
        card->ops->mark(card);
        TRY(card->ops->reach_mark(card, true, &is_reached, error));
        rates->bus_s = fmin(rates->bus_s, seconds_since(start_ns) / (double)bytes);

        start_ns = clock_ns();
        card->ops->upload(card, memory, host, row_bytes);
        TRY(card->ops->download(card, host + row_bytes, memory, row_bytes, error));
        rates->handover_s = fmin(rates->handover_s, seconds_since(start_ns));
    }
    rates->carry_s = rates->bus_s * (double)row_bytes;
    return OK;
}

status time_card(const sluice_model *model, struct backend *card, uint64_t ram_bytes, uint64_t vram_bytes,
                 struct split_rates *rates, struct error *error)
{
    TRY(time_processor(model, processor_backend(&model->processors, ON_CPU), ram_bytes, &rates->cpu, error));
    TRY(time_processor(model, card, vram_bytes, &rates->card, error));

    size_t row_bytes = model->blueprint.shape.width * sizeof(float);
    size_t bytes = MAX(MIN(SENT_BYTES, MIN(ram_bytes, vram_bytes)), 2 * row_bytes);
    struct pinned host;
    uint8_t *memory = card->ops->allocate(card, bytes);
    status result = pinned_take(&host, card, bytes) && memory
                        ? time_copies(card, memory, memset(host.memory, 0, bytes), bytes, row_bytes, rates, error)
                        : FAIL_NO_MEMORY(error);
    pinned_free(&host);
    card->ops->release(card, memory);
    return result;
}

status time_mount(const struct storage *storage, uint32_t drive, uint64_t memory_bytes, double seconds,
                  struct drive_rate *rate, struct error *error)
{
    struct weight_file *files = calloc(storage->copy_count, sizeof *files);
    if (!files)
        return FAIL_NO_MEMORY(error);
    size_t file_count = 0;
    for (uint32_t c = 0; c < storage->copy_count; c++)
        if (storage->copies[c].mount == drive)
            files[file_count++] = storage->copies[c].file;
    status result =
        drive_best_rate(storage->mounts[drive].drive, files, file_count, memory_bytes, seconds, rate, error);
    free(files);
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

double used_expert_bytes(const struct weights *weights)
{
    const struct shape *shape = &weights->blueprint->shape;
    return (double)expert_bytes(weights) * shape->top_k / MAX(shape->expert_count, 1);
}
