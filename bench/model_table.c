/* Prints the tables of docs/models.md: the families, the plan for each published shape on several machines, and the
 * largest ones' speed on a desktop; or that of docs/cluster.md. It writes one sparse model at a time, in an empty
 * folder. */
#include <stdio.h>
#include <string.h>

#include "engine/model.h"
#include "engine/prediction.h"
#include "engine/rates.h"
#include "io/host.h"
#include "policy/predict.h"
#include "tools/plan/cluster.h"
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
    {"gpt-oss-20b", "Q8_0", "MXFP4"}, {"gpt-oss-120b", "Q8_0", "MXFP4"},      {"kimi-k2", "Q4_K", "Q2_K"},
    {"kimi-k3", "Q4_K", "MXFP4"},     {"deepseek-v4-flash", "Q8_0", "MXFP4"},
};

static const struct specimen {
    const struct family *family;
    struct typing typing;
    const char *grade; /* of --trunk */
} giants[] = {
    {&kimi_k3_family, {"kimi-k3", "BF16", "MXFP4"}, "exact"},
    {&kimi_k3_family, {"kimi-k3", "BF16", "MXFP4"}, "q8"},
    {&kimi_k3_family, {"kimi-k3", "BF16", "MXFP4"}, "q6"},
    {&kimi_k3_family, {"kimi-k3", "BF16", "MXFP4"}, "q4"},
    {&glm_dsa_family, {"glm-5.2", "Q4_K", "Q4_K"}, "exact"},
    {&deepseek4_family, {"deepseek-v4-flash", "Q8_0", "MXFP4"}, "exact"},
    {&inkling_family, {"inkling", "Q4_K", "Q4_K"}, "exact"},
};

/* The desktop. Its processor is bound by its memory. */
#define DESKTOP_FREE_BYTES (60 * GIB)
#define DESKTOP_MEMORY_BYTES_PER_S 60e9
#define DESKTOP_DRIVE_BYTES_PER_S 7e9
#define DESKTOP_OPENING_S 1.0

static const unsigned ram_gib[] = {16, 32, 64, 128}, card_gib[] = {0, 4, 8, 32};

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
    if (family == &kimi_k3_family)
        fputs(" mlx-lm", stdout);
    else
        printf(" `%s`", family == &inkling_family ? family->wrapper.class_name : family->class_name);
    printf("; llama.cpp | %s |\n", model);
}

/* As model_place() plans it. False if there is no plan; free it either way. */
static bool plan_for(const sluice_model *model, uint64_t free_bytes, unsigned card, struct budget *budget)
{
    struct means means = {.resident_bytes = process_resident_bytes(), .backend_host_bytes = model->backend->host_bytes};
    struct assumed_machine machine = {.ram_bytes = free_bytes, .vram_bytes = {card * GIB}, .card_count = card > 0};
    means_assume(&means, &machine);
    struct error error;
    return budget_make(&model->weights, KV_F16, &(sluice_options){0}, &means, budget, &error) == OK;
}

static bool print_plan(const sluice_model *model, unsigned ram, unsigned card, bool is_first, const char *heading)
{
    const struct shape *shape = &model->blueprint.shape;
    struct budget budget;
    bool fits = plan_for(model, ram * GIB, card, &budget);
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

static void print_plans(const sluice_model *model, struct typing typing)
{
    uint64_t bytes = model->checkpoint->files[0].bytes;
    for (size_t c = 0; c < COUNT_OF(card_gib) && bytes >= LISTED_BYTES; c++) {
        char heading[256];
        if (c == 0)
            snprintf(heading, sizeof heading, "| %s, %s, %.0f GB | none |", typing.preset, typing.experts,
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

/* Each speed goes from that of routing without any locality to that of Qwen3-30B-A3B's. */
static void print_desktop(const sluice_model *model, struct typing typing)
{
    struct budget budget;
    if (plan_for(model, DESKTOP_FREE_BYTES, 0, &budget)) {
        struct fetch_times times = {.cpu_s = 1 / DESKTOP_MEMORY_BYTES_PER_S};
        struct prediction local = predict_token(model->keeping.policy, &model->weights, &budget, &times), even = local;
        even.missed_bytes = used_expert_bytes(&model->weights) * (1 - budget_cached_share(&budget));
        printf("| %s, %s and %s | %s | %.0f, %.0f | %.1f%% | %.1f-%.1f |", typing.preset, typing.trunk, typing.experts,
               sluice_get_layout(model).trunk, (double)trunk_bytes(&model->weights) * 1e-9, local.streamed_bytes * 1e-9,
               100 * budget_cached_share(&budget), local.missed_bytes * 1e-9, even.missed_bytes * 1e-9);
        for (int drive_count = 1; drive_count <= 4; drive_count *= 2) {
            double rate = drive_count * DESKTOP_DRIVE_BYTES_PER_S;
            printf(" %.2f-%.2f; %.0f s |", predicted_tok_s(&even, rate, rate), predicted_tok_s(&local, rate, rate),
                   DESKTOP_OPENING_S + (double)budget.ram.pinned_bytes / rate);
        }
        putchar('\n');
    }
    budget_free(&budget);
}

static void print_desktops(const sluice_model *model, struct typing typing)
{
    (void)typing;
    struct budget budget;
    bool fits = plan_for(model, DESKTOP_FREE_BYTES, 0, &budget);
    struct fetch_times times = {.cpu_s = 1 / DESKTOP_MEMORY_BYTES_PER_S};
    for (unsigned count = 2; fits && count <= 8; count *= 2) {
        struct prediction token = predict_token(model->keeping.policy, &model->weights, &budget, &times);
        for (unsigned gbits = 1; gbits <= 100; gbits *= 10) {
            struct cluster_outlook outlook =
                cluster_outlook(model, &(struct assumed_cluster){count, gbits * 1e9, DESKTOP_DRIVE_BYTES_PER_S, false,
                                                                 &budget, &token});
            if (gbits == 1)
                printf("| %s | %.2f | %u | %.0f%% |", sluice_get_layout(model).trunk, 1 / outlook.alone_s, count,
                       100 * outlook.hit_rate);
            printf(" %.2f; %.0f |", 1 / outlook.token_s, outlook.prefill_tok_s);
        }
        putchar('\n');
    }
    budget_free(&budget);
}

typedef void printer(const sluice_model *model, struct typing typing);

static status print_sparse(const struct specimen *what, printer *print, const char *folder, struct error *error)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/model.gguf", folder);
    struct typing typing = what->typing;
    struct recipe recipe = {what->family, *family_preset(what->family, typing.preset), typing.trunk, typing.experts,
                            .seed = 1};
    TRY(synth_random(&recipe, &(struct destination){.path = path, .sparse = true}, error));
    sluice_model *model;
    sluice_options options = {
        .gpu = "off", .thread_count = 8, .context_tokens = 64, .trunk = what->grade, .census = SLUICE_CENSUS_IGNORE};
    status result = (status)sluice_open(path, &options, &model, (sluice_error *)(void *)error);
    if (result == OK)
        print(model, typing);
    sluice_close(model);
    remove(path);
    return result;
}

static struct typing typing_of(const struct preset *preset)
{
    for (const struct typing *typing = typings; typing < typings + COUNT_OF(typings); typing++)
        if (strcmp(typing->preset, preset->name) == 0)
            return *typing;
    return (struct typing){preset->name, "Q4_K", "Q4_K"};
}

static status print_tables(const char *folder, struct error *error)
{
    puts(
        "| Family | Published shapes | GGUF architecture | safetensors `model_type` | Oracles | Trained weights run |\n"
        "|---|---|---|---|---|---|");
    for (size_t f = 0; families[f]; f++)
        print_family(families[f]);

    puts("\n| Model, experts' type, size | Card | 16 GB of RAM | 32 GB | 64 GB | 128 GB |\n|---|---|---|---|---|---|");
    for (size_t f = 0; families[f]; f++)
        for (const struct preset *preset = families[f]->presets; preset->name; preset++)
            if (preset->published)
                TRY(print_sparse(&(struct specimen){families[f], typing_of(preset), "exact"}, print_plans, folder,
                                 error));

    puts("\n| Model, its trunk and experts | `--trunk` | GB of trunk, and paged | Experts cached | "
         "GB of experts for a token | One drive: tok/s; start | Two | Four |\n|---|---|---|---|---|---|---|---|");
    for (size_t g = 0; g < COUNT_OF(giants); g++)
        TRY(print_sparse(&giants[g], print_desktop, folder, error));
    return OK;
}

static status print_cluster_table(const char *folder, struct error *error)
{
    puts("| `--trunk` | One desktop: tok/s | Desktops | Hit rate | 1 Gbit/s: tok/s; most for a prompt | 10 Gbit/s | "
         "100 Gbit/s |\n"
         "|---|---|---|---|---|---|---|");
    TRY(print_sparse(&giants[0], print_desktops, folder, error));
    return print_sparse(&giants[3], print_desktops, folder, error);
}

int main(int count, char **words)
{
    if (count != 3) {
        fprintf(stderr, "Usage: %s models|cluster FOLDER\n", words[0]);
        return 2;
    }
    struct error error;
    if ((strcmp(words[1], "cluster") == 0 ? print_cluster_table : print_tables)(words[2], &error) == OK)
        return 0;
    fprintf(stderr, "%s\n", error.message);
    return 1;
}
