/* Sampling as a model's own files ask for it. */
#include <criterion/criterion.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/model.h"
#include "tests/support/models.h"
#include "tests/support/runs.h"
#include "tests/support/served.h"
#include "tests/support/tokenizers.h"

static struct path folder, typed;

static void write_model(void)
{
    folder = synth_model("llama", NULL, "folder", 1);
}

TestSuite(advice, .init = write_model);

static void advise(const char *json)
{
    scratch_file("folder/generation_config.json", json, strlen(json));
}

#define SAY(...) \
    SLUICE("run", folder.text, "--gpu", "off", "--seed", "1", "-n", "24", "-p", "Hi", "--json", __VA_ARGS__)
#define HASH(...) logits_hash(SAY("--ignore-eos", __VA_ARGS__))
#define HOT "--temp", "3", "--top-k", "200", "--top-p", "0.99", "--min-p", "0", "--repeat-penalty", "1.5"
#define HOT_JSON "{\"temperature\": 3, \"top_k\": 200, \"top_p\": 0.99, \"min_p\": 0, \"repetition_penalty\": 1.5}"
#define USUAL "--temp", "0.8", "--top-k", "40", "--top-p", "0.95", "--min-p", "0.05", "--repeat-penalty", "1"

Test(advice, run_follows_it_unless_a_flag_is_given_even_with_the_usual_value)
{
    struct short_text usual = HASH("--raw"), hot = HASH("--raw", HOT);
    advise(HOT_JSON);
    struct short_text advised = HASH("--raw"), overruled = HASH("--raw", USUAL);
    cr_assert_str_neq(usual.text, hot.text);
    cr_assert_str_eq(advised.text, hot.text);
    cr_assert_str_eq(overruled.text, usual.text);
}

static void type_hello(void)
{
    dup2(open(typed.text, O_RDONLY), STDIN_FILENO);
}

#define TALK(...) SLUICE_WITH(type_hello, "chat", folder.text, "--gpu", "off", "--seed", "1", "-n", "24", __VA_ARGS__)

Test(advice, chat_follows_it)
{
    typed = scratch_file("typed", "Hello\n", 6);
    struct outcome usual = TALK("-t", "1"), hot = TALK("-t", "1", HOT);
    advise(HOT_JSON);
    struct outcome advised = TALK("-t", "1");
    cr_assert_str_neq(usual.out, hot.out, "%s", usual.err);
    cr_assert_str_eq(advised.out, hot.out);
}

Test(advice, serve_shows_it_beneath_its_flags)
{
    advise("{\"temperature\": 0.5, \"top_k\": 20, \"penalty_last_n\": -1}");
    cr_assert(mkdir(scratch_path("model").text, 0777) == 0 && symlink(folder.text, served_model().text) == 0);
    SERVE("--top-k", "7");
    struct answer props = fetch("GET /props", "", NULL);
    cr_expect_eq(number_at(props.body, "default_generation_settings.params.temperature"), 0.5);
    cr_expect_eq(number_at(props.body, "default_generation_settings.params.top_k"), 7);
    ASSERT_SAYS(props.body, "\"repeat_last_n\":-1");
    served_stop(SIGTERM);
}

Test(advice, a_model_that_does_not_sample_is_greedy_and_a_bad_value_is_skipped_aloud)
{
    struct short_text greedy = HASH("--temp", "0");
    advise("{\"do_sample\": false, \"temperature\": 3, \"top_k\": null, \"top_p\": 95, \"min_p\": \"0.1\"}");
    struct outcome outcome = SAY("--ignore-eos");
    struct short_text advised = logits_hash(outcome);
    cr_assert_str_eq(advised.text, greedy.text);
    ASSERT_SAYS(outcome.err, "top_p in generation_config.json is skipped: it is not a number from 0 to 1.");
    cr_assert_eq(count_of(outcome.err, "is skipped: it is not"), 2);
}

Test(advice, a_suppressed_token_is_never_sampled)
{
    double best = number_at(SAY("--temp", "0").out, "tokens.0");
    char json[64];
    snprintf(json, sizeof json, "{\"suppress_tokens\": [-1, %.0f, 100000]}", best);
    advise(json);
    double next = number_at(SAY("--temp", "0").out, "tokens.0");
    cr_assert(best >= 0 && next >= 0 && next != best);
}

Test(advice, gguf_gives_it_too)
{
    struct writer *writer = writer_create(FORMAT_GGUF);
    writer_text(writer, "general.architecture", "llama");
    writer_number(writer, "general.sampling.temp", SETTING_REAL, 0.6);
    writer_number(writer, "general.sampling.top_k", SETTING_COUNT, 20);
    writer_number(writer, "general.sampling.top_p", SETTING_REAL, 0.8);
    writer_number(writer, "general.sampling.min_p", SETTING_REAL, 0);
    writer_number(writer, "general.sampling.penalty_repeat", SETTING_REAL, 1.05);
    writer_number(writer, "general.sampling.penalty_last_n", SETTING_COUNT, 256);
    writer_integers(writer, "tokenizer.ggml.suppress_tokens", (int32_t[]){9, 10}, 2);
    struct error error;
    sluice_model model = {0};
    ASSERT_OK(checkpoint_open(write_tokenizer_model(writer, FORMAT_GGUF).text, &model.checkpoint, &error));
    ASSERT_OK(advice_read(model.checkpoint, 10, &model.advice, &error));
    sluice_sampling got = sluice_advised_sampling(&model, (sluice_sampling){.min_p = 1, .presence_penalty = 2});
    cr_expect(got.temperature == 0.6f && got.top_k == 20 && got.top_p == 0.8f && got.min_p == 0);
    cr_expect(got.repeat_penalty == 1.05f && got.penalty_window == 256 && got.presence_penalty == 2);
    const sluice_bias *bans = (const sluice_bias *)(const void *)model.advice.bans.bytes;
    cr_expect(model.advice.bans.size == sizeof *bans && bans->token == 9);
    free(model.advice.bans.bytes);
    checkpoint_close(model.checkpoint);
}
