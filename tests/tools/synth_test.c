#include <criterion/criterion.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "engine/text/tokenizer.h"
#include "kernels/unpack.h"
#include "tests/support/command.h"
#include "tests/support/models.h"
#include "tools/synth/magnitudes.h"
#include "tools/synth/noise.h"
#include "tools/synth/synth.h"

static struct checkpoint *opened(const char *path)
{
    struct error error;
    struct checkpoint *checkpoint = NULL;
    ASSERT_OK(checkpoint_open(path, &checkpoint, &error));
    return checkpoint;
}

static uint64_t weight_count(const struct tensor *tensor)
{
    return tensor->bytes / type_infos[tensor->type].block_bytes * type_infos[tensor->type].block_weights;
}

/* The caller frees them. */
static float *values_of(const struct checkpoint *checkpoint, const char *name)
{
    const struct tensor *tensor = checkpoint_tensor(checkpoint, name);
    void *bytes = malloc(tensor->bytes);
    float *values = calloc(weight_count(tensor), sizeof *values);
    FILE *file = fopen(checkpoint->files[tensor->file].path, "rb");
    cr_assert(file && fseek(file, (long)tensor->offset, SEEK_SET) == 0 && fread(bytes, tensor->bytes, 1, file) == 1);
    fclose(file);
    type_widen(tensor->type, bytes, weight_count(tensor), values);
    free(bytes);
    return values;
}

static bool same_bytes(const char *a, const char *b)
{
    struct path first = scratch_path("%s", a), second = scratch_path("%s", b);
    return run_program((const char *[]){"/usr/bin/cmp", first.text, second.text, NULL}, NULL).exit_status == 0;
}

Test(synth, the_seed_decides_the_bytes)
{
    const char *runs[][2] = {{"a.gguf", "7"}, {"b.gguf", "7"}, {"c.gguf", "8"}};
    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        struct outcome outcome = SLUICE("synth", "olmoe", "--layers", "1", "--experts", "4", "--seed", runs[i][1],
                                        "--out", scratch_path("%s", runs[i][0]).text);
        cr_assert_eq(outcome.exit_status, 0, "%s", outcome.err);
    }
    cr_expect(same_bytes("a.gguf", "b.gguf"));
    cr_expect(!same_bytes("a.gguf", "c.gguf"));
}

/* Tensors are written a MiB at a time, which ends within a row of this width. That lies in expert 25's. */
Test(synth, experts_in_blocks_are_written_in_whole_rows)
{
    enum { ROW_BYTES = 80, ROW_COUNT = 512, EXPERT = 25 };
    struct recipe recipe = recipe_of("gpt-oss", "tiny", NULL);
    recipe.preset.shape.layer_count = 1;
    recipe.preset.shape.width = 2 * ROW_BYTES;
    struct checkpoint *checkpoint = opened(synth_recipe(&recipe, "model", 1).text);
    const struct tensor *tensor = checkpoint_tensor(checkpoint, "model.layers.0.mlp.experts.gate_up_proj_blocks");
    static uint8_t rows[ROW_COUNT][ROW_BYTES];
    FILE *file = fopen(checkpoint->files[tensor->file].path, "rb");
    cr_assert(file && fseek(file, (long)(tensor->offset + EXPERT * sizeof rows), SEEK_SET) == 0 &&
              fread(rows, sizeof rows, 1, file) == 1);
    fclose(file);
    for (uint32_t row = 0; row < ROW_COUNT; row++) {
        uint8_t expected[ROW_BYTES];
        uint64_t key = subkey(subkey(subkey(recipe.seed, role_seed(ROLE_EXPERT_GATE + row % 2)), 0), EXPERT);
        noise_row(TYPE_MXFP4_PACKED, 2 * ROW_BYTES, 1, subkey(key, row / 2), expected);
        cr_assert(memcmp(rows[row], expected, ROW_BYTES) == 0, "row %u", row);
    }
    checkpoint_close(checkpoint);
}

Test(synth, its_help_names_every_family)
{
    struct outcome outcome = SLUICE("synth", "--help");
    for (size_t i = 0; families[i]; i++)
        ASSERT_SAYS(outcome.out, families[i]->name);
}

Test(synth, published_presets_have_the_published_parameter_counts)
{
    const struct {
        const char *family, *preset;
        uint64_t parameter_count;
    } models[] = {
        {"qwen3moe", "qwen3-30b-a3b", 30532122624},         {"qwen3moe", "qwen3-235b-a22b", 235093634560},
        {"granitemoe", "granite-3.1-1b-a400m", 1334628352}, {"olmoe", "olmoe-1b-7b", 6919161856},
        {"mixtral", "mixtral-8x7b", 46702792704},           {"llama", "smollm2-135m", 134515008},
    };
    for (size_t i = 0; i < COUNT_OF(models); i++) {
        struct path path = scratch_path("%s.gguf", models[i].preset);
        struct outcome outcome =
            SLUICE("synth", models[i].family, "--preset", models[i].preset, "--sparse", "--out", path.text);
        cr_assert_eq(outcome.exit_status, 0, "%s", outcome.err);
        struct checkpoint *checkpoint = opened(path.text);
        uint64_t count = 0;
        for (size_t t = 0; t < checkpoint->tensor_count; t++)
            count += weight_count(&checkpoint->tensors[t]);
        cr_expect_eq(count, models[i].parameter_count, "%s", models[i].preset);
        checkpoint_close(checkpoint);
    }
}

Test(synth, noise_is_centred_and_has_the_size_asked_for)
{
    enum { WIDTH = 1 << 16 };
    static uint8_t row[WIDTH * sizeof(float)];
    static float values[WIDTH];
    for (enum weight_type type = 0; type < GGUF_TYPE_COUNT; type++) {
        noise_row(type, WIDTH, 0.02f, subkey(1, type), row);
        type_widen(type, row, WIDTH, values);
        double sum = 0, squares = 0;
        for (size_t i = 0; i < WIDTH; i++) {
            sum += values[i];
            squares += values[i] * values[i];
        }
        double mean = sum / WIDTH, rms = sqrt(squares / WIDTH);
        cr_expect(fabs(mean) < 0.0005 && fabs(rms - 0.02) < 0.002, "%s: mean %g, rms %g", type_infos[type].name, mean,
                  rms);
    }
}

/* The share of experts that two tokens have in common on average, judged by their embeddings alone. */
static double shared_experts(const struct checkpoint *checkpoint, const struct shape *shape)
{
    float *embedding = values_of(checkpoint, "token_embd.weight"),
          *norm = values_of(checkpoint, "blk.0.ffn_norm.weight");
    float *router = values_of(checkpoint, "blk.0.ffn_gate_inp.weight");
    double picks[128] = {0}, pairs = 0, token_count = shape->vocabulary_size;
    for (size_t token = 0; token < shape->vocabulary_size; token++) {
        float scores[COUNT_OF(picks)] = {0};
        for (size_t expert = 0; expert < shape->expert_count; expert++)
            for (size_t i = 0; i < shape->width; i++)
                scores[expert] += router[expert * shape->width + i] * norm[i] * embedding[token * shape->width + i];
        for (size_t expert = 0; expert < shape->expert_count; expert++) {
            uint32_t better_count = 0;
            for (size_t other = 0; other < shape->expert_count; other++)
                better_count += scores[other] > scores[expert];
            if (better_count < shape->top_k)
                pairs += picks[expert]++;
        }
    }
    free(embedding);
    free(norm);
    free(router);
    return pairs / (token_count * (token_count - 1) / 2) / shape->top_k;
}

Test(synth, published_presets_route_as_locally_as_real_models)
{
    const char *presets[][3] = {{"qwen3moe", "qwen3-30b-a3b", "a.gguf"},
                                {"granitemoe", "granite-3.1-1b-a400m", "b.gguf"}};
    for (size_t i = 0; i < COUNT_OF(presets); i++) {
        struct recipe recipe = recipe_of(presets[i][0], presets[i][1], "Q4_K");
        recipe.preset.shape.layer_count = 1;
        recipe.preset.shape.vocabulary_size = 260;
        recipe.preset.shape.ffn_width = 1;
        struct checkpoint *checkpoint = opened(synth_recipe(&recipe, presets[i][2], 1).text);
        double share = shared_experts(checkpoint, &recipe.preset.shape);
        cr_expect(share > 0.33 && share < 0.44, "%s: %.3f", presets[i][1], share);
        checkpoint_close(checkpoint);
    }
}

Test(synth, both_formats_hold_the_same_tokenizer)
{
    const char *names[] = {"model.gguf", "model"}, text[] = "ab c\xff<|endoftext|>";
    const int32_t expected[] = {256 + 26 + 1, 256 + 2, 0xff, 511};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct error error;
        struct checkpoint *checkpoint = opened(synth_model("llama", NULL, names[i], 1).text);
        struct tokenizer *tokenizer = NULL;
        int32_t *tokens = NULL;
        size_t count = 0;
        ASSERT_OK(tokenizer_open(checkpoint, &tokenizer, &error));
        ASSERT_OK(tokenizer_encode(tokenizer, text, strlen(text), ENCODE_PARSE_CONTROL, &tokens, &count, &error));
        cr_expect(count == COUNT_OF(expected) && memcmp(tokens, expected, sizeof expected) == 0, "%s", names[i]);
        cr_expect(tokenizer_is_end(tokenizer, 511));
        free(tokens);
        tokenizer_close(tokenizer);
        checkpoint_close(checkpoint);
    }
}

static void last_logits(const char *path, float *logits)
{
    sluice_error error;
    sluice_model *model = load_on_cpu(path, 0);
    sluice_sequence *sequence = NULL;
    cr_assert(sluice_sequence_create(model, &sequence, &error) == SLUICE_OK, "%s", error.message);
    cr_assert(sluice_sequence_feed(sequence, (int32_t[]){5, 300, 77}, 3, logits, NULL, &error) == SLUICE_OK, "%s",
              error.message);
    sluice_sequence_free(sequence);
    sluice_close(model);
}

Test(synth, an_upcycled_model_has_distinct_experts_and_the_original_logits)
{
    struct path dense = synth_model("llama", NULL, "dense", 2), mixture = scratch_path("mixture");
    struct outcome outcome =
        SLUICE("synth", "mixtral", "--upcycle", dense.text, "--experts", "3", "--out", mixture.text);
    cr_assert_eq(outcome.exit_status, 0, "%s", outcome.err);
    cr_expect(same_bytes("dense/tokenizer.json", "mixture/tokenizer.json"));

    struct checkpoint *checkpoint = opened(mixture.text);
    float *first = values_of(checkpoint, "model.layers.0.block_sparse_moe.experts.0.w1.weight");
    float *last = values_of(checkpoint, "model.layers.0.block_sparse_moe.experts.2.w1.weight");
    cr_expect(first[0] != last[0]);
    free(first);
    free(last);
    checkpoint_close(checkpoint);

    float expected[512], found[512];
    last_logits(dense.text, expected);
    last_logits(mixture.text, found);
    for (size_t i = 0; i < COUNT_OF(found); i++)
        cr_assert(fabsf(found[i] - expected[i]) < 0.01f, "%g is not %g", found[i], expected[i]);
}

Test(synth, wrong_usage_is_explained_and_writes_nothing)
{
    const char *cases[][4] = {
        {"qwen", "--seed", "1", "qwen3moe, qwen35moe"},
        {"olmoe", "--preset", "huge", "tiny, olmoe-1b-7b"},
        {"olmoe", "--type", "TQ1_0", "NVFP4_PACKED, mixed or every"},
        {"olmoe", "--type", "Q4_K", "ends in .gguf"},
        {"olmoe", "--vocab", "100", "--vocab 260"},
        {"olmoe", "--experts", "2", "has only 2"},
        {"olmoe", "--layers", "99999", "4096 at most"},
        {"llama", "--experts", "4", "llama has no experts"},
        {"olmoe", "--upcycle", "anything", "makes a mixtral"},
    };
    struct path out = scratch_path("out");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct outcome outcome = SLUICE("synth", cases[i][0], cases[i][1], cases[i][2], "--out", out.text);
        cr_expect_eq(outcome.exit_status, 2, "%s", outcome.err);
        ASSERT_SAYS(outcome.err, cases[i][3]);
        cr_assert(access(out.text, F_OK) != 0);
    }
}
