/* A plan, for programs. */

#include "tools/plan/plan.h"
#include "tools/report.h"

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

static json_t *describe_drives(const struct plan *plan)
{
    json_t *drives = json_array();
    for (const struct plan_drive *drive = plan->drives; drive < plan->drives + plan->drive_count; drive++)
        json_array_append_new(drives, json_pack("{so so?}", "folder", json_lenient_text(drive->folder), "bytes_s",
                                                drive->bytes_per_s > 0 ? json_real(drive->bytes_per_s) : NULL));
    return drives;
}

static json_t *describe_assumptions(const struct plan *plan)
{
    const struct assumptions *assumptions = &plan->assumptions;
    const struct assumed_machine *machine = &assumptions->machine;
    if (!assumptions->are_given)
        return json_null();
    json_t *cards = json_array(), *drives = json_array();
    for (unsigned c = 0; c < machine->card_count; c++)
        json_array_append_new(cards, json_pack("{sI sf}", "vram_bytes", (json_int_t)machine->vram_bytes[c], "bytes_s",
                                               ASSUMED_CARD_BYTES_PER_S));
    for (unsigned d = 0; d < assumptions->drive_count; d++)
        json_array_append_new(drives, json_real(assumptions->drive_rates[d]));
    /* clang-format off */
    return json_pack("{so? so so s[s s* s* s*]}",
        "ram_bytes", machine->ram_bytes ? json_integer((json_int_t)machine->ram_bytes) : NULL,
        "cards", cards,
        "drive_bytes_s", drives,
        "from_this_machine",
            "processor",
            machine->ram_bytes ? NULL : "ram",
            first_card(&plan->model->processors) ? "cards" : NULL,
            assumptions->drive_count ? NULL : "drives");
    /* clang-format on */
}

static json_t *describe_download(const struct download *download)
{
    if (!download)
        return json_null();
    /* clang-format off */
    return json_pack("{sI sI so so? sb so}",
        "bytes", (json_int_t)download->bytes,
        "missing_bytes", (json_int_t)download->missing_bytes,
        "folder", json_lenient_text(download->folder.text),
        "free_bytes", download->free_bytes != UINT64_MAX ? json_integer((json_int_t)download->free_bytes) : NULL,
        "has_room", download->has_room,
        "command", json_lenient_text(download->command.text));
    /* clang-format on */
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
                     json_lenient_text(own->checkpoint->name), "ram_bytes", (json_int_t)own->budget.ram_bytes,
                     "cache_share", own->budget.ram.cache_share);
}

json_t *plan_describe(const struct plan *plan)
{
    const sluice_model *model = plan->model;
    const struct outlook *outlook = &plan->outlook;
    const struct storage *storage = plan_storage(plan);
    const struct shape *shape = &model->blueprint.shape;
    const struct budget *budget = &model->budget;
    json_t *speeds = json_array();
    for (size_t d = 0; d < TYPICAL_DRIVE_COUNT; d++)
        json_array_append_new(speeds, describe_speed(&outlook->typical[d]));
    /* clang-format off */
    return json_pack("{so ss si si si si sI sI sI ss ss? si si sI si sI ss ss ss so so ss so sb so so so s{sf sI so so? so so}}",
        "model", json_lenient_text(model->checkpoint->name),
        "family", model->blueprint.family,
        "layers", shape->layer_count,
        "experts", shape->expert_count,
        "top_k", shape->top_k,
        "files", (int)model->checkpoint->file_count,
        "file_bytes", (json_int_t)checkpoint_bytes(model->checkpoint),
        "trunk_bytes", (json_int_t)trunk_bytes(&model->weights),
        "expert_bytes", (json_int_t)expert_bytes(&model->weights),
        "backend", processors_name(&model->processors).text,
        "io", storage ? storage->mounts[0].drive->name : NULL,
        "batch", budget->work_limits.row_count,
        "context_tokens", budget->context_tokens,
        "context_bytes", (json_int_t)context_bytes(model),
        "states", budget->state_count,
        "state_bytes", (json_int_t)budget->state_bytes,
        "kv", kv_type_infos[model->kv_type].name,
        "trunk", grade_names[trunk_grade(&model->trunk)],
        "recommended_trunk", grade_names[outlook->trunks.recommended],
        "ram", describe_tier(budget->ram_bytes, budget->fixed_bytes, &budget->ram),
        "cards", describe_cards(budget),
        "policy", model->keeping.policy,
        "drives", describe_drives(plan),
        "merely_split", plan->is_merely_split,
        "drafter", describe_drafter(model->speculation.drafter),
        "assumed", describe_assumptions(plan),
        "download", describe_download(plan->download),
        "predicted",
            "hit_rate", outlook->token.hit_rate,
            "read_bytes_per_token", (json_int_t)outlook->read_bytes,
            "speeds", speeds,
            "here", outlook->here.limit ? describe_speed(&outlook->here) : NULL,
            "trunks", describe_trunks(&outlook->trunks),
            "cluster", cluster_outlook_describe(&plan->cluster));
    /* clang-format on */
}
