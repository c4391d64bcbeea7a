/* Decides where a model computes: which cards it uses, and whether the first takes the trunk or only experts. */
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "engine/rates.h"
#include "io/host.h"
#include "io/log.h"
#include "io/units.h"

struct card_list {
    unsigned numbers[CARD_LIMIT], count;
    bool is_automatic;
};

/* What has room with --spec off has it with auto too. */
static bool plan_without_drafts(sluice_model *model, const sluice_options *options)
{
    struct speculation *speculation = &model->speculation;
    if (!speculation->is_unasked || model->means.has_drafter)
        return false;
    struct error error;
    budget_free(&model->budget);
    model->means.draft_count = 0;
    if (budget_make(&model->weights, model->kv_type, options, &model->means, &model->budget, &error) != OK)
        return false;
    speculation->limit = 0;
    speculation->echoes = false;
    log_line("Speculation is off: there is no memory for the logits of drafts.");
    return true;
}

static status plan(sluice_model *model, const sluice_options *options, unsigned home, uint64_t peak_before_bytes,
                   struct error *error)
{
    struct processors *processors = &model->processors;
    processors->home = home;
    model->backend = processor_backend(processors, home);
    budget_free(&model->budget);
    malloc_trim(0); /* what parsing has freed is not the program's to keep */
    uint64_t resident_bytes = process_resident_bytes(), peak_bytes = process_peak_resident_bytes();
    struct means means = {
        .available_bytes = host_available_bytes("") + resident_bytes,
        .resident_bytes = resident_bytes + drafter_ram_bytes(model->speculation.drafter),
        .opening_peak_bytes = peak_bytes > peak_before_bytes ? peak_bytes : 0,
        .trunk_is_on_card = home != ON_CPU,
        .portion = model->portion,
        .scores_text = model->scores_text,
        .draft_count = model->speculation.limit,
        .has_drafter = drafter_ram_bytes(model->speculation.drafter) > 0 || model->speculation.pretence.draft,
    };
    for (unsigned p = 0; p < processors->count; p++) {
        const struct backend *backend = processor_backend(processors, p);
        means.backend_host_bytes += backend->host_bytes;
        processors->all[p].rates.card_is_home = p == home;
        if (p != ON_CPU)
            means.cards[means.card_count++] = (struct card_means){backend->device_bytes, backend->driver_bytes};
    }
    means_assume(&means, &model->assumed);
    model->means = means;
    status result = budget_make(&model->weights, model->kv_type, options, &means, &model->budget, error);
    if (result == FAILED && (model->assumed.ram_bytes || model->assumed.card_count))
        error_append(error, " With --assume, the machine needs more than that.");
    return result == FAILED && plan_without_drafts(model, options) ? OK : result;
}

/* It takes --vram or a card's number to load the driver. */
static status read_card_list(const sluice_options *options, struct card_list *list, struct error *error)
{
    const char *text = options->gpu ? options->gpu : "auto";
    *list = (struct card_list){.is_automatic = strcmp(text, "auto") == 0};
    if (list->is_automatic || strcmp(text, "off") == 0) {
        list->count = list->is_automatic && options->vram_bytes > 0;
        return OK;
    }
    for (const char *at = text;; at++) {
        at += strspn(at, " ");
        size_t digit_count = strspn(at, "0123456789");
        unsigned number = (unsigned)strtoul(at, NULL, 10);
        at += digit_count + strspn(at + digit_count, " ");
        if (digit_count == 0 || digit_count > 4 || (*at && *at != ','))
            return MISUSE(error, "--gpu takes auto, off or cards' numbers, such as 0 or 0,1, but got \"%s\".", text);
        for (unsigned i = 0; i < list->count; i++)
            if (list->numbers[i] == number)
                return MISUSE(error, "--gpu names card %u twice. Name each once.", number);
        if (list->count == CARD_LIMIT)
            return MISUSE(error, "sluice takes up to %d cards. Give --gpu fewer.", CARD_LIMIT);
        list->numbers[list->count++] = number;
        if (!*at)
            return OK;
    }
}

static status open_card(sluice_model *model, const sluice_options *options, unsigned number, bool is_named,
                        struct error *error)
{
    struct processor *processor = &model->processors.all[model->processors.count];
    TRY(cuda_backend_open(number, &processor->station.backend, error));
    model->processors.count++;
    struct backend *card = processor->station.backend;
    if (card->is_untried && !is_named)
        return FAIL(
            error,
            "sluice's kernels are untested on a real GPU, so --gpu auto leaves the %s alone. Give --gpu %u to try it.",
            card->name, number);
    for (enum weight_type type = 0; type < TYPE_COUNT; type++)
        if (model->weights.types >> type & 1 && !backend_has_type(card, type))
            return FAIL(error, "The GPU has no kernels for this model's %s weights. Give --gpu off.",
                        type_infos[type].name);
    uint64_t ram_bytes = options->ram_bytes ? options->ram_bytes : host_available_bytes("");
    uint64_t vram_bytes = options->vram_bytes ? left_after(options->vram_bytes, card->driver_bytes) : UINT64_MAX;
    return time_card(model, card, ram_bytes / 8, MIN(vram_bytes, card->device_bytes) / 4, &processor->rates, error);
}

/* Fails, saying why, if the trunk is better off on the CPU or cannot go to the card. */
static status give_trunk_to_card(sluice_model *model, const sluice_options *options, bool insists,
                                 uint64_t peak_before_bytes, struct error *error)
{
    const struct processor *card = &model->processors.all[card_processor(0)];
    if (model->kv_type >= card->station.backend->kv_type_count)
        return FAIL(error, "The GPU has no kernels for --kv %s. Give --kv f16 or --gpu off.",
                    kv_type_infos[model->kv_type].name);
    if (!insists && card->rates.card.fetch_s > card->rates.cpu.fetch_s)
        return FAIL(error, "The %s goes through weights at %.0f GB/s, and the CPU at %.0f.",
                    card->station.backend->name, 1e-9 / card->rates.card.fetch_s, 1e-9 / card->rates.cpu.fetch_s);
    return plan(model, options, card_processor(0), peak_before_bytes, error);
}

static status place_on_cards(sluice_model *model, const sluice_options *options, const struct card_list *list,
                             uint64_t peak_before_bytes, struct error *error)
{
    bool has_experts = model->blueprint.shape.expert_count > 0;
    for (unsigned c = 0; c < (has_experts ? list->count : 1); c++)
        TRY(open_card(model, options, list->numbers[c], !list->is_automatic, error));
    if (model->portion.has_only_experts)
        return plan(model, options, ON_CPU, peak_before_bytes, error);
    struct error why;
    status result = give_trunk_to_card(model, options, !list->is_automatic && !has_experts, peak_before_bytes, &why);
    if (result == OK)
        return OK;
    if (!has_experts) {
        *error = why;
        return result;
    }
    TRY(plan(model, options, ON_CPU, peak_before_bytes, error));
    log_line("The GPU takes only experts. %s", why.message);
    return OK;
}

/* The CPU stays the home of a model that will never compute. */
static status place_on_assumed(sluice_model *model, const sluice_options *options, uint64_t peak_before_bytes,
                               struct error *error)
{
    struct assumed_machine *machine = &model->assumed;
    bool has_experts = model->blueprint.shape.expert_count > 0;
    machine->card_count = has_experts ? machine->card_count : 1;
    status result = plan(model, options, ON_CPU, peak_before_bytes, error);
    if (result != FAILED || !has_experts)
        return result;
    struct error why = *error;
    machine->cards_take_only_experts = true;
    TRY(plan(model, options, ON_CPU, peak_before_bytes, error));
    log_line("The GPU takes only experts. %s", why.message);
    return OK;
}

static status place_here(sluice_model *model, const sluice_options *options, const struct card_list *list,
                         uint64_t peak_before_bytes, struct error *error)
{
    status result = list->count > 0 ? place_on_cards(model, options, list, peak_before_bytes, error) : OK;
    if (result != OK && !list->is_automatic)
        return result;
    if (result != OK) {
        log_line("--vram is skipped, and the CPU does the work. %s", error->message);
        processors_close_cards(&model->processors);
    }
    return model->processors.count == 1 ? plan(model, options, ON_CPU, peak_before_bytes, error) : OK;
}

static void report_skipped(const sluice_model *model, const sluice_options *options, const struct card_list *list)
{
    if (options->vram_bytes && list->count == 0)
        log_line("--vram is skipped: no GPU is in use.");
    if (model->budget.card_count == 1 && list->count > 1)
        log_line("All cards but the first are skipped: they would hold experts, and this model has none.");
    if (options->batch_rows > model->budget.work_limits.row_count)
        log_line("--batch is cut to the context's %u tokens.", model->budget.work_limits.row_count);
    if (model->blueprint.shape.expert_count == 0 && options->cache_limit != SLUICE_CACHE_AUTO)
        log_line("--cache is skipped: this model has no experts.");
    if (kv_is_coded(model->kv_type))
        log_line("--kv %s rounds keys and values to %u bits, which changes the output.",
                 kv_type_infos[model->kv_type].name, kv_type_infos[model->kv_type].bits);
}

status model_place(sluice_model *model, const sluice_options *options, uint64_t peak_before_bytes, struct error *error)
{
    struct card_list list;
    TRY(read_card_list(options, &list, error));
    unsigned thread_count = options->thread_count ? options->thread_count : host_core_count("");
    TRY(cpu_backend_open(options->isa, thread_count, model->numa, &model->processors.all[ON_CPU].station.backend,
                         error));
    model->processors.count = 1;

    bool has_assumed_cards = model->assumed.card_count > 0;
    list.count = has_assumed_cards ? model->assumed.card_count : list.count;
    TRY(has_assumed_cards ? place_on_assumed(model, options, peak_before_bytes, error)
                          : place_here(model, options, &list, peak_before_bytes, error));
    report_skipped(model, options, &list);
    return OK;
}

status model_replan(sluice_model *model, const sluice_options *options, struct error *error)
{
    assert(model->state == MODEL_OPEN);
    return plan(model, options, model->processors.home, UINT64_MAX, error);
}
