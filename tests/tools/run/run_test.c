/* run, plan and bench as a user meets them, on good files and bad. */
#include <criterion/criterion.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/models/blueprint.h"
#include "tests/support/models.h"
#include "tests/support/runs.h"

static struct error error;
static struct path model;

static void write_model(void)
{
    model = synth_model("qwen3moe", "Q4_K", "m.gguf", 3);
}

TestSuite(run, .init = write_model);

#define RUN_ON(...) SLUICE("run", model.text, "--raw", "--gpu", "off", __VA_ARGS__)

Test(run, text_goes_to_standard_output_and_one_line_of_figures_to_standard_error)
{
    struct outcome outcome = RUN_ON("-p", "Hello", "-n", "12", "--ignore-eos");
    cr_assert_eq(outcome.exit_status, 0, "%s", outcome.err);
    cr_assert_str_not_empty(outcome.out);
    ASSERT_SAYS(outcome.err, "answer 12 tokens");
    cr_assert(count_of(outcome.err, "hit rate") == 1 && count_of(outcome.err, "GB read\n") == 1);
}

Test(run, json_has_the_promised_fields)
{
    static const char *const fields[] = {"prefill_tok_s", "decode_tok_s", "load_s",
                                         "hit_rate",      "read_bytes",   "peak_rss_bytes"};
    struct outcome run = RUN(model.text, "--gpu", "off");
    struct outcome bench = SLUICE("bench", model.text, "--gpu", "off", "--json", "--cache", "50%", "-n", "20",
                                  "--warmup", "10", "--prefill", "20");
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        cr_assert(json_field(run, fields[i]) > 0 && json_field(bench, fields[i]) > 0, "%s", fields[i]);
    cr_assert_lt(json_field(bench, "hit_rate"), 1);
    cr_assert_gt(json_field(bench, "unaided_tok_s"), 0);
    cr_assert_geq(json_field(bench, "ceiling_tok_s"), json_field(bench, "unaided_tok_s"));
}

Test(run, a_seed_repeats_an_answer)
{
    struct outcome first = RUN_ON("-p", "Hello", "-n", "20", "--ignore-eos", "--temp", "2", "--seed", "1");
    struct outcome again = RUN_ON("-p", "Hello", "-n", "20", "--ignore-eos", "--temp", "2", "--seed", "1");
    struct outcome other = RUN_ON("-p", "Hello", "-n", "20", "--ignore-eos", "--temp", "2", "--seed", "2");
    cr_assert_str_eq(first.out, again.out);
    cr_assert_str_neq(first.out, other.out);
}

Test(run, a_prompt_saved_on_windows_is_the_same_prompt)
{
    struct path file = scratch_file("prompt.txt", "\xff\xfeO\0n\0e\0\r\0\n\0t\0w\0o\0", 18);
    struct short_text typed = logits_hash(RUN_ON("-p", "One\ntwo", "-n", "1", "--json"));
    struct short_text saved = logits_hash(RUN_ON("-f", file.text, "-n", "1", "--json"));
    cr_assert_str_eq(typed.text, saved.text);
}

Test(run, the_context_ends_an_answer_and_refuses_a_prompt)
{
    struct outcome outcome = RUN_ON("-p", "1234", "-c", "16", "--ignore-eos", "--json");
    ASSERT_SAYS(outcome.out, "\"stop\": \"context\"");
    ASSERT_SAYS(outcome.err, "context of 16 tokens is full");
    outcome = RUN_ON("-p", "123456789", "-c", "8");
    cr_assert_eq(outcome.exit_status, 1);
    ASSERT_SAYS(outcome.err, "Use --ctx 576, or");
    cr_assert_eq(RUN_ON("-p", "").exit_status, 2);
}

Test(run, a_flag_that_cannot_act_is_reported)
{
    struct outcome outcome = RUN_ON("-p", "a", "-n", "1", "--vram", "4G");
    ASSERT_SAYS(outcome.err, "--vram is skipped");
    outcome = SLUICE("plan", model.text, "--gpu", "99");
    cr_assert_eq(outcome.exit_status, 1);
}

/* Sends the run a Ctrl-C as soon as it has written some of its answer. */
static struct outcome interrupt_answer(const char *before, const char *token_count)
{
    static const char script[] = "import os, signal, subprocess, sys\n"
                                 "stop = signal.SIGINT\n"
                                 "exec(sys.argv[1])\n"
                                 "run = subprocess.Popen(sys.argv[2:], stdout=subprocess.PIPE)\n"
                                 "os.read(run.stdout.fileno(), 1)\n"
                                 "run.send_signal(stop)\n"
                                 "run.stdout.read()\n"
                                 "sys.exit(run.wait())\n";
    struct path sluice = build_path("sluice");
    return run_program((const char *[]){"python3", "-c", script, before, sluice.text, "run", model.text, "--gpu", "off",
                                        "-p", "a", "--ignore-eos", "-n", token_count, NULL},
                       NULL);
}

Test(run, ctrl_c_ends_an_answer_with_its_figures_unless_it_is_ignored)
{
    struct outcome outcome = interrupt_answer("signal.signal(signal.SIGINT, signal.SIG_DFL)", "8000");
    cr_assert_eq(outcome.exit_status, 130, "%s", outcome.err);
    ASSERT_SAYS(outcome.err, "hit rate");
    cr_assert_eq(interrupt_answer("signal.signal(signal.SIGINT, signal.SIG_IGN)", "100").exit_status, 0);
}

Test(run, sigterm_ends_an_answer_as_ctrl_c_does)
{
    struct outcome outcome = interrupt_answer("stop = signal.SIGTERM", "8000");
    cr_assert_eq(outcome.exit_status, 130, "%s", outcome.err);
    ASSERT_SAYS(outcome.err, "hit rate");
}

static void write_to_a_full_disk(void)
{
    dup2(open("/dev/full", O_WRONLY), STDOUT_FILENO);
}

Test(run, a_failed_write_is_named)
{
    struct outcome outcome = RUN_WITH(write_to_a_full_disk, model.text, "--gpu", "off");
    cr_assert_eq(outcome.exit_status, 1);
    outcome =
        SLUICE_WITH(write_to_a_full_disk, "run", model.text, "--gpu", "off", "-p", "a", "-n", "9", "--ignore-eos");
    ASSERT_SAYS(outcome.err, "No space left");
}

static void type_into_a_socket(void)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && write(ends[1], "123", 3) == 3 && close(ends[1]) == 0)
        dup2(ends[0], STDIN_FILENO);
}

Test(run, standard_input_may_be_a_socket)
{
    cr_assert_eq(
        json_field(SLUICE_WITH(type_into_a_socket, "run", model.text, "--raw", "--gpu", "off", "-n", "1", "--json"),
                   "prompt_tokens"),
        3);
}

Test(run, a_lost_tokenizer_comes_with_the_cure)
{
    struct path folder = synth_model("llama", NULL, "folder", 1);
    cr_assert(unlink(scratch_path("folder/tokenizer.json").text) == 0);
    struct outcome outcome = SLUICE("plan", folder.text);
    ASSERT_SAYS(outcome.err, "tokenizer.json is absent");
    ASSERT_SAYS(outcome.err, "sluice pull");
    static const char pointer[] = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 2795286\n";
    scratch_file("folder/tiktoken.model", pointer, strlen(pointer));
    outcome = SLUICE("plan", folder.text);
    ASSERT_SAYS(outcome.err, "tiktoken.model is a Git LFS pointer");
    cr_assert_null(strstr(outcome.err, "tokenizer.json"));
}

Test(run, an_unfinished_download_is_listed_whole_with_its_cure)
{
    struct path last = scratch_path("m-00003-of-00003.gguf");
    struct stat info;
    cr_assert(stat(last.text, &info) == 0 && truncate(last.text, info.st_size - (off_t)MIB) == 0);
    cr_assert(unlink(scratch_path("m-00002-of-00003.gguf").text) == 0);
    struct outcome outcome = RUN(model.text, "--gpu", "off");
    cr_assert_eq(outcome.exit_status, 1);
    cr_assert_str_empty(outcome.out);
    ASSERT_SAYS(outcome.err, "m-00002-of-00003.gguf");
    ASSERT_SAYS(outcome.err, "m-00003-of-00003.gguf is 1.0 MiB short");
    ASSERT_SAYS(outcome.err, "sluice pull");
}

/* Fills the start of a role's matrix in layer 1 with 0xff, which makes its scales NaN; of each expert, if it has any.
 */
static void damage(enum role role)
{
    struct checkpoint *checkpoint;
    struct blueprint blueprint;
    ASSERT_OK(checkpoint_open(model.text, &checkpoint, &error));
    ASSERT_OK(blueprint_read(checkpoint, &blueprint, &error));
    for (uint32_t expert = 0; expert < (role >= FIRST_EXPERT_ROLE ? blueprint.shape.expert_count : 1); expert++) {
        const struct stored_matrix *matrix = blueprint_matrix(&blueprint, role, 1, expert);
        int fd = open(checkpoint->files[matrix->file].path, O_WRONLY);
        cr_assert_eq(pwrite(fd, "\xff\xff\xff\xff", 4, (off_t)matrix->offset), 4);
        close(fd);
    }
    blueprint_free(&blueprint);
    checkpoint_close(checkpoint);
}

Test(run, a_damaged_expert_is_named_and_no_text_comes)
{
    damage(ROLE_EXPERT_UP);
    struct outcome outcome = RUN(model.text, "--gpu", "off");
    cr_assert_eq(outcome.exit_status, 1);
    cr_assert_str_empty(outcome.out);
    ASSERT_SAYS(outcome.err, " of layer 1 gives values that are not finite");
    ASSERT_SAYS(outcome.err, "-of-00003.gguf is damaged. Run `sluice verify`");
}

Test(run, damaged_attention_names_its_layer)
{
    damage(ROLE_KEY);
    struct outcome outcome = RUN(model.text, "--gpu", "off");
    cr_assert_eq(outcome.exit_status, 1);
    ASSERT_SAYS(outcome.err, "Layer 1 has values that are not finite");
    ASSERT_SAYS(outcome.err, "sluice verify");
}

/* run mends what is not UTF-8, and the example does not. */
static const char *ascii_of(char *text)
{
    char *kept = text;
    for (const char *at = text; *at; at++)
        if ((unsigned char)*at < 0x80)
            *kept++ = *at;
    *kept = '\0';
    return text;
}

Test(run, the_library_example_says_what_run_does)
{
    struct outcome example =
        run_program((const char *[]){build_path("examples/complete").text, model.text, "Hi", NULL}, NULL);
    struct outcome run = RUN_ON("-p", "Hi", "-n", "32", "--temp", "0");
    cr_assert_eq(example.exit_status, 0, "%s", example.err);
    cr_assert_gt(strlen(ascii_of(run.out)), 16);
    cr_assert_str_eq(ascii_of(example.out), run.out);
}
