/* A shape that the loader lets through must run: buffers that overlap or fall short show as bits that differ. */
#include <stdio.h>

#include "tests/engine/models/editing.h"
#include "tests/support/engine.h"

enum { TOKEN_COUNT = 20, SEED_COUNT = 45 };

#define DIAL(member, ...)                        \
    {                                            \
#member, offsetof(struct shape, member), \
        {                                        \
            __VA_ARGS__                          \
        }                                        \
    }

/* Each is turned where the family's preset uses it. */
static const struct dial {
    const char *name;
    size_t offset;
    uint32_t values[6]; /* the first is the usual one */
} dials[] = {
    DIAL(layer_count, 2, 1, 3, 4, 5, 2),
    DIAL(width, 64, 1, 16, 33, 48, 288),
    DIAL(vocabulary_size, 260, 261, 263, 272, 289, 300),
    DIAL(context_length, 64, TOKEN_COUNT, 21, 65, 129, 1000),
    DIAL(global_period, 2, 1, 3, 4, 5, 100),
    DIAL(head_count, 4, 1, 2, 3, 6, 34),
    DIAL(kv_head_count, 1, 2, 3, 4, 6, 17),
    DIAL(head_size, 64, 16, 32, 48, 256, 576),
    DIAL(value_size, 32, 64, 96, 160, 288, 576),
    DIAL(rope.dimensions, 16, 2, 6, 32, 48, 64),
    DIAL(window.span, 8, 1, 2, 63, 65, 1000),
    DIAL(window.kv_head_count, 1, 2, 3, 4, 6, 17),
    DIAL(window.head_size, 32, 16, 48, 64, 256, 576),
    DIAL(latent.query_rank, 32, 0, 1, 17, 48, 1000),
    DIAL(latent.rank, 64, 16, 32, 128, 256, 512),
    DIAL(latent.plain_size, 32, 64, 96, 160, 288, 576),
    DIAL(delta.key_count, 1, 2, 3, 4, 1, 2),
    DIAL(delta.value_count, 2, 1, 3, 4, 6, 9),
    DIAL(delta.size, 32, 64, 96, 160, 224, 256),
    DIAL(index.head_count, 4, 1, 3, 17, 33, 64),
    DIAL(index.size, 64, 16, 32, 48, 256, 576),
    DIAL(index.top_k, 6, 1, 2, 19, 65, 1000),
    DIAL(heads_down.group_count, 2, 1, 3, 4, 6, 17),
    DIAL(heads_down.rank, 32, 1, 3, 17, 48, 600),
    DIAL(relation.reach, 12, 1, 2, 17, 65, 1000),
    DIAL(relation.gain_floor, 8, 0, 1, 2, 19, 1000),
    DIAL(streams.count, 2, 1, 3, 5, 17, 32),
    DIAL(streams.period, 2, 1, 3, 4, 5, 100),
    DIAL(ffn_width, 32, 1, 7, 16, 48, 288),
    DIAL(dense_layer_count, 1, 0, 2, 3, 1, 0),
    DIAL(dense_width, 32, 1, 7, 16, 48, 1000),
    DIAL(shared_count, 1, 2, 3, 5, 17, 64),
    DIAL(shared_width, 32, 1, 7, 16, 48, 1000),
    DIAL(rival_count, 2, 1, 3, 5, 17, 62),
    DIAL(expert_width, 32, 1, 7, 16, 48, 288),
    DIAL(hashed_layer_count, 1, 0, 2, 3, 5, 100),
    DIAL(expert_count, 4, 1, 2, 3, 9, 66),
    DIAL(top_k, 2, 1, 3, 4, 9, 64),
    DIAL(group_count, 2, 1, 3, 4, 33, 64),
    DIAL(top_groups, 1, 2, 3, 4, 33, 64),
};

/* Says in `story` what is odd about it. */
static struct recipe odd_recipe(const struct family *family, const char *type, uint64_t seed, struct error *story)
{
    struct recipe recipe = recipe_of(family->name, "tiny", type);
    error_set(story, "seed %llu, %s in %s:", (unsigned long long)seed, family->name, type);
    for (size_t i = 0; i < COUNT_OF(dials); i++) {
        uint32_t *field = (uint32_t *)(void *)((char *)&recipe.preset.shape + dials[i].offset);
        uint64_t noise = scramble(seed * COUNT_OF(dials) + i), choice = noise % 3 ? 0 : 1 + noise / 3 % 5;
        if (*field && choice)
            error_append(story, " %s=%u", dials[i].name, dials[i].values[choice]);
        *field = *field ? dials[i].values[choice] : 0;
    }
    return recipe;
}

static struct logits fed_in_steps(sluice_model *model, size_t step, const char *story)
{
    sluice_error error;
    struct logits logits = {0};
    int32_t tokens[TOKEN_COUNT];
    for (size_t i = 0; i < TOKEN_COUNT; i++)
        tokens[i] = (int32_t)(sluice_vocabulary_size(model) - 1 - i * i % 256);
    sluice_sequence *sequence = new_sequence(model);
    for (size_t at = 0; at < TOKEN_COUNT; at += step)
        cr_assert(sluice_sequence_feed(sequence, tokens + at, step, logits.values, NULL, &error) == SLUICE_OK, "%s %s",
                  story, error.message);
    sluice_sequence_free(sequence);
    return logits;
}

/* False if the shape is refused. */
static bool runs(uint64_t seed)
{
    static const char *const forms[][2] = {{"F16", "m.gguf"}, {"BF16", "m"}, {"mixed", "m.gguf"}};
    size_t family_count = 1;
    while (families[family_count])
        family_count++;
    const char *const *form = forms[seed / family_count % COUNT_OF(forms)];
    struct error story, error;
    struct recipe recipe = odd_recipe(families[seed % family_count], form[0], seed, &story);
    struct path path = scratch_path("%s", form[1]);
    scratch_remove(form[1]);
    if (synth_random(&recipe, &(struct destination){.path = path.text, .shard_count = 1}, &error) != OK)
        return false;
    struct shape shape;
    if (read_shape(path.text, &shape, &error) != OK)
        return false;

    sluice_options options = {.ram_bytes = 2 * GIB, .batch_rows = TOKEN_COUNT, .thread_count = 1};
    sluice_model *model = loaded_model(path.text, options);
    struct logits whole = fed_in_steps(model, TOKEN_COUNT, story.message);
    cr_expect(same_bits(whole, fed_in_steps(model, 1, story.message)), "%s", story.message);
    sluice_close(model);
    return true;
}

Test(odd_shapes, what_the_loader_takes_gives_the_same_bits_in_any_batch)
{
    unsigned run_count = 0;
    for (uint64_t seed = 0; seed < SEED_COUNT; seed++)
        run_count += runs(seed);
    cr_assert(run_count >= SEED_COUNT / 3, "only %u ran", run_count);
}

/* Without its size, RoPE would take the whole of each head a second time, and read on into the next. */
Test(odd_shapes, latent_heads_must_say_how_much_of_them_turns)
{
    struct error error;
    struct shape shape;
    struct path path = small_model("deepseek2", NULL, "model.gguf");
    patch_gguf("rope.dimension_count", 0, "x");
    cr_assert(read_shape(path.text, &shape, &error) != OK);
    ASSERT_SAYS(error.message, "how much of a head RoPE turns");
}

Test(odd_shapes, a_page_of_the_output_projection_cannot_outgrow_its_extent)
{
    struct error error;
    struct shape shape;
    small_model("deepseek4", NULL, "model");
    const char *changes = "{\"num_attention_heads\": 4096, \"o_groups\": 4096, \"o_lora_rank\": 262144}";
    cr_assert(read_edited(changes, &shape, &error) != OK);
    ASSERT_SAYS(error.message, "rank in all is 1073741824");
}

static void fill_table(const char *path, const uint32_t experts[static 4])
{
    struct error error;
    struct checkpoint *checkpoint;
    ASSERT_OK(checkpoint_open(path, &checkpoint, &error));
    const struct tensor *table = checkpoint_tensor(checkpoint, "blk.0.ffn_gate_tid2eid.weight");
    FILE *file = fopen(path, "r+");
    cr_assert(table->shape[1] == 4 && fseek(file, (long)table->offset, SEEK_SET) == 0);
    for (uint64_t row = 0; row < table->shape[0]; row++)
        fwrite(experts, sizeof *experts, 4, file);
    cr_assert(fclose(file) == 0);
    checkpoint_close(checkpoint);
}

Test(odd_shapes, a_table_may_name_an_expert_twice_for_a_token)
{
    struct path path = small_model("deepseek4", NULL, "model.gguf");
    fill_table(path.text, (uint32_t[]){3, 1, 3, 3});
    sluice_options options = {
        .cache_limit = SLUICE_CACHE_SHARE, .cache_share = 0.25, .batch_rows = TOKEN_COUNT, .thread_count = 1};
    sluice_model *model = loaded_model(path.text, options);
    ASSERT_SAME_LOGITS(fed_in_steps(model, TOKEN_COUNT, ""), fed_in_steps(model, 1, ""));
    sluice_close(model);
}

Test(odd_shapes, alibi_is_refused_and_not_left_out)
{
    struct error error;
    struct shape shape;
    struct writer *writer = writer_create(FORMAT_GGUF);
    writer_text(writer, "general.architecture", "llama");
    writer_number(writer, "llama.attention.max_alibi_bias", SETTING_REAL, 8);
    struct path path = scratch_path("model.gguf");
    ASSERT_OK(writer_finish(writer, path.text, 1, NULL, NULL, &error));
    writer_destroy(writer);
    cr_assert(read_shape(path.text, &shape, &error) != OK);
    ASSERT_SAYS(error.message, "ALiBi");
}
