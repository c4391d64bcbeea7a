/* Conversations with windowed and recurrent models compute only their tails, and change no bit for it. */
#include <criterion/criterion.h>
#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/prefixes/prefixes.h"
#include "engine/prefixes/record.h"
#include "tests/support/engine.h"
#include "tests/support/models.h"
#include "tests/support/runs.h"
#include "tests/support/stored.h"

/* The generation prompt opens the reasoning, of which the history shows nothing. */
static const char template[] =
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant\n<think>\n";

#define DIGITS "31415926535897932384626433832795028841971693993751"
#define SAYS(role, text) "{\"role\": \"" role "\", \"content\": \"" text "\"}"
#define SYSTEM SAYS("system", DIGITS DIGITS)
#define TURN_1 SYSTEM "," SAYS("user", "1" DIGITS)
#define TURN_2 TURN_1 "," SAYS("assistant", "no") "," SAYS("user", "2" DIGITS)
#define TURN_3 TURN_2 "," SAYS("assistant", "yes") "," SAYS("user", "3" DIGITS)
#define OTHER SYSTEM "," SAYS("user", "4")

enum { GENERATION_PROMPT_LIMIT = 12 };

static sluice_error error;
static struct path path;
static sluice_model *model, *witness;
static sluice_scheduler *scheduler;

static void stop(void)
{
    sluice_scheduler_stop(scheduler);
    sluice_close(model);
    sluice_close(witness);
    scheduler = NULL;
    model = witness = NULL;
}

TestSuite(snapshots, .fini = stop);

/* As few states as any plan has. */
static void restart(uint64_t ram_bytes, uint64_t disk_bytes)
{
    stop();
    struct path file = scratch_file("t.jinja", template, strlen(template)), folder = scratch_path("prefixes");
    sluice_options options = {
        .context_tokens = 4352, .thread_count = 1, .chat_template_file = file.text, .gpu = "off", .batch_rows = 100};
    witness = loaded_model(path.text, options);
    model = loaded_model(path.text, options);
    model->kv.locals.limit = model->budget.state_count = MIN(model->budget.state_count, 4);
    sluice_scheduling scheduling = {
        .prefix_ram_bytes = ram_bytes, .prefix_disk_bytes = disk_bytes, .prefix_folder = folder.text};
    cr_assert_eq(sluice_scheduler_start(model, &scheduling, &scheduler, &error), SLUICE_OK, "%s", error.message);
    listen_to_log();
}

static sluice_progress answer(sluice_model *on, sluice_scheduler *by, sluice_ask ask)
{
    sluice_request *request;
    ask.max_tokens = 6;
    ask.ignore_end = true;
    cr_assert_eq(sluice_request_create(on, &ask, &request, &error), SLUICE_OK, "%s", error.message);
    cr_assert_eq(sluice_request_start(request, by, &error), SLUICE_OK, "%s", error.message);
    for (sluice_event event = {0}; event.kind != SLUICE_EVENT_END;)
        cr_assert_eq(sluice_request_next(request, 60, &event, &error), SLUICE_OK, "%s", error.message);
    sluice_progress progress = sluice_request_progress(request);
    sluice_request_free(request);
    return progress;
}

/* Asserts that the logits are those of a scheduler that has kept nothing. */
static sluice_progress check(sluice_ask ask)
{
    sluice_scheduler *fresh;
    cr_assert_eq(sluice_scheduler_start(witness, NULL, &fresh, &error), SLUICE_OK);
    sluice_progress expected = answer(witness, fresh, ask), progress = answer(model, scheduler, ask);
    sluice_scheduler_stop(fresh);
    cr_assert(expected.cached_tokens == 0 && progress.logits_hash == expected.logits_hash);
    return progress;
}

#define ASK(turns) check((sluice_ask){.messages = "[" turns "]"})

static void assert_follows(sluice_progress later, sluice_progress earlier)
{
    cr_assert(later.cached_tokens < earlier.prompt_tokens &&
                  later.cached_tokens + GENERATION_PROMPT_LIMIT >= earlier.prompt_tokens,
              "%u cached of %u", later.cached_tokens, earlier.prompt_tokens);
}

/* Field case 13. */
static void check_conversation(const char *family)
{
    stop();
    scratch_remove("model.gguf");
    path = synth_model(family, NULL, "model.gguf", 1);
    restart(0, GIB);
    sluice_progress first = ASK(TURN_1), second = ASK(TURN_2);
    assert_follows(second, first);
    assert_follows(ASK(TURN_2), second);
    restart(0, GIB);
    assert_follows(ASK(TURN_3), second);
    cr_assert_gt(ASK(OTHER).cached_tokens, 2 * strlen(DIGITS));
    cr_assert_eq(logged("damaged"), 0);
}

Test(snapshots, each_turn_computes_only_its_tail_with_a_recurrent_state)
{
    check_conversation("qwen35moe");
}

Test(snapshots, each_turn_computes_only_its_tail_with_windows)
{
    check_conversation("gemma4");
}

Test(snapshots, each_turn_computes_only_its_tail_in_the_giants)
{
    for (size_t i = 0; giant_families[i]; i++)
        if ((i + 1) % CASE_STRIDE == 0)
            check_conversation(giant_families[i]);
}

Test(snapshots, a_long_conversation_leaves_the_system_prompt_in_ram)
{
    path = synth_model("qwen35", NULL, "model.gguf", 1);
    restart(0, 0);
    ASK(TURN_1);
    ASK(TURN_2);
    sluice_progress third = ASK(TURN_3);
    assert_follows(ASK(TURN_3), third);
    cr_assert_gt(ASK(OTHER).cached_tokens, 2 * strlen(DIGITS));
}

Test(snapshots, a_change_deep_in_a_long_prompt_goes_back_to_a_milestone)
{
    skip_if_sanitized("so long a prompt takes the sanitizers half a minute");
    path = synth_model("qwen35", NULL, "model.gguf", 1);
    restart(0, 0);
    static int32_t tokens[4200];
    for (size_t i = 0; i < COUNT_OF(tokens); i++)
        tokens[i] = (int32_t)(scramble(i) % 200);
    sluice_ask ask = {.tokens = tokens, .token_count = COUNT_OF(tokens)};
    answer(model, scheduler, ask);
    tokens[4150]++;
    cr_assert_eq(check(ask).cached_tokens, 4096);
}

/* Damages the snapshots whose block starts at that position or later, and returns the bytes of all files. */
static uint64_t damage_from(uint32_t position)
{
    glob_t files;
    uint64_t bytes = 0;
    cr_assert_eq(glob(scratch_path("prefixes/*").text, 0, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        uint32_t header[21];
        int fd = open(files.gl_pathv[i], O_RDWR);
        cr_assert_eq(read(fd, header, sizeof header), sizeof header);
        if (header[48 / 4] == 2 && header[80 / 4] >= position)
            cr_assert_eq(pwrite(fd, "damage", 6, RECORD_HEADER_BYTES + 100), 6);
        bytes += (uint64_t)lseek(fd, 0, SEEK_END);
        close(fd);
    }
    globfree(&files);
    return bytes;
}

Test(snapshots, a_damaged_one_is_dropped_for_the_one_before_it)
{
    path = synth_model("qwen35", NULL, "model.gguf", 1);
    restart(0, GIB);
    sluice_progress first = ASK(TURN_1);
    ASK(TURN_2);
    stop();
    damage_from(first.prompt_tokens + 6);
    restart(0, GIB);
    assert_follows(ASK(TURN_3), first);
    cr_assert_eq(logged("is damaged and was dropped: its checksum is wrong"), 1);
    stop();
    damage_from(0);
    restart(0, GIB);
    cr_assert_eq(ASK(TURN_3).cached_tokens, 0);
}

Test(snapshots, count_towards_both_limits)
{
    path = synth_model("qwen35", NULL, "model.gguf", 1);
    restart(0, 0);
    uint64_t state_bytes = model->budget.state_bytes, block_bytes = model->budget.kv_block_bytes;
    uint64_t disk_bytes = 3 * (state_bytes + RECORD_HEADER_BYTES) + 8 * (block_bytes + RECORD_HEADER_BYTES);
    restart(state_bytes + block_bytes, disk_bytes);
    ASK(TURN_1);
    ASK(TURN_2);
    sluice_progress third = ASK(TURN_3);
    for (int i = 0; sluice_scheduler_get_status(scheduler, NULL).prefix_ram_bytes != state_bytes + block_bytes; i++) {
        cr_assert_lt(i, 10000);
        usleep(1000);
    }
    restart(0, disk_bytes);
    cr_assert_leq(damage_from(UINT32_MAX), disk_bytes);
    assert_follows(ASK(TURN_3), third);
}

static void assert_marks(struct marks marks, const uint32_t *lengths, size_t count)
{
    cr_assert_eq(marks.count, count);
    for (size_t i = 0; i < count; i++)
        cr_assert_eq(marks.items[i].length, lengths[i], "%u, not %u", marks.items[i].length, lengths[i]);
}

#define ASSERT_MARKS(marks, ...) assert_marks(marks, (uint32_t[]){__VA_ARGS__}, COUNT_OF(((uint32_t[]){__VA_ARGS__})))

Test(snapshots, are_taken_at_few_places_the_most_useful_first)
{
    model = loaded_model(synth_model("qwen35", NULL, "model.gguf", 1).text, (sluice_options){0});
    int32_t *markup;
    size_t count;
    cr_assert_eq(sluice_tokenize(model, "<|im_end|><|im_start|>", 22, SLUICE_PARSE_CONTROL, &markup, &count, &error),
                 SLUICE_OK);
    static int32_t tokens[40000];
    const struct tokenizer *tokenizer = model->tokenizer;
    ASSERT_MARKS(marks_choose(tokenizer, tokens, 40000, 0, 0), 39999, 4096, 8192, 12288, 16384, 24576, 32768);
    ASSERT_MARKS(marks_choose(tokenizer, tokens, 13000, 7000, 7500), 12999, 7500, 12288);
    ASSERT_MARKS(marks_choose(tokenizer, tokens, 500, 300, 310), 499);
    cr_assert_eq(marks_choose(tokenizer, tokens, 1, 0, 0).count, 0);

    tokens[0] = markup[0]; /* like a BOS, it does not come again */
    tokens[1] = tokens[60] = tokens[500] = tokens[700] = tokens[995] = markup[1];
    ASSERT_MARKS(marks_choose(tokenizer, tokens, 1000, 0, 510), 996, 61, 501);
    ASSERT_MARKS(marks_choose(tokenizer, tokens, 1000, 61, 400), 996, 501, 400);
    tokens[0] = 0;
    tokens[896] = markup[0];
    ASSERT_MARKS(marks_choose(tokenizer, tokens, 900, 701, 0), 896);
    free(markup);
}
