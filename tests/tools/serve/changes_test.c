/* A shard changes under a running server, which reads every expert anew. It gives the same text, or says why not. */
#include <criterion/criterion.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/models.h"
#include "tests/support/served.h"
#include "tools/synth/synth.h"

static struct path shard, other;
static char expected[1024];

/* The same shapes, so the same size. */
static struct path write_model(const char *name, uint64_t seed)
{
    struct recipe recipe = recipe_of("qwen3moe", "tiny", "Q4_K");
    recipe.seed = seed;
    recipe.preset.shape.expert_count = 4;
    return synth_recipe(&recipe, name, 1);
}

static struct answer ask(void)
{
    return fetch("POST /v1/completions", "",
                 "{\"prompt\": \"a b\", \"max_tokens\": 8, \"temperature\": 0, \"ignore_eos\": true}");
}

static const char *text_of(struct answer answer)
{
    static char text[sizeof expected];
    json_t *root = json_loads(answer.body, JSON_ALLOW_NUL, NULL),
           *value = json_object_get(json_array_get(json_object_get(root, "choices"), 0), "text");
    cr_assert(answer.status == 200 && json_string_length(value) > 0, "%s", answer.body);
    text[json_dumpb(value, text, sizeof text - 1, JSON_ENCODE_ANY)] = '\0';
    json_decref(root);
    return text;
}

static void write_models(void)
{
    cr_assert(mkdir(scratch_path("model").text, 0777) == 0 && mkdir(scratch_path("copy").text, 0777) == 0);
    shard = write_model("model/m.gguf", 1);
    other = write_model("other.gguf", 2);
}

TestSuite(changes, .init = write_models);

/* The copy's cap makes it a drive of its own. */
static void serve(bool has_copy)
{
    if (has_copy)
        write_model("copy/m.gguf", 1);
    SERVE("--cache", "0", has_copy ? "--drive" : NULL, scratch_path("copy@1G").text);
    snprintf(expected, sizeof expected, "%s", text_of(ask()));
}

/* As `rsync --inplace` does, which with --times may also put the old time back. */
static void rewrite_in_place(bool keeps_time)
{
    struct stat before = {0}, after = {0};
    int from = open(other.text, O_RDONLY), to = open(shard.text, O_WRONLY);
    cr_assert(fstat(to, &before) == 0 && sendfile(to, from, NULL, GIB) == before.st_size);
    if (keeps_time)
        cr_assert_eq(futimens(to, (struct timespec[]){before.st_atim, before.st_mtim}), 0);
    cr_assert(fstat(to, &after) == 0 && after.st_size == before.st_size && close(from) == 0 && close(to) == 0);
}

static void assert_refuses(const char *cause)
{
    for (int round = 0; round < 2; round++) {
        struct answer answer = ask();
        ASSERT_ANSWER(answer, 500, cause);
        ASSERT_SAYS(answer.body, "restart sluice");
    }
    served_stop(SIGTERM);
}

Test(changes, chmod_moving_renaming_over_and_deleting_change_no_token)
{
    serve(false);
    struct path moved = scratch_path("moved.gguf");
    cr_assert(chmod(shard.text, 0400) == 0 && link(shard.text, moved.text) == 0);
    cr_assert_str_eq(text_of(ask()), expected);
    cr_assert_eq(rename(other.text, shard.text), 0);
    cr_assert_str_eq(text_of(ask()), expected);
    cr_assert(unlink(moved.text) == 0 && unlink(shard.text) == 0);
    cr_assert_str_eq(text_of(ask()), expected);
    served_stop(SIGTERM);
}

Test(changes, other_weights_written_in_place_are_refused_until_a_restart)
{
    serve(false);
    rewrite_in_place(false);
    assert_refuses("m.gguf was changed while in use");
    SERVE("--cache", "0");
    cr_assert_str_neq(text_of(ask()), expected);
    served_stop(SIGTERM);
}

Test(changes, so_are_they_under_the_old_time)
{
    serve(false);
    rewrite_in_place(true);
    assert_refuses("m.gguf was changed while in use");
}

Test(changes, a_shard_that_was_cut_short_is_not_trusted_when_it_has_its_size_again)
{
    serve(false);
    struct stat facts = {0};
    cr_assert(stat(shard.text, &facts) == 0 && truncate(shard.text, facts.st_size / 2) == 0);
    ASSERT_ANSWER(ask(), 500, "m.gguf was cut short while in use");
    cr_assert_eq(truncate(shard.text, facts.st_size), 0); /* as a download does that reserves its room */
    assert_refuses("while in use");
}

Test(changes, a_copy_on_another_drive_takes_over)
{
    serve(true);
    rewrite_in_place(false);
    cr_assert_str_eq(text_of(ask()), expected);
    await_log("failed (the file has changed)");
    served_stop(SIGTERM);
}
