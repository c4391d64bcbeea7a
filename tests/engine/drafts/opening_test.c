/* Which drafter a model gets, what it costs in memory, and what is refused. */
#include "engine/models/mtp.h"
#include "tests/engine/drafts/rig.h"
#include "tests/support/runs.h"

static struct error lines;

static void note_line(void *context, const char *line)
{
    (void)context;
    error_append(&lines, "%s\n", line);
}

/* The sources of its drafts, or else why it does not open. */
static const char *outcome_of(struct path path, sluice_options options)
{
    static sluice_error error;
    sluice_model *model;
    options.gpu = "off";
    options.census = SLUICE_CENSUS_IGNORE;
    options.thread_count = 1;
    lines.message[0] = '\0';
    sluice_set_log(note_line, NULL);
    if (sluice_open(path.text, &options, &model, &error) != SLUICE_OK)
        return error.message;
    const char *sources = sluice_get_layout(model).drafts;
    sluice_close(model);
    return sources;
}

static struct path sparse_model(struct recipe recipe, const char *name)
{
    struct error error;
    struct path path = scratch_path("%s", name);
    ASSERT_OK(synth_random(&recipe, &(struct destination){.path = path.text, .sparse = true}, &error));
    return path;
}

Test(opening, a_head_is_used_if_it_is_there_and_refused_if_it_is_not)
{
    struct path plain = sparse_model(small_recipe("qwen35moe", NULL, MTP_NONE), "plain.gguf");
    struct path inside = sparse_model(small_recipe("qwen35moe", NULL, MTP_INSIDE), "inside.gguf");
    cr_assert_str_eq(outcome_of(inside, (sluice_options){0}), "mtp+ngram");
    cr_assert_str_eq(outcome_of(inside, (sluice_options){.spec = "ngram"}), "ngram");
    cr_assert_str_eq(outcome_of(plain, (sluice_options){.spec = "mtp", .draft_path = inside.text}), "mtp");
    cr_assert_str_eq(outcome_of(inside, (sluice_options){.draft_path = plain.text}), "model+ngram");
    cr_assert_str_eq(outcome_of(plain, (sluice_options){0}), "ngram");
    cr_assert_str_empty(lines.message);
    ASSERT_SAYS(outcome_of(plain, (sluice_options){.spec = "mtp"}),
                "plain.gguf has no MTP head, only the model's own layers. Give --draft");
    ASSERT_SAYS(outcome_of(inside, (sluice_options){.spec = "mtp", .draft_path = plain.text}), "leave out --spec mtp");
}

Test(opening, a_drafter_of_another_kind_is_named_or_passed_over)
{
    const struct tensor_name names[] = {{NAME(ROLE_NEXT_NORM, ALONE, NULL, "mtp.0.main_norm.weight")}, {0}};
    struct family family = deepseek4_family;
    family.mtp_styles = (struct mtp_style[]){{FORMAT_SAFETENSORS, "mtp.0", names}, {0}};
    struct recipe recipe = small_recipe("deepseek4", NULL, MTP_INSIDE);
    recipe.family = &family;
    struct path path = sparse_model(recipe, "model");
    ASSERT_SAYS(outcome_of(path, (sluice_options){.spec = "mtp"}), "has tensors that draft, such as mtp.0.");
    cr_assert_str_eq(outcome_of(path, (sluice_options){0}), "ngram");
    cr_assert_eq(count_of(lines.message, "is skipped, as sluice cannot use it"), 1);
}

Test(opening, another_models_head_or_vocabulary_is_refused)
{
    struct path path = sparse_model(small_recipe("qwen35moe", NULL, MTP_NONE), "model.gguf");
    struct recipe other = small_recipe("qwen35moe", NULL, MTP_ALONE);
    other.preset.shape.expert_count *= 2;
    const char *why = outcome_of(path, (sluice_options){.draft_path = sparse_model(other, "wider.gguf").text});
    ASSERT_SAYS(why, "not of the shape");
    ASSERT_SAYS(why, "Give --draft the head that was published with model.gguf");
    other.preset.shape.layer_count++;
    ASSERT_SAYS(outcome_of(path, (sluice_options){.draft_path = sparse_model(other, "deeper.gguf").text}),
                "such as blk.3.nextn.");

    struct path small = sparse_model(small_recipe("llama", NULL, MTP_NONE), "small");
    cr_assert_str_eq(outcome_of(path, (sluice_options){.draft_path = small.text}), "model+ngram");
    struct path file = scratch_path("small/tokenizer.json");
    json_t *tokenizer = json_load_file(file.text, 0, NULL);
    json_t *vocabulary = json_object_get(json_object_get(tokenizer, "model"), "vocab");
    json_t *a = json_object_get(vocabulary, "a"), *b = json_object_get(vocabulary, "b");
    json_int_t first = json_integer_value(a);
    cr_assert(json_integer_set(a, json_integer_value(b)) == 0 && json_integer_set(b, first) == 0);
    cr_assert_eq(json_dump_file(tokenizer, file.text, 0), 0);
    json_decref(tokenizer);
    ASSERT_SAYS(outcome_of(path, (sluice_options){.draft_path = small.text}), "it has another vocabulary");
}

/* Its head's trunk and buffers take some 70 MiB. */
static struct path large_model(enum mtp_choice mtp, const char *name)
{
    struct recipe recipe = recipe_of("qwen35moe", "qwen3.6-35b-a3b", NULL);
    recipe.preset.shape.layer_count = 4;
    recipe.preset.shape.vocabulary_size = 512;
    recipe.mtp = mtp;
    return sparse_model(recipe, name);
}

#define PLAN(path, ...) SLUICE("plan", (path).text, "--json", "--gpu", "off", "-t", "1", "-c", "4096", __VA_ARGS__)

Test(opening, the_plan_counts_the_drafter_and_leaves_the_cache_to_the_model)
{
    struct path path = large_model(MTP_INSIDE, "model.gguf");
    struct outcome off = PLAN(path, "--cache", "10%", "--batch", "64", "--spec", "ngram");
    struct outcome on = PLAN(path, "--cache", "10%", "--batch", "64");
    cr_assert_eq(json_field(on, "ram.cache_bytes"), json_field(off, "ram.cache_bytes"));
    cr_assert_float_eq(json_field(on, "drafter.cache_share"), 0.1, 0.01);
    cr_assert_gt(json_field(on, "drafter.ram_bytes"), json_field(on, "ram.cache_bytes") / 4);
    cr_assert_gt(json_field(on, "ram.program_bytes") + MIB,
                 json_field(off, "ram.program_bytes") + json_field(on, "drafter.ram_bytes"));
    ASSERT_SAYS(SLUICE("plan", path.text, "--gpu", "off").out, "Drafter   the MTP head in model.gguf, on the CPU");
}

Test(opening, without_room_a_head_is_left_out_unless_it_was_asked_for)
{
    struct path path = large_model(MTP_INSIDE, "model.gguf");
    struct outcome off = PLAN(path, "--cache", "0", "--batch", "16", "--spec", "ngram");
    uint64_t settled_bytes = (uint64_t)(json_field(off, "ram.planned_bytes") - json_field(off, "ram.spare_bytes"));
    struct short_text ram = size_flag_above(settled_bytes + 64 * MIB); /* half of that is for the context */
    struct outcome tight = PLAN(path, "--batch", "16", "--ram", ram.text);
    cr_assert_eq(json_field(tight, "ram.streamed_trunk_bytes"), 0);
    ASSERT_SAYS(tight.err, "The MTP head is skipped: there is no room");
    cr_assert_gt(json_field(PLAN(path, "--batch", "16", "--ram", ram.text, "--spec", "mtp"), "drafter.ram_bytes"), 0);

    struct outcome refused = PLAN(path, "--ram", ram.text, "--draft", large_model(MTP_NONE, "whole.gguf").text);
    cr_assert_eq(refused.exit_status, 1);
    ASSERT_SAYS(refused.err, "does not fit beside the model");
    ASSERT_SAYS(refused.err, "Or leave out --draft.");
}

/* The logits of its drafts take 30 MiB. */
Test(opening, the_ram_that_does_without_speculation_does_with_auto)
{
    struct recipe recipe = small_recipe("qwen35", NULL, MTP_INSIDE);
    recipe.preset.shape.vocabulary_size = 1 << 18;
    struct path path = sparse_model(recipe, "model.gguf");
    struct outcome refused = PLAN(path, "--batch", "16", "--ram", "1M", "--spec", "off");
    struct outcome tight = PLAN(path, "--batch", "16", "--ram", word_after(refused.err, "Use --ram ").text);
    cr_assert_eq(tight.exit_status, 0, "%s", tight.err);
    ASSERT_SAYS(tight.err, "Speculation is off");
}
