/* Prints the tables of docs/models.md: the families, and the plan for each published shape on several machines. Its
 * argument is an empty folder, where it writes one sparse model at a time. */
#include <stdio.h>
#include <string.h>

#include "engine/model.h"
#include "engine/rates.h"
#include "io/host.h"
#include "policy/predict.h"
#include "tools/synth/synth.h"

/* Which trained weights have been run. Other families have run only synthetic ones. */
static const struct {
    const struct family *family;
    const char *model;
} trained[] = {
    {&granitemoe_family, "granite-3.1-1b-a400m"},
    {&llama_family, "SmolLM2-135M"},
    {&mixtral_family, "SmolLM2-135M, upcycled"},
};

/* The others are Q4_K throughout. */
static const struct typing {
    const char *preset, *trunk, *experts;
} typings[] = {
    {"gpt-oss-20b", "Q8_0", "MXFP4"},
    {"gpt-oss-120b", "Q8_0", "MXFP4"},
    {"kimi-k2", "Q4_K", "Q2_K"},
};

static const unsigned ram_gib[] = {16, 32, 64, 128}, card_gib[] = {0, 4, 8, 32};

/* What a card's driver is assumed to take. */
#define DRIVER_BYTES (400 * MIB)

/* Smaller models fit any of those machines. */
#define LISTED_BYTES (4 * GIB)

static void print_spellings(const char *spellings)
{
    fputs(" `", stdout);
    for (; *spellings; spellings++)
        *spellings == '|' ? fputs("`, `", stdout) : putchar(*spellings);
    fputs("` |", stdout);
}

static void print_family(const struct family *family)
{
    const char *separator = " ", *model = "no";
    printf("| `%s` |", family->name);
    for (const struct preset *preset = family->presets; preset->name; preset++)
        if (preset->published) {
            printf("%s%s", separator, preset->name);
            separator = ", ";
        }
    fputs(" |", stdout);
    print_spellings(family->architectures[FORMAT_GGUF]);
    print_spellings(family->architectures[FORMAT_SAFETENSORS]);
    for (size_t i = 0; i < COUNT_OF(trained); i++)
        model = trained[i].family == family ? trained[i].model : model;
    printf(" `%s`; llama.cpp | %s |\n", family->class_name, model);
}

/* As model_place() plans it. False if there is no plan. */
static bool print_plan(const sluice_model *model, unsigned ram, unsigned card, bool is_first, const char *heading)
{
    const struct shape *shape = &model->blueprint.shape;
    struct means means = {.available_bytes = ram * GIB,
                          .resident_bytes = process_resident_bytes(),
                          .backend_host_bytes = model->backend->host_bytes,
                          .cards = {{card * GIB - DRIVER_BYTES, DRIVER_BYTES}},
                          .card_count = card > 0,
                          .trunk_is_on_card = card > 0};
    struct budget budget;
    struct error error;
    bool fits = budget_make(&model->weights, KV_F16, &(sluice_options){0}, &means, &budget, &error) == OK;
    if (fits) {
        double share = budget_cached_share(&budget);
        double hit_rate = predict_hit_rate(model->keeping.policy, share, shape->expert_count, shape->top_k);
        double read_bytes = used_expert_bytes(&model->weights) * (1 - hit_rate) + (double)budget.ram.streamed_bytes;
        fputs(is_first ? heading : "", stdout);
        if (read_bytes > 0)
            printf(" %.0f%%, %.0f MB", 100 * share, read_bytes * 1e-6);
        else
            fputs(" fits", stdout);
        if (budget.cards->tier.streamed_bytes > 0)
            printf(" (%.0f%% of the trunk)",
                   100 * (1 - (double)budget.cards->tier.streamed_bytes / (double)trunk_bytes(&model->weights)));
        else if (card && shape->expert_count)
            printf(" (%.0f%%)", 100 * budget.vram_share);
        fputs(" |", stdout);
    }
    budget_free(&budget);
    return fits;
}

static void print_model(const sluice_model *model, const struct recipe *recipe)
{
    uint64_t bytes = model->checkpoint->files[0].bytes;
    for (size_t c = 0; c < COUNT_OF(card_gib) && bytes >= LISTED_BYTES; c++) {
        char heading[256];
        if (c == 0)
            snprintf(heading, sizeof heading, "| %s, %s, %.0f GB | none |", recipe->preset.name, recipe->expert_type,
                     (double)bytes * 1e-9);
        else
            snprintf(heading, sizeof heading, "| | %u GB |", card_gib[c]);
        size_t r = 0;
        while (r < COUNT_OF(ram_gib) && print_plan(model, ram_gib[r], card_gib[c], r == 0, heading))
            r++;
        if (r > 0)
            putchar('\n');
    }
}

static status plan_preset(const struct family *family, const struct preset *preset, const char *path,
                          struct error *error)
{
    struct recipe recipe = {family, *preset, "Q4_K", "Q4_K", 1};
    for (const struct typing *typing = typings; typing < typings + COUNT_OF(typings); typing++)
        if (strcmp(typing->preset, preset->name) == 0) {
            recipe.type = typing->trunk;
            recipe.expert_type = typing->experts;
        }
    TRY(synth_random(&recipe, &(struct destination){.path = path, .sparse = true}, error));
    sluice_model *model;
    sluice_options options = {.gpu = "off", .thread_count = 8, .context_tokens = 64, .census = SLUICE_CENSUS_IGNORE};
    status result = (status)sluice_open(path, &options, &model, (sluice_error *)(void *)error);
    if (result == OK)
        print_model(model, &recipe);
    sluice_close(model);
    remove(path);
    return result;
}

int main(int count, char **words)
{
    if (count != 2) {
        fprintf(stderr, "Usage: %s FOLDER\n", words[0]);
        return 2;
    }
    puts(
        "| Family | Published shapes | GGUF architecture | safetensors `model_type` | Oracles | Trained weights run |\n"
        "|---|---|---|---|---|---|");
    for (size_t f = 0; families[f]; f++)
        print_family(families[f]);

    puts("\n| Model, experts' type, size | Card | 16 GB of RAM | 32 GB | 64 GB | 128 GB |\n|---|---|---|---|---|---|");
    struct error error;
    char path[4096];
    snprintf(path, sizeof path, "%s/model.gguf", words[1]);
    for (size_t f = 0; families[f]; f++)
        for (const struct preset *preset = families[f]->presets; preset->name; preset++)
            if (preset->published && plan_preset(families[f], preset, path, &error) != OK) {
                fprintf(stderr, "%s\n", error.message);
                return 1;
            }
    return 0;
}
