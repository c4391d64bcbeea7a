/* MTP heads against what other programs computed from the same seeded ones, and in each way that files hold them. */
#include <math.h>
#include <stdio.h>
#include <unistd.h>

#include "engine/models/mtp.h"
#include "tests/engine/drafts/rig.h"

/* Of the logits' root mean square, for every draft. Keys and values are rounded to halves, in the model and the head.
 */
static const double tolerance = 0.002;

typedef void mistake(sluice_model *head);

static const char *text_of(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

/* The worst over all first and second drafts. */
static double distance_of(const json_t *fixture, const json_t *example, const char *suffix, mistake *make)
{
    static unsigned serial;
    char name[32];
    const char *family = text_of(example, "family");
    bool is_alone = strcmp(text_of(example, "mtp"), "alone") == 0;
    snprintf(name, sizeof name, "%u%s", serial++, suffix);
    struct path path = small_model(family, "F32", is_alone ? MTP_NONE : MTP_INSIDE, name);
    snprintf(name, sizeof name, "%u%s", serial++, suffix);
    sluice_model *model = with_drafter(path, is_alone ? small_model(family, "F32", MTP_ALONE, name).text : NULL);
    if (make)
        make((sluice_model *)drafter_model(model->speculation.drafter));

    int32_t tokens[128], counts[8];
    tokens_from_json(json_object_get(fixture, "tokens"), tokens, COUNT_OF(tokens));
    size_t case_count = tokens_from_json(json_object_get(fixture, "counts"), counts, COUNT_OF(counts));
    size_t stride = (size_t)json_integer_value(json_object_get(fixture, "stride")), compared = 0;
    const json_t *expected = json_object_get(example, "logits");
    sluice_sequence *sequence = new_sequence(model);
    struct logits two[2];
    double worst = 0;
    for (size_t draft = 0; draft < 2 * case_count; draft++) {
        if (draft % 2 == 0)
            draft_twice(sequence, tokens, (uint32_t)counts[draft / 2], two);
        double difference_squares = 0, squares = 0;
        for (size_t i = 0; i < TINY_VOCABULARY; i += stride) {
            double wanted = json_number_value(json_array_get(expected, compared++));
            difference_squares += pow(two[draft % 2].values[i] - wanted, 2);
            squares += wanted * wanted;
        }
        worst = fmax(worst, sqrt(difference_squares / squares));
    }
    cr_assert_eq(compared, json_array_size(expected));
    sluice_sequence_free(sequence);
    sluice_close(model);
    cr_log_info("%s%s, %s: %.5f", family, suffix, text_of(fixture, "oracle"), worst);
    return worst;
}

/* For one family, or with NULL for all. */
static void hold_against(const char *fixture_name, const char *family, const char *suffix, mistake *make)
{
    json_t *fixture = oracle_fixture(fixture_name), *example = NULL;
    size_t index = 0, tried_count = 0;
    json_array_foreach (json_object_get(fixture, "cases"), index, example) {
        if (family && strcmp(family, text_of(example, "family")) != 0)
            continue;
        double distance = distance_of(fixture, example, suffix, make);
        cr_expect(make ? distance > 10 * tolerance : distance < tolerance, "%s is off by %.5f",
                  text_of(example, "family"), distance);
        tried_count++;
    }
    cr_assert_gt(tried_count, 0);
    json_decref(fixture);
}

Test(heads, they_agree_with_transformers)
{
    hold_against("mtp_transformers.json", NULL, "", NULL);
}

Test(heads, they_agree_with_llama_cpp)
{
    hold_against("mtp_llama_cpp.json", NULL, ".gguf", NULL);
}

/* transformers has no head for it, and its weights are the same in either format. */
Test(heads, deepseek4s_folder_agrees_with_llama_cpp)
{
    hold_against("mtp_llama_cpp.json", "deepseek4", "", NULL);
}

static void swap_norms(sluice_model *head)
{
    float *next = weights_host_vector(&head->weights, ROLE_NEXT_NORM, 0);
    float *hidden = weights_host_vector(&head->weights, ROLE_HIDDEN_NORM, 0);
    for (uint32_t i = 0; i < head->blueprint.shape.width; i++) {
        float kept = next[i];
        next[i] = hidden[i];
        hidden[i] = kept;
    }
}

static void turn_other_pairs(sluice_model *head)
{
    head->blueprint.shape.rope.pairing = PAIR_HALVES;
}

Test(heads, mistakes_exceed_the_tolerance)
{
    hold_against("mtp_transformers.json", "qwen35", "", swap_norms);
    hold_against("mtp_llama_cpp.json", "deepseek4", ".gguf", swap_norms);
    hold_against("mtp_llama_cpp.json", "glm4moelite", ".gguf", turn_other_pairs);
}

Test(heads, one_in_a_quantized_folder_drafts_alike_from_inside_and_apart)
{
    struct path inside = small_model("deepseek2", "FP8", MTP_INSIDE, "inside");
    struct path plain = small_model("deepseek2", "FP8", MTP_NONE, "plain");
    struct path alone = small_model("deepseek2", "FP8", MTP_ALONE, "alone");
    ASSERT_SAME_LOGITS(second_draft(with_drafter(inside, NULL)), second_draft(with_drafter(plain, alone.text)));
}

Test(heads, colibris_is_found_in_files_of_its_own)
{
    struct path plain = small_model("glm-dsa", "INT4_PACKED", MTP_NONE, "plain");
    struct logits expected =
        second_draft(with_drafter(plain, small_model("glm-dsa", "INT4_PACKED", MTP_ALONE, "alone").text));
    struct path head = scratch_path("plain/out-mtp-00000.safetensors");
    cr_assert_eq(rename(scratch_path("alone/out-00000.safetensors").text, head.text), 0);
    ASSERT_SAME_LOGITS(second_draft(with_drafter(plain, NULL)), expected);
    ASSERT_SAME_LOGITS(second_draft(with_drafter(plain, head.text)), expected);

    cr_assert_eq(truncate(head.text, 9), 0);
    sluice_model *model = with_drafter(plain, NULL);
    cr_assert_str_eq(sluice_get_layout(model).drafts, "ngram");
    sluice_close(model);
}

Test(heads, ds4s_names_and_another_format_give_the_same_drafts)
{
    struct path plain = small_model("deepseek4", "F32", MTP_NONE, "plain.gguf");
    struct recipe recipe = small_recipe("deepseek4", "F32", MTP_ALONE);
    struct path folder = synth_recipe(&recipe, "folder", 1);
    struct family family = deepseek4_family;
    family.mtp_styles++;
    recipe.family = &family;
    ASSERT_SAME_LOGITS(second_draft(with_drafter(plain, synth_recipe(&recipe, "ds4.gguf", 1).text)),
                       second_draft(with_drafter(plain, folder.text)));
}

/* The file declares a head, which it neither has nor counts. */
Test(heads, a_last_block_of_deepseek4_that_is_no_head_is_a_layer)
{
    struct path path = small_model("deepseek4", "Q8_0", MTP_NONE, "model.gguf");
    struct recipe recipe = small_recipe("deepseek4", "Q8_0", MTP_NONE);
    recipe.preset.shape.draft_layer_count = 1;
    struct path declared = synth_recipe(&recipe, "declared.gguf", 1);
    char header[4096];
    FILE *file = fopen(declared.text, "r+");
    cr_assert(file && fread(header, sizeof header, 1, file) == 1);
    char *key = memmem(header, sizeof header, "block_count", strlen("block_count"));
    cr_assert(key && key[strlen("block_count") + sizeof(uint32_t)]-- == 3);
    cr_assert(fseek(file, 0, SEEK_SET) == 0 && fwrite(header, sizeof header, 1, file) == 1 && fclose(file) == 0);

    sluice_model *models[] = {with_drafter(path, NULL), with_drafter(declared, NULL)};
    cr_assert(models[1]->blueprint.shape.layer_count == 2 && models[0]->identity == models[1]->identity);
    sluice_close(models[0]);
    sluice_close(models[1]);
}
