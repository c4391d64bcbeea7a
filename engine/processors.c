#include "engine/processors.h"

#include <stdio.h>

#include "engine/carver.h"
#include "io/units.h"

/* Of logits, that the CPU can share in. */
enum { LOGIT_ROW_LIMIT = 8 };

static void lay_out(const struct weights *weights, struct outpost_limits limits, bool is_card, struct carver *carver,
                    struct processor *outpost)
{
    const struct shape *shape = &weights->blueprint->shape;
    struct station *station = &outpost->station;
    uint64_t rows = shape->expert_count ? limits.row_count : 0, choices = rows * shape->top_k;
    uint64_t trunk_floats = MAX(2 * (uint64_t)limits.trunk_row_count * weights->longest_side,
                                (uint64_t)MIN(limits.trunk_row_count, LOGIT_ROW_LIMIT) * shape->vocabulary_size);
    outpost->limits = limits;
    outpost->output_floats = MAX(choices * shape->expert_width, trunk_floats);
    station->vectors = is_card ? carve_bytes(carver, weights->vector_floats * sizeof(float)) : weights->host_vectors;
    station->input =
        carve_either(carver, rows, shape->expert_width, limits.trunk_row_count, weights->longest_side, weights->forms);
    station->hidden = carve_input(carver, choices, shape->ffn_width, weights->forms);
    CARVE(carver, station->picks, choices);
    CARVE(carver, station->outputs, outpost->output_floats);
}

uint64_t outpost_bytes(const struct weights *weights, struct outpost_limits limits, bool is_card)
{
    struct carver counter = {0};
    lay_out(weights, limits, is_card, &counter, &(struct processor){0});
    return counter.used_bytes;
}

static status equip_card(struct processor *outpost, const struct weights *weights, uint32_t row_count,
                         struct error *error)
{
    struct backend *card = outpost->station.backend;
    struct outpost_limits limits = {.row_count = row_count};
    uint64_t bytes = outpost_bytes(weights, limits, true);
    outpost->card_memory = card->ops->allocate(card, bytes);
    if (!outpost->card_memory)
        return FAIL(error, "The %s no longer has the %s that were planned. Close what else uses it, or lower --vram.",
                    card->name, size_text(bytes).text);
    lay_out(weights, limits, true, &(struct carver){outpost->card_memory, 0}, outpost);
    card->ops->upload(card, (float *)outpost->station.vectors, weights->host_vectors,
                      weights->vector_floats * sizeof(float));
    return card->ops->wait(card, error);
}

status outposts_create(struct processors *processors, const struct weights *weights, struct outpost_limits limits,
                       struct error *error)
{
    for (unsigned p = card_processor(0); p < processors->count; p++)
        if (p != processors->home)
            TRY(equip_card(&processors->all[p], weights, limits.row_count, error));
    if (processors->home == ON_CPU)
        return OK;
    struct processor *cpu = &processors->all[ON_CPU];
    if (!pinned_take(&cpu->host_memory, first_card(processors), outpost_bytes(weights, limits, false)))
        return FAIL_NO_MEMORY(error);
    lay_out(weights, limits, false, &(struct carver){cpu->host_memory.memory, 0}, cpu);
    return OK;
}

void processors_close_cards(struct processors *processors)
{
    pinned_free(&processors->all[ON_CPU].host_memory);
    for (; processors->count > 1; processors->count--) {
        struct processor *processor = &processors->all[processors->count - 1];
        struct backend *card = processor->station.backend;
        card->ops->release(card, processor->card_memory);
        card->ops->release(card, processor->tier_memory);
        card->ops->destroy(card);
        *processor = (struct processor){0};
    }
    processors->home = ON_CPU;
}

void processors_close(struct processors *processors)
{
    processors_close_cards(processors);
    struct backend *cpu = processor_backend(processors, ON_CPU);
    if (cpu)
        cpu->ops->destroy(cpu);
    *processors = (struct processors){0};
}

struct processors_name processors_name(const struct processors *processors)
{
    struct processors_name name = {0};
    size_t length = 0;
    for (unsigned i = 0; i < processors->count && length < sizeof name.text; i++)
        length += (size_t)snprintf(name.text + length, sizeof name.text - length, "%s%s", i ? " + " : "",
                                   processor_backend(processors, (processors->home + i) % processors->count)->name);
    return name;
}
