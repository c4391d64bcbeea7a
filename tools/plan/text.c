/* A plan, for people. */
#include <stdio.h>

#include "io/units.h"
#include "tools/disarmed.h"
#include "tools/plan/plan.h"

static void print_assumptions(const struct assumptions *assumptions)
{
    const struct assumed_machine *machine = &assumptions->machine;
    const char *separator = "Assumed   ";
    if (assumptions->machine_count) {
        printf("%s%u machine%s", separator, assumptions->machine_count,
               assumptions->machine_count > 1 ? "s alike, of which this plan is the first's" : "");
        separator = "\n          ";
    }
    if (machine->ram_bytes) {
        printf("%s%s of RAM, all of it free", separator, size_text(machine->ram_bytes).text);
        separator = "\n          ";
    }
    for (unsigned c = 0; c < machine->card_count; c++, separator = "\n          ")
        printf("%sa card of %s that goes through weights at %.0f GB/s (use it with --gpu)", separator,
               size_text(machine->vram_bytes[c]).text, ASSUMED_CARD_BYTES_PER_S * 1e-9);
    if (assumptions->has_no_card) {
        printf("%sno card", separator);
        separator = "\n          ";
    }
    if (assumptions->drive_count == 1)
        printf("%sa drive of %.2f GB/s", separator, machine->drive_bytes_per_s * 1e-9);
    else if (assumptions->drive_count > 1)
        printf("%s%u drives of %.2f GB/s together, each with a copy of the model", separator, assumptions->drive_count,
               machine->drive_bytes_per_s * 1e-9);
}

static void print_unassumed(const struct plan *plan)
{
    printf("\n          Still this machine's: the speed of the processor and its memory%s%s%s.\n",
           plan->assumptions.machine.ram_bytes ? "" : ", the amount of RAM",
           first_card(&plan->model->processors) ? ", the card" : "",
           plan->assumptions.drive_count ? "" : ", the drives");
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

static void print_drives(const struct plan *plan)
{
    const struct storage *storage = plan_storage(plan);
    if (storage)
        printf("Reads     %s, %s\n", storage->mounts[0].drive->name,
               storage_original(storage, 0)->direct ? "direct" : "buffered");
    for (uint32_t d = 0; d < plan->drive_count; d++) {
        const struct plan_drive *drive = &plan->drives[d];
        printf("Drive %-3u %s", d, drive->folder ? disarmed(drive->folder).text : "assumed");
        if (drive->bytes_per_s > 0)
            printf(": %.2f GB/s%s", drive->bytes_per_s * 1e-9, drive->is_capped ? ", by its cap" : "");
        putchar('\n');
    }
    if (plan->is_merely_split)
        printf("          Splitting shards over drives gains little: a layer lies in one shard, so one drive reads\n"
               "          while the others wait. Copy the model to each, or use `sluice place`.\n");
}

static void print_outlook(const struct plan *plan)
{
    const struct outlook *outlook = &plan->outlook;
    const struct speed *here = &outlook->here, *typical = outlook->typical;
    printf("\nPredicted decoding, at best: hit rate %.0f%%, %s read for each token\n", 100 * outlook->token.hit_rate,
           size_text((uint64_t)outlook->read_bytes).text);
    if (outlook->read_bytes == 0) {
        printf("  %10.0f  tok/s once the cache is warm\n%s\n", typical->tok_s, typical->limit->advice);
    } else if (here->limit) {
        printf("  %10.*f  tok/s reading at %.2f GB/s\n%s\n", tok_s_decimals(here->tok_s), here->tok_s,
               here->drive_bytes_per_s * 1e-9, here->limit->advice);
    } else {
        for (size_t d = 0; d < TYPICAL_DRIVE_COUNT; d++)
            printf("  %10.*f  tok/s from a drive of %g GB/s (limit: %s)\n", tok_s_decimals(typical[d].tok_s),
                   typical[d].tok_s, typical[d].drive_bytes_per_s * 1e-9, typical[d].limit->name);
        puts(plan->download ? "For one drive's speed, add --assume drive=3G."
                            : "Run `sluice drives` once, and the prediction will be for your drives.");
    }
    if (lossy_is_on(plan->model->lossy))
        printf("This leaves out the reads that --expert-top-p and --prefer-cached save.\n");
    if (!plan->download && !plan->assumptions.are_given)
        printf("`sluice bench` measures it, and `sluice sweep` shows what more RAM or drives would buy.\n");
}

static void print_line(void *context, const char *line)
{
    (void)context;
    puts(disarmed(line).text);
}

static void print_drafter(const struct speculation *speculation)
{
    const sluice_model *own = drafter_model(speculation->drafter);
    if (!own)
        return;
    printf("Drafter   %s %s, on the CPU: %s of the program's RAM",
           drafter_is_head(speculation->drafter) ? "the MTP head in" : "the model",
           disarmed(own->checkpoint->name).text, size_text(own->budget.ram_bytes).text);
    if (own->blueprint.shape.expert_count)
        printf(", with %.0f%% of its experts", 100 * own->budget.ram.cache_share);
    putchar('\n');
}

static void print_download(const struct download *download)
{
    printf("\nDownload  %s", size_text(download->missing_bytes).text);
    if (download->missing_bytes < download->bytes)
        printf(", as the Hugging Face cache has the other %s",
               size_text(download->bytes - download->missing_bytes).text);
    printf("\nRoom      %s", download->has_room ? "enough" : "not enough");
    if (download->free_bytes != UINT64_MAX)
        printf(", with %s free", size_text(download->free_bytes).text);
    printf(" for %s\n", disarmed(download->folder.text).text);
    printf("To download it, run%s:\n  %s%s\n", download->has_room ? "" : " this, with a folder on a larger drive",
           disarmed(download->command.text).text, download->has_room ? "" : " --to FOLDER");
}

static void print_model(const struct plan *plan)
{
    const sluice_model *model = plan->model;
    const struct shape *shape = &model->blueprint.shape;
    size_t file_count = model->checkpoint->file_count;
    printf("Model     %s, %u layers", model->blueprint.family, shape->layer_count);
    if (shape->expert_count)
        printf(" of %u experts, %u used for each token", shape->expert_count, shape->top_k);
    printf("\nFiles     %s in %zu file%s, %s: trunk %s, experts %s\n",
           size_text(checkpoint_bytes(model->checkpoint)).text, file_count, file_count == 1 ? "" : "s",
           plan->download ? "not downloaded" : "none absent or short", size_text(trunk_bytes(&model->weights)).text,
           size_text(expert_bytes(&model->weights)).text);
    enum grade grade = trunk_grade(&model->trunk);
    if (grade != GRADE_EXACT)
        printf("Trunk     quantized by --trunk %s, which changes the output\n", grade_names[grade]);
}

static void print_context(const sluice_model *model)
{
    const struct budget *budget = &model->budget;
    const struct tier_plan *top = budget_home(budget);
    uint64_t states_bytes = budget->state_count * budget->state_bytes;
    bool is_lent = top->spare_bytes < context_bytes(model) + states_bytes;
    printf("Context   %u tokens, of the model's %u: %s of %s when full%s\n", budget->context_tokens,
           model->blueprint.shape.context_length, size_text(context_bytes(model)).text,
           kv_type_infos[model->kv_type].name, is_lent ? ", taken from the expert cache as it grows" : "");
    if (budget->state_count)
        printf("States    %u of %s for the local layers, %u of them for snapshots: %s when all are used%s\n",
               budget->state_count, size_text(budget->state_bytes).text, budget->state_count - budget->parallel,
               size_text(states_bytes).text, is_lent ? ", taken likewise" : "");
}

void plan_print(const struct plan *plan)
{
    const sluice_model *model = plan->model;
    const struct budget *budget = &model->budget;
    print_model(plan);
    if (plan->assumptions.are_given) {
        print_assumptions(&plan->assumptions);
        print_unassumed(plan);
    }
    printf("Compute   %s%s; batches of up to %s\n", processors_name(&model->processors).text,
           model->assumed.card_count ? " + the assumed GPU" : "",
           count_text(budget->work_limits.row_count, "token").text);
    print_drives(plan);
    if (model->blueprint.shape.expert_count)
        printf("Policy    %s\n", model->keeping.policy);
    print_drafter(&model->speculation);
    print_context(model);

    for (const struct card_budget *card = budget->cards; card < budget->cards + budget->card_count; card++)
        print_tier(model, "VRAM", card->limit_bytes, card->fixed_bytes, &card->tier);
    print_tier(model, "RAM", budget->ram_bytes, budget->fixed_bytes, &budget->ram);
    if (trunk_grade(&model->trunk) != GRADE_EXACT || trunk_offers_matter(&plan->outlook.trunks)) {
        putchar('\n');
        trunk_offers_tell(model, &plan->outlook.trunks, print_line, NULL);
    }
    print_outlook(plan);
    cluster_outlook_print(&plan->cluster);
    if (plan->download)
        print_download(plan->download);
}
