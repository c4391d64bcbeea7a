/* Kimi-K3's repository as it is published, at a tiny size. */
#include <criterion/criterion.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/support/models.h"
#include "tests/support/runs.h"
#include "tools/synth/synth.h"

enum { SHARD_COUNT = 3 };

static void save_json(const char *name, json_t *root)
{
    cr_assert(root && json_dump_file(root, scratch_path("k3/%s", name).text, JSON_INDENT(2)) == 0, "%s", name);
    json_decref(root);
}

/* Their total has six digits, and a last one holds the vision tower. */
static void rename_shards(void)
{
    static const char tower[] = "\x48\0\0\0\0\0\0\0"
                                "{\"vision_tower.norm\":{\"dtype\":\"BF16\",\"shape\":[2],\"data_offsets\":[0,4]}} "
                                "\0\0\0";
    scratch_file("k3/model-00004-of-000004.safetensors", tower, sizeof tower);
    for (int shard = 1; shard <= SHARD_COUNT; shard++)
        cr_assert(rename(scratch_path("k3/model-%05d-of-00003.safetensors", shard).text,
                         scratch_path("k3/model-%05d-of-000004.safetensors", shard).text) == 0);
    json_t *index = json_load_file(scratch_path("k3/model.safetensors.index.json").text, 0, NULL);
    json_t *map = json_object_get(index, "weight_map"), *file;
    cr_assert_not_null(
        json_object_get(map, "language_model.model.layers.1.block_sparse_moe.experts.0.w1.weight_packed"));
    const char *tensor;
    json_object_foreach (map, tensor, file)
        json_object_set_new(map, tensor, json_sprintf("%.11s-of-000004.safetensors", json_string_value(file)));
    json_object_set_new(map, "vision_tower.norm", json_string("model-00004-of-000004.safetensors"));
    save_json("model.safetensors.index.json", index);
}

/* A token for each byte, and then the special ones. */
static void replace_tokenizer(void)
{
    cr_assert(unlink(scratch_path("k3/tokenizer.json").text) == 0);
    cr_assert(unlink(scratch_path("k3/chat_template.jinja").text) == 0);
    char ranks[256 * sizeof "AA== 255\n"], *at = ranks;
    for (unsigned byte = 0; byte < 256; byte++) {
        at += EVP_EncodeBlock((uint8_t *)at, &(uint8_t){(uint8_t)byte}, 1);
        at += sprintf(at, " %u\n", byte);
    }
    scratch_file("k3/tiktoken.model", ranks, (size_t)(at - ranks));

    static const char *const specials[] = {"[BOS]", "[EOS]", "<|end_of_msg|>", "<|open|>", "<|close|>", "<|sep|>"};
    json_t *added = json_object();
    for (size_t i = 0; i < COUNT_OF(specials); i++) {
        char id[8];
        snprintf(id, sizeof id, "%zu", 256 + i);
        json_object_set_new(added, id, json_pack("{ss sb}", "content", specials[i], "special", true));
    }
    save_json("tokenizer_config.json", json_pack("{ss ss ss so}", "tokenizer_class", "TikTokenTokenizer", "bos_token",
                                                 "[BOS]", "eos_token", "[EOS]", "added_tokens_decoder", added));
}

Test(published, kimi_k3_answers_a_chat_prompt_with_no_script)
{
    struct recipe recipe = recipe_of("kimi-k3", "tiny", "BF16");
    recipe.expert_type = "MXFP4_PACKED";
    recipe.preset.wrapped = true;
    synth_recipe(&recipe, "k3", SHARD_COUNT);
    rename_shards();
    replace_tokenizer();
    struct path model = scratch_path("k3"), state = scratch_path("state");

#define GREEDY "--gpu", "off", "-t", "1", "--state-dir", state.text, "--temp", "0", "--ignore-eos", "-n", "4", "--json"
    struct outcome chat = SLUICE("run", model.text, GREEDY, "--reasoning", "off", "-p", "Hi");
    cr_assert_eq(chat.exit_status, 0, "%s", chat.err);
    ASSERT_SAYS(chat.out, "\"stop\": \"limit\"");
    ASSERT_SAYS(chat.err, "Skipping the vision tower");
    const char *prompt = "<|open|>message role=\"user\"<|sep|>Hi<|close|>message<|sep|><|end_of_msg|>"
                         "<|open|>message role=\"assistant\"<|sep|><|open|>response<|sep|>";
    struct outcome spelt = SLUICE("run", model.text, GREEDY, "--raw", "-p", prompt);
    cr_assert_eq(json_field(chat, "prompt_tokens"), json_field(spelt, "prompt_tokens"));
    cr_assert_str_eq(logits_hash(chat).text, logits_hash(spelt).text);

    cr_assert(unlink(scratch_path("k3/model-00002-of-000004.safetensors").text) == 0);
    cr_assert(unlink(scratch_path("k3/model.safetensors.index.json").text) == 0);
    ASSERT_SAYS(SLUICE("plan", model.text).err, "model-00002-of-000004.safetensors is absent");
}
