#include "engine/trunk/offers.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

#include "engine/rates.h"
#include "engine/trunk/folder.h"
#include "io/units.h"

static const double ASSUMED_BYTES_PER_S = 3e9; /* NVMe on PCIe 3 */
static const double NEAR_ENOUGH = 0.8;         /* of the best speed: a lossier choice must gain more than the rest */

/* The model as it would be with one grade. */
struct variant {
    struct blueprint blueprint;
    struct trunk_layout layout;
    struct weights weights;
    struct budget budget;
};

static status lay_out(const sluice_model *model, enum grade grade, struct variant *variant, struct error *error)
{
    TRY(blueprint_copy(&model->blueprint, &variant->blueprint, error));
    trunk_restore(&variant->blueprint, &model->trunk.layout);
    TRY(trunk_lay_out(&variant->blueprint, grade, trunk_file_number(model), &variant->layout, error));
    return weights_lay_out(&variant->blueprint, &variant->weights, error);
}

static status make_offer(const sluice_model *model, const sluice_options *options, struct fetch_times *times,
                         enum grade grade, struct trunk_offers *offers, struct error *error)
{
    struct variant variant = {0};
    status result = lay_out(model, grade, &variant, error);
    if (result == OK)
        result = time_trunk(model, &variant.weights, times, error);
    struct trunk_offer *offer = &offers->of[grade];
    if (result == OK) {
        offer->bytes = trunk_bytes(&variant.weights);
        offer->file_bytes = variant.layout.file_bytes;
        offer->has_room = offer->file_bytes == 0 || offer->file_bytes <= trunk_folder_room_bytes(model, grade);
    }
    if (result == OK &&
        budget_make(&variant.weights, model->kv_type, options, &model->means, &variant.budget, error) == OK) {
        struct prediction prediction = predict_token(model->keeping.policy, &variant.weights, &variant.budget, times);
        double own_rate = offer->file_bytes && !model->assumed.has_drives ? trunk_folder_rate(model) : 0;
        double rate = offers->drive_bytes_per_s;
        offer->paged_bytes = variant.budget.ram.streamed_bytes;
        offer->tok_s = predicted_tok_s(&prediction, own_rate > 0 ? own_rate : rate, rate);
    }
    budget_free(&variant.budget);
    weights_free(&variant.weights, NULL);
    free(variant.layout.matrices);
    blueprint_free(&variant.blueprint);
    return result;
}

/* Speed alone is no reason to change the output: a trunk that fits stays exact. */
static enum grade recommend(const struct trunk_offers *offers)
{
    double best_tok_s = 0;
    for (enum grade grade = 0; grade < GRADE_COUNT; grade++)
        best_tok_s = MAX(best_tok_s, offers->of[grade].tok_s);
    enum grade grade = GRADE_EXACT;
    while (trunk_offers_matter(offers) && offers->of[grade].tok_s < NEAR_ENOUGH * best_tok_s)
        grade++;
    return grade;
}

status trunk_offers_make(const sluice_model *model, const sluice_options *options, struct fetch_times times,
                         struct trunk_offers *offers, struct error *error)
{
    double rate = planned_drive_rate(model);
    *offers = (struct trunk_offers){.drive_bytes_per_s = rate > 0 ? rate : ASSUMED_BYTES_PER_S,
                                    .drive_is_assumed = rate == 0};
    for (enum grade grade = 0; grade < GRADE_COUNT; grade++)
        TRY(make_offer(model, options, &times, grade, offers, error));
    offers->recommended = recommend(offers);
    malloc_trim(0);
    return OK;
}

bool trunk_offers_matter(const struct trunk_offers *offers)
{
    const struct trunk_offer *exact = &offers->of[GRADE_EXACT];
    return (exact->paged_bytes > 0 || exact->tok_s == 0) && offers->of[GRADE_COUNT - 1].file_bytes > 0;
}

static void tell_offer(const struct trunk_offers *offers, enum grade grade, log_sink *sink, void *context)
{
    const struct trunk_offer *offer = &offers->of[grade];
    char speed[64] = "does not fit these flags", line[256];
    if (offer->tok_s > 0)
        snprintf(speed, sizeof speed, "%10s %9.*f", offer->paged_bytes ? size_text(offer->paged_bytes).text : "none",
                 tok_s_decimals(offer->tok_s), offer->tok_s);
    snprintf(line, sizeof line, "  %-7s %10s %s%s%s%s", grade_names[grade], size_text(offer->bytes).text, speed,
             grade == offers->recommended ? "  recommended" : "",
             grade != GRADE_EXACT && offer->file_bytes == 0 ? "  the same as exact" : "",
             offer->has_room ? "" : "  (its folder lacks the room)");
    sink(context, line);
}

void trunk_offers_tell(const sluice_model *model, const struct trunk_offers *offers, log_sink *sink, void *context)
{
    sink(context, path_format("Predicted for each --trunk, reading at %s%.2f GB/s:",
                              offers->drive_is_assumed ? "an assumed " : "", offers->drive_bytes_per_s * 1e-9)
                      .text);
    sink(context, "  --trunk       size      paged     tok/s");
    for (enum grade grade = 0; grade < GRADE_COUNT; grade++)
        tell_offer(offers, grade, sink, context);
    sink(context,
         path_format("All but exact change the output. They are made once, in %s or the folder of --trunk-dir.",
                     model->trunk.folder.text)
             .text);
}

static void to_log(void *context, const char *line)
{
    (void)context;
    log_line("%s", line);
}

const char *sluice_advise_trunk(const sluice_model *model, const sluice_options *options)
{
    if (model->budget.ram.streamed_bytes == 0 || model->state != MODEL_OPEN)
        return NULL;
    log_line("The trunk does not fit in memory, so %s of it will be read for every token.",
             size_text(model->budget.ram.streamed_bytes).text);
    if (model->trunk.origin != TRUNK_UNCHOSEN)
        return NULL;
    struct error error;
    struct fetch_times times;
    struct trunk_offers offers;
    if (time_fetching(model, &times, &error) != OK ||
        trunk_offers_make(model, options ? options : &(sluice_options){0}, times, &offers, &error) != OK) {
        log_line("%s", error.message);
        return NULL;
    }
    if (trunk_offers_matter(&offers))
        trunk_offers_tell(model, &offers, to_log, NULL);
    return offers.recommended == GRADE_EXACT ? NULL : grade_names[offers.recommended];
}
