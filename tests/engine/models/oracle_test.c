/* sluice against what other programs computed from the same seeded models; tests/oracles makes the fixtures. */
#include <criterion/criterion.h>
#include <math.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/unpack.h"
#include "tests/support/models.h"
#include "tools/synth/synth.h"

/* A position's distance is the root mean square of its logits' errors, as a share of that of the logits. */
struct distances {
    double median, worst;
};

/* With F32 activations only keys and values are rounded, to halves, and this holds at every position. */
static const double exact_tolerance = 0.002;

/* For such weights sluice rounds activations to 8 bits, or llama.cpp to BF16. That can tip a close choice of experts at
 * some position, so this holds for the median. */
static const double rounded_tolerance = 0.04;

enum { TOKEN_LIMIT = 512, VOCABULARY_SIZE = 512 };

static const char *text_of(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static uint32_t count_of(const json_t *object, const char *key)
{
    return (uint32_t)json_integer_value(json_object_get(object, key));
}

static struct recipe recipe_for(const json_t *fixture, const json_t *example)
{
    struct recipe recipe = recipe_of(text_of(example, "family"), text_of(example, "preset"), text_of(example, "type"));
    recipe.expert_type = text_of(example, "expert_type");
    recipe.preset.shape.layer_count = count_of(fixture, "layers");
    if (recipe.family->has_experts)
        recipe.preset.shape.expert_count = count_of(fixture, "experts");
    return recipe;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static struct distances distances_of(const char *path, const json_t *fixture, const json_t *example)
{
    int32_t tokens[TOKEN_LIMIT], positions[TOKEN_LIMIT];
    tokens_from_json(json_object_get(fixture, "tokens"), tokens, TOKEN_LIMIT);
    size_t position_count = tokens_from_json(json_object_get(fixture, "positions"), positions, TOKEN_LIMIT);
    const json_t *expected = json_object_get(example, "logits");

    sluice_error error;
    sluice_model *model = load_on_cpu(path, 0);
    sluice_sequence *sequence = NULL;
    cr_assert_eq(sluice_vocabulary_size(model), VOCABULARY_SIZE);
    cr_assert(sluice_sequence_create(model, &sequence, &error) == SLUICE_OK, "%s", error.message);
    double distances[TOKEN_LIMIT];
    size_t compared = 0;
    for (size_t p = 0; p < position_count; p++) {
        float logits[VOCABULARY_SIZE];
        size_t done = sluice_sequence_length(sequence);
        cr_assert(sluice_sequence_feed(sequence, tokens + done, positions[p] + 1 - done, logits, NULL, &error) ==
                      SLUICE_OK,
                  "%s", error.message);
        double difference_squares = 0, squares = 0;
        for (size_t i = 0; i < VOCABULARY_SIZE; i += count_of(fixture, "stride")) {
            double wanted = json_number_value(json_array_get(expected, compared++));
            difference_squares += (logits[i] - wanted) * (logits[i] - wanted);
            squares += wanted * wanted;
        }
        distances[p] = sqrt(difference_squares / squares);
    }
    cr_assert_eq(compared, json_array_size(expected));
    sluice_sequence_free(sequence);
    sluice_close(model);
    qsort(distances, position_count, sizeof *distances, ascending);
    return (struct distances){distances[position_count / 2], distances[position_count - 1]};
}

static void expect_agreement(const char *fixture_name, bool oracle_rounds)
{
    json_t *fixture = oracle_fixture(fixture_name), *example = NULL;
    size_t index = 0;
    json_array_foreach (json_object_get(fixture, "cases"), index, example) {
        struct recipe recipe = recipe_for(fixture, example);
        char name[128];
        snprintf(name, sizeof name, "%s-%s-%s-%zu-%s", recipe.family->name, recipe.preset.name, recipe.type, index,
                 text_of(fixture, "model"));
        struct distances found = distances_of(synth_recipe(&recipe, name, 1).text, fixture, example);
        enum weight_type type = type_named(recipe.expert_type ? recipe.expert_type : recipe.type);
        bool rounded = oracle_rounds ? type > TYPE_F16 : type < TYPE_COUNT && type_infos[type].form != FORM_F32;
        rounded |= !oracle_rounds && recipe.family == &gpt_oss_family; /* its folders always have MXFP4 experts */
        /* llama.cpp rounds an indexer's queries too, which tips some of its choices among single positions. */
        bool tips = rounded || (oracle_rounds && recipe.family == &glm_dsa_family);
        cr_log_info("%s: median %.5f, worst %.5f", name, found.median, found.worst);
        cr_expect((tips ? found.median : found.worst) < (rounded ? rounded_tolerance : exact_tolerance),
                  "%s is off by up to %.5f", name, found.worst);
    }
    json_decref(fixture);
}

Test(oracles, every_family_agrees_with_transformers)
{
    expect_agreement("transformers.json", false);
}

Test(oracles, quantized_folders_agree_with_transformers)
{
    expect_agreement("transformers_quantized.json", false);
}

Test(oracles, every_family_and_type_agrees_with_llama_cpp)
{
    expect_agreement("llama_cpp.json", true);
}

Test(oracles, the_giants_agree_with_transformers_and_mlx)
{
    expect_agreement("transformers_long.json", false);
    expect_agreement("mlx_long.json", false);
}

Test(oracles, the_giants_published_containers_agree_with_transformers_and_mlx)
{
    expect_agreement("containers.json", false);
}

Test(oracles, the_giants_agree_with_llama_cpp)
{
    expect_agreement("llama_cpp_long.json", true);
}

/* ---- The comparison can fail: each mistake changes a setting, and leaves the weights as they were. ---- */

typedef void mistake(struct shape *shape);

static void expect_beyond(double tolerance, const char *fixture_name, const char *family_name, const char *preset,
                          const char *name, mistake *make)
{
    json_t *fixture = oracle_fixture(fixture_name), *example = NULL;
    size_t index = 0;
    json_array_foreach (json_object_get(fixture, "cases"), index, example) {
        if (strcmp(text_of(example, "family"), family_name) == 0 && strcmp(text_of(example, "preset"), preset) == 0)
            break;
    }
    cr_assert(index < json_array_size(json_object_get(fixture, "cases")));
    struct recipe recipe = recipe_for(fixture, example);
    if (make)
        make(&recipe.preset.shape);
    struct distances found = distances_of(synth_recipe(&recipe, name, 1).text, fixture, example);
    cr_log_info("%s: median %.5f, worst %.5f", name, found.median, found.worst);
    cr_expect(found.median > tolerance, "%s is off by only %.5f", name, found.median);
    json_decref(fixture);
}

static void expect_caught(const char *family_name, const char *preset, const char *name, mistake *make)
{
    expect_beyond(rounded_tolerance, "llama_cpp.json", family_name, preset, name, make);
}

static void flip_renormalizing(struct shape *shape)
{
    shape->renormalize = !shape->renormalize;
}

static void drop_yarn_magnitude(struct shape *shape)
{
    shape->rope.magnitude = 1;
}

static void drop_rope_scaling(struct shape *shape)
{
    shape->rope.scaling = ROPE_PLAIN;
}

static void pick_one_expert_fewer(struct shape *shape)
{
    shape->top_k--;
}

Test(oracles, mistakes_exceed_the_tolerance)
{
    /* The same weights in the other format are turned in the other pairs. */
    expect_caught("llama", "tiny", "pairing", NULL);
    expect_caught("qwen3moe", "tiny", "unnormalized.gguf", flip_renormalizing);
    expect_caught("olmoe", "tiny", "renormalized.gguf", flip_renormalizing);
    expect_caught("qwen3moe", "tiny-yarn", "magnitude.gguf", drop_yarn_magnitude);
    expect_caught("llama", "tiny-llama3", "unscaled.gguf", drop_rope_scaling);
    expect_caught("granitemoe", "tiny", "fewer.gguf", pick_one_expert_fewer);
}

static void widen_window(struct shape *shape)
{
    shape->window.span++;
}

static void round_yarn_bounds(struct shape *shape)
{
    shape->rope.unrounded = false;
}

static void turn_whole_heads(struct shape *shape)
{
    shape->rope.head_share = shape->rope.moving_share = 1;
}

static void drop_logit_cap(struct shape *shape)
{
    shape->logit_cap = 0;
}

static void ignore_groups(struct shape *shape)
{
    shape->top_groups = shape->group_count;
}

Test(oracles, mistakes_in_mixers_and_routers_exceed_the_tolerance)
{
    expect_beyond(exact_tolerance, "llama_cpp.json", "gpt-oss", "tiny", "window.gguf", widen_window);
    expect_beyond(exact_tolerance, "transformers.json", "gemma4", "tiny", "window", widen_window);
    expect_beyond(rounded_tolerance, "transformers.json", "gpt-oss", "tiny", "bounds", round_yarn_bounds);
    expect_beyond(exact_tolerance, "transformers.json", "gemma4", "tiny", "proportion", turn_whole_heads);
    expect_beyond(exact_tolerance, "transformers.json", "gemma4", "tiny", "uncapped", drop_logit_cap);
    expect_beyond(exact_tolerance, "transformers.json", "qwen35", "tiny", "partial", turn_whole_heads);
    expect_beyond(exact_tolerance, "llama_cpp.json", "qwen35moe", "tiny-yarn", "unscaled.gguf", drop_rope_scaling);
    expect_beyond(exact_tolerance, "transformers.json", "deepseek2", "tiny", "ungrouped", ignore_groups);
    /* The same weights in the other format give each value head another key head. */
    expect_beyond(exact_tolerance, "llama_cpp.json", "qwen35", "tiny", "heads", NULL);
}

static void choose_one_entry_more(struct shape *shape)
{
    shape->index.top_k++;
}

static void share_no_indexer(struct shape *shape)
{
    shape->index.period = 1;
}

static void open_streams_sooner(struct shape *shape)
{
    shape->streams.period--;
}

static void balance_streams_once(struct shape *shape)
{
    shape->streams.round_count = 1;
}

static void drop_score_gain(struct shape *shape)
{
    shape->relation.gain_floor = 0;
}

Test(oracles, mistakes_in_the_giants_exceed_the_tolerance)
{
    if (CASE_STRIDE > 1)
        cr_skip_test("it takes the sanitizers long, and runs no code that the agreement does not");
    expect_beyond(exact_tolerance, "llama_cpp_long.json", "glm-dsa", "tiny", "more.gguf", choose_one_entry_more);
    expect_beyond(exact_tolerance, "transformers_long.json", "glm-dsa", "tiny", "unshared", share_no_indexer);
    expect_beyond(exact_tolerance, "mlx_long.json", "kimi-k3", "tiny", "sooner", open_streams_sooner);
    expect_beyond(exact_tolerance, "transformers_long.json", "deepseek4", "tiny", "more", choose_one_entry_more);
    expect_beyond(exact_tolerance, "transformers_long.json", "deepseek4", "tiny", "once", balance_streams_once);
    expect_beyond(exact_tolerance, "transformers_long.json", "inkling", "tiny", "flat", drop_score_gain);
}

static unsigned hex_byte(const char *hex)
{
    return (unsigned)strtoul((char[]){hex[0], hex[1], '\0'}, NULL, 16);
}

Test(oracles, every_type_widens_to_the_bits_that_gguf_gives)
{
    json_t *fixture = oracle_fixture("widened_blocks.json"), *example = NULL;
    enum { WEIGHT_COUNT = 1 << 18 };
    static uint8_t blocks[WEIGHT_COUNT * sizeof(float)];
    static float values[WEIGHT_COUNT];
    cr_assert_eq(json_integer_value(json_object_get(fixture, "weight_count")), WEIGHT_COUNT);
    for (uint32_t i = 0; i < sizeof blocks / SHA256_DIGEST_LENGTH; i++)
        SHA256((const uint8_t *)&i, sizeof i, blocks + (size_t)i * SHA256_DIGEST_LENGTH);
    size_t index = 0;
    json_array_foreach (json_object_get(fixture, "cases"), index, example) {
        enum weight_type type = type_named(text_of(example, "type"));
        cr_assert_eq(type, index);
        type_widen(type, blocks, WEIGHT_COUNT, values);
        for (size_t i = 0; i < WEIGHT_COUNT; i++)
            values[i] = isfinite(values[i]) ? values[i] : INFINITY;
        uint8_t digest[SHA256_DIGEST_LENGTH];
        SHA256((const uint8_t *)values, sizeof values, digest);
        for (size_t i = 0; i < sizeof digest; i++)
            cr_assert_eq(digest[i], hex_byte(text_of(example, "sha256_of_floats") + 2 * i), "%s",
                         type_infos[type].name);
    }
    cr_assert_eq(index, GGUF_TYPE_COUNT);
    json_decref(fixture);
}
