/* sluice plan: whether a model is whole, what goes where, and roughly how fast it will be. It reads only a few blocks
 * of weights, to identify the model. */
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "engine/rates.h"
#include "engine/trunk/offers.h"
#include "io/units.h"
#include "tools/load.h"
#include "tools/report.h"

/* SATA, and NVMe on PCIe 3, 4 and 5. */
static const double drive_rates[] = {0.5e9, 3e9, 6e9, 12e9};

static const struct limit {
    const char *name, *advice;
} by_drive = {"drive", "Reading experts limits it: more RAM, or a copy on another drive, would help."},
  by_compute = {"computing", "Computing limits it: faster drives would gain little."},
  by_trunk = {"trunk", "The trunk does not fit, and reading it for every token limits the speed: raise --ram, "
                       "or see --trunk."};

struct forecast {
    struct prediction token;
    double read_bytes; /* for each token */
    struct speed {
        double drive_bytes_per_s, tok_s;
        const struct limit *limit;
    } typical[COUNT_OF(drive_rates)], here; /* the last is zero unless every drive's rate is known */
    struct trunk_offers trunks;
};

/* Several drives, and no byte on two of them. */
static bool is_merely_split(const struct storage *storage)
{
    uint32_t used = 0;
    for (uint32_t c = 0; c < storage->copy_count; c++)
        used |= 1U << storage->copies[c].mount;
    return storage->copy_count == storage->file_count && (used & (used - 1)) != 0;
}

static struct speed speed_with(const struct forecast *forecast, double drive_bytes_per_s)
{
    const struct prediction *token = &forecast->token;
    const struct limit *by_reading = token->streamed_bytes > token->missed_bytes ? &by_trunk : &by_drive;
    bool reads_longer = forecast->read_bytes / drive_bytes_per_s > token->trunk_s + token->experts_s;
    return (struct speed){drive_bytes_per_s, predicted_tok_s(token, drive_bytes_per_s, drive_bytes_per_s),
                          reads_longer ? by_reading : &by_compute};
}

static status predict(const sluice_model *model, const sluice_options *options, struct forecast *forecast,
                      struct error *error)
{
    struct fetch_times times;
    TRY(time_fetching(model, &times, error));
    forecast->token = predict_token(model->keeping.policy, &model->weights, &model->budget, &times);
    forecast->read_bytes = forecast->token.streamed_bytes + forecast->token.missed_bytes;
    for (size_t d = 0; d < COUNT_OF(drive_rates); d++)
        forecast->typical[d] = speed_with(forecast, drive_rates[d]);
    double rate = storage_rate(&model->storage);
    forecast->here = rate > 0 ? speed_with(forecast, rate) : (struct speed){0};
    return trunk_offers_make(model, options, times, &forecast->trunks, error);
}

static uint64_t file_bytes(const sluice_model *model)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < model->checkpoint->file_count; i++)
        bytes += model->checkpoint->files[i].bytes;
    return bytes;
}

static uint64_t context_bytes(const sluice_model *model)
{
    return kv_blocks_for(model->budget.context_tokens) * model->budget.kv_block_bytes;
}

static void print_tier(const sluice_model *model, const char *name, uint64_t limit_bytes, uint64_t fixed_bytes,
                       const struct tier_plan *tier)
{
    printf("\n%-9s %s at most, of %s allowed\n", name, size_text(fixed_bytes + tier->total_bytes).text,
           size_text(limit_bytes).text);
    printf("  %10s  %s and buffers\n", size_text(fixed_bytes).text, tier->is_card ? "driver" : "program");
    printf("  %10s  staging slots\n", size_text(tier->staging_bytes).text);
    printf("  %10s  trunk", size_text(tier->pinned_bytes).text);
    if (tier->streamed_bytes)
        printf("; another %s is %s", size_text(tier->streamed_bytes).text,
               tier->is_card ? "left to the CPU and the bus" : "fetched for every token");
    if (model->blueprint.shape.expert_count)
        printf("\n  %10s  expert cache, %.1f%% of the experts", size_text(tier->cache_bytes).text,
               100 * tier->cache_share * tier->layer_count / model->budget.ram.layer_count);
    if (tier->spare_bytes)
        printf("\n  %10s  for the context, untouched until it is used", size_text(tier->spare_bytes).text);
    putchar('\n');
}

static void print_drives(const struct storage *storage)
{
    for (uint32_t d = 0; d < storage->mount_count; d++) {
        const struct mount *mount = &storage->mounts[d];
        printf("Drive %-3u ", d);
        for (const char *at = mount->folder; *at; at++)
            putchar(iscntrl((unsigned char)*at) ? '?' : *at);
        if (mount_rate(mount) > 0)
            printf(": %.2f GB/s%s", mount_rate(mount) * 1e-9,
                   mount_rate(mount) == mount->cap_bytes_per_s ? ", by its cap" : "");
        putchar('\n');
    }
    if (is_merely_split(storage))
        printf("          Splitting shards over drives gains little: a layer lies in one shard, so one drive reads\n"
               "          while the others wait. Copy the model to each, or use `sluice place`.\n");
}

static void print_forecast(const sluice_model *model, const struct forecast *forecast)
{
    const struct speed *here = &forecast->here, *typical = forecast->typical;
    printf("\nPredicted decoding, at best: hit rate %.0f%%, %s read for each token\n", 100 * forecast->token.hit_rate,
           size_text((uint64_t)forecast->read_bytes).text);
    if (forecast->read_bytes == 0) {
        printf("  %10.0f  tok/s once the cache is warm\n%s\n", typical->tok_s, by_compute.advice);
    } else if (here->limit) {
        printf("  %10.*f  tok/s reading at %.2f GB/s\n%s\n", tok_s_decimals(here->tok_s), here->tok_s,
               here->drive_bytes_per_s * 1e-9, here->limit->advice);
    } else {
        for (size_t d = 0; d < COUNT_OF(drive_rates); d++)
            printf("  %10.*f  tok/s from a drive of %g GB/s (limit: %s)\n", tok_s_decimals(typical[d].tok_s),
                   typical[d].tok_s, drive_rates[d] * 1e-9, typical[d].limit->name);
        printf("Run `sluice drives` once, and the prediction will be for your drives.\n");
    }
    if (lossy_is_on(model->lossy))
        printf("This leaves out the reads that --expert-top-p and --prefer-cached save.\n");
    printf("`sluice bench` measures it, and `sluice sweep` shows what more RAM or drives would buy.\n");
}

static void print_line(void *context, const char *line)
{
    (void)context;
    struct file_path text = path_format("%s", line);
    log_disarm(text.text);
    puts(text.text);
}

static void print_drafter(const struct speculation *speculation)
{
    const sluice_model *own = drafter_model(speculation->drafter);
    if (!own)
        return;
    struct file_path name = path_format("%s", own->checkpoint->name);
    log_disarm(name.text);
    printf("Drafter   %s %s, on the CPU: %s of the program's RAM",
           drafter_is_head(speculation->drafter) ? "the MTP head in" : "the model", name.text,
           size_text(own->budget.ram_bytes).text);
    if (own->blueprint.shape.expert_count)
        printf(", with %.0f%% of its experts", 100 * own->budget.ram.cache_share);
    putchar('\n');
}

static void print_text(const sluice_model *model, const struct forecast *forecast)
{
    const struct shape *shape = &model->blueprint.shape;
    const struct budget *budget = &model->budget;
    size_t file_count = model->checkpoint->file_count;
    printf("Model     %s, %u layers", model->blueprint.family, shape->layer_count);
    if (shape->expert_count)
        printf(" of %u experts, %u used for each token", shape->expert_count, shape->top_k);
    printf("\nFiles     %s in %zu file%s, none absent or short: trunk %s, experts %s\n",
           size_text(file_bytes(model)).text, file_count, file_count == 1 ? "" : "s",
           size_text(trunk_bytes(&model->weights)).text, size_text(expert_bytes(&model->weights)).text);
    enum grade grade = trunk_grade(&model->trunk);
    if (grade != GRADE_EXACT)
        printf("Trunk     quantized by --trunk %s, which changes the output\n", grade_names[grade]);
    printf("Compute   %s; batches of up to %u tokens\n", processors_name(&model->processors).text,
           budget->work_limits.row_count);
    printf("Reads     %s, %s\n", model->storage.mounts[0].drive->name,
           storage_original(&model->storage, 0)->direct ? "direct" : "buffered");
    print_drives(&model->storage);
    if (shape->expert_count)
        printf("Policy    %s\n", model->keeping.policy);
    print_drafter(&model->speculation);
    const struct tier_plan *top = budget_home(budget);
    uint64_t states_bytes = budget->state_count * budget->state_bytes;
    bool is_lent = top->spare_bytes < context_bytes(model) + states_bytes;
    printf("Context   %u tokens, of the model's %u: %s of %s when full%s\n", budget->context_tokens,
           shape->context_length, size_text(context_bytes(model)).text, kv_type_infos[model->kv_type].name,
           is_lent ? ", taken from the expert cache as it grows" : "");
    if (budget->state_count)
        printf("States    %u of %s for the local layers, %u of them for snapshots: %s when all are used%s\n",
               budget->state_count, size_text(budget->state_bytes).text, budget->state_count - budget->parallel,
               size_text(states_bytes).text, is_lent ? ", taken likewise" : "");

    for (const struct card_budget *card = budget->cards; card < budget->cards + budget->card_count; card++)
        print_tier(model, "VRAM", card->limit_bytes, card->fixed_bytes, &card->tier);
    print_tier(model, "RAM", budget->ram_bytes, budget->fixed_bytes, &budget->ram);
    if (grade != GRADE_EXACT || trunk_offers_matter(&forecast->trunks)) {
        putchar('\n');
        trunk_offers_tell(model, &forecast->trunks, print_line, NULL);
    }
    print_forecast(model, forecast);
}

static json_t *describe_tier(uint64_t limit_bytes, uint64_t fixed_bytes, const struct tier_plan *tier)
{
    /* clang-format off */
    return json_pack("{sI sI sI sI sI sI sI sf sI}",
        "limit_bytes", (json_int_t)limit_bytes,
        "planned_bytes", (json_int_t)fixed_bytes + (json_int_t)tier->total_bytes,
        "program_bytes", (json_int_t)fixed_bytes,
        "staging_bytes", (json_int_t)tier->staging_bytes,
        "pinned_trunk_bytes", (json_int_t)tier->pinned_bytes,
        "streamed_trunk_bytes", (json_int_t)tier->streamed_bytes,
        "cache_bytes", (json_int_t)tier->cache_bytes,
        "cache_share", tier->cache_share,
        "spare_bytes", (json_int_t)tier->spare_bytes);
    /* clang-format on */
}

static json_t *describe_cards(const struct budget *budget)
{
    json_t *cards = json_array();
    for (const struct card_budget *card = budget->cards; card < budget->cards + budget->card_count; card++)
        json_array_append_new(cards, describe_tier(card->limit_bytes, card->fixed_bytes, &card->tier));
    return cards;
}

static json_t *describe_speed(const struct speed *speed)
{
    return json_pack("{sf sf ss}", "drive_bytes_s", speed->drive_bytes_per_s, "decode_tok_s", speed->tok_s, "limit",
                     speed->limit->name);
}

static json_t *describe_drives(const struct storage *storage)
{
    json_t *drives = json_array();
    for (const struct mount *mount = storage->mounts; mount < storage->mounts + storage->mount_count; mount++)
        json_array_append_new(drives,
                              json_pack("{so so?}", "folder", json_lenient_string(mount->folder, strlen(mount->folder)),
                                        "bytes_s", mount_rate(mount) > 0 ? json_real(mount_rate(mount)) : NULL));
    return drives;
}

static json_t *describe_trunks(const struct trunk_offers *offers)
{
    json_t *trunks = json_object();
    for (enum grade grade = 0; grade < GRADE_COUNT; grade++) {
        const struct trunk_offer *offer = &offers->of[grade];
        /* clang-format off */
        json_object_set_new(trunks, grade_names[grade], json_pack("{sI sI sI sb so?}",
            "trunk_bytes", (json_int_t)offer->bytes,
            "streamed_trunk_bytes", (json_int_t)offer->paged_bytes,
            "file_bytes", (json_int_t)offer->file_bytes,
            "has_room", offer->has_room,
            "decode_tok_s", offer->tok_s > 0 ? json_real(offer->tok_s) : NULL));
        /* clang-format on */
    }
    return trunks;
}

static json_t *describe_drafter(const struct drafter *drafter)
{
    const sluice_model *own = drafter_model(drafter);
    if (!own)
        return json_null();
    return json_pack("{ss so sI sf}", "kind", drafter_is_head(drafter) ? "mtp" : "model", "name",
                     json_lenient_string(own->checkpoint->name, strlen(own->checkpoint->name)), "ram_bytes",
                     (json_int_t)own->budget.ram_bytes, "cache_share", own->budget.ram.cache_share);
}

static json_t *describe(const sluice_model *model, const struct forecast *forecast)
{
    const struct shape *shape = &model->blueprint.shape;
    const struct budget *budget = &model->budget;
    json_t *speeds = json_array();
    for (size_t d = 0; d < COUNT_OF(drive_rates); d++)
        json_array_append_new(speeds, describe_speed(&forecast->typical[d]));
    /* clang-format off */
    return json_pack("{so ss si si si si sI sI sI ss ss si si sI si sI ss ss ss so so ss so sb so s{sf sI so so? so}}",
        "model", json_lenient_string(model->checkpoint->name, strlen(model->checkpoint->name)),
        "family", model->blueprint.family,
        "layers", shape->layer_count,
        "experts", shape->expert_count,
        "top_k", shape->top_k,
        "files", (int)model->checkpoint->file_count,
        "file_bytes", (json_int_t)file_bytes(model),
        "trunk_bytes", (json_int_t)trunk_bytes(&model->weights),
        "expert_bytes", (json_int_t)expert_bytes(&model->weights),
        "backend", processors_name(&model->processors).text,
        "io", model->storage.mounts[0].drive->name,
        "batch", budget->work_limits.row_count,
        "context_tokens", budget->context_tokens,
        "context_bytes", (json_int_t)context_bytes(model),
        "states", budget->state_count,
        "state_bytes", (json_int_t)budget->state_bytes,
        "kv", kv_type_infos[model->kv_type].name,
        "trunk", grade_names[trunk_grade(&model->trunk)],
        "recommended_trunk", grade_names[forecast->trunks.recommended],
        "ram", describe_tier(budget->ram_bytes, budget->fixed_bytes, &budget->ram),
        "cards", describe_cards(budget),
        "policy", model->keeping.policy,
        "drives", describe_drives(&model->storage),
        "merely_split", is_merely_split(&model->storage),
        "drafter", describe_drafter(model->speculation.drafter),
        "predicted",
            "hit_rate", forecast->token.hit_rate,
            "read_bytes_per_token", (json_int_t)forecast->read_bytes,
            "speeds", speeds,
            "here", forecast->here.limit ? describe_speed(&forecast->here) : NULL,
            "trunks", describe_trunks(&forecast->trunks));
    /* clang-format on */
}

status plan_command(const struct arguments *arguments, struct error *error)
{
    sluice_model *model;
    TRY(open_model(arguments, SLUICE_CENSUS_READ, &model, error));
    struct forecast forecast;
    sluice_options options = options_from(arguments);
    status result = predict(model, &options, &forecast, error);
    if (result == OK && arguments->json)
        result = print_json(describe(model, &forecast), error);
    else if (result == OK)
        print_text(model, &forecast);
    sluice_close(model);
    return result;
}
