#include <criterion/criterion.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "engine/format/paths.h"
#include "tests/support/mock_hub.h"
#include "tests/support/runs.h"

#define PLAN(...) SLUICE("plan", "-t", "1", "--ram", "300M", "--cache", "10%", __VA_ARGS__)

static void start_hub(void)
{
    mock_hub_start();
    cr_assert(mkdir(scratch_path("hub/files").text, 0777) == 0 && mkdir(scratch_path("tmp").text, 0777) == 0);
    setenv("TMPDIR", scratch_path("tmp").text, 1);
}

TestSuite(remote, .init = start_hub);

static struct path publish(const char *name, uint32_t shard_count)
{
    struct path path = scratch_path("hub/files/%s", name);
    char shards[16];
    snprintf(shards, sizeof shards, "%u", shard_count);
    struct outcome made =
        SLUICE("synth", "qwen3moe", "--preset", "tiny", "--sparse", "--shards", shards, "--out", path.text);
    cr_assert_eq(made.exit_status, 0, "%s", made.err);
    return path;
}

static size_t entry_count(const char *name)
{
    struct listing listing = listing_read(scratch_path("%s", name).text);
    size_t count = listing.count;
    listing_release(&listing);
    return count;
}

static void assert_no_trace(const struct outcome *outcome)
{
    cr_assert(!strstr(outcome->out, "sluice-plan-") && !strstr(outcome->err, "sluice-plan-"), "%s%s", outcome->out,
              outcome->err);
    cr_assert_eq(entry_count("tmp"), 0);
    cr_assert_eq(scratch_size("home"), -1, "Something was stored.");
}

static void assert_fails(struct outcome outcome, const char *part)
{
    cr_assert_neq(outcome.exit_status, 0);
    ASSERT_SAYS(outcome.err, part);
    assert_no_trace(&outcome);
}

static void assert_as_local(struct outcome remote, const char *path)
{
    static const char *const fields[] = {"files",        "file_bytes",     "trunk_bytes",
                                         "expert_bytes", "context_tokens", "ram.cache_bytes"};
    assert_no_trace(&remote);
    struct outcome local = PLAN(path, "--json");
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        cr_assert_eq(json_field(remote, fields[i]), json_field(local, fields[i]), "%s", fields[i]);
    cr_assert_geq(json_field(remote, "download.bytes"), json_field(local, "file_bytes"));
    cr_assert_lt((double)mock_hub_sent_bytes(), json_field(local, "file_bytes") / 4);
}

Test(remote, shards_are_read_together_and_the_token_stays_with_the_hub)
{
    publish("m-Q4_K.gguf", 8);
    mock_hub_set("crowd", "8");
    mock_hub_set("gated", "hf_secret");
    setenv("HF_TOKEN", "hf_secret", 1);
    assert_as_local(PLAN("acme/model", "--json"), scratch_path("hub/files").text);
    struct requests requests = mock_hub_requests();
    ASSERT_SAYS(requests.text, "store token=none /api/");
    cr_assert_eq(count_of(requests.text, "store token=none /bytes/"), 8);
    cr_assert_null(strstr(requests.text, "store token=hf_"));
}

Test(remote, safetensors_come_with_their_config_through_429_and_a_cut)
{
    struct path path = publish("sub", 3);
    mock_hub_set("mishaps", "429 cut");
    struct outcome outcome = PLAN("https://huggingface.co/acme/model/tree/main/sub", "--json");
    assert_as_local(outcome, path.text);
    ASSERT_SAYS(outcome.err, "429");
    ASSERT_SAYS(outcome.out, "sluice pull acme/model:sub");
}

Test(remote, long_header_is_read_from_a_server_that_ignores_ranges)
{
    struct path path = scratch_path("hub/files/m.gguf");
    cr_assert_eq(
        SLUICE("synth", "qwen3moe", "--preset", "tiny", "--vocab", "20000", "--sparse", "--out", path.text).exit_status,
        0);
    mock_hub_set("no-ranges", "yes");
    assert_as_local(PLAN("acme/model:m.gguf", "--json"), path.text);
    ASSERT_SAYS(mock_hub_requests().text, "bytes=65536-");
}

Test(remote, choices_are_listed_and_one_is_planned_for_another_machine)
{
    publish("m-Q4_K_M.gguf", 1);
    mock_hub_add("m-Q8_0.gguf", 100);
    assert_fails(PLAN("acme/model"), "sluice plan acme/model:Q4_K_M");
    struct path config = scratch_file("sluice.conf", "drive = /", strlen("drive = /"));
    struct outcome outcome = PLAN("acme/model:Q4_K_M", "--assume", "ram=1T,vram=8G,drive=3G", "--config", config.text);
    ASSERT_SAYS(outcome.err, "Skipped --drive in ");
    ASSERT_SAYS(outcome.out, "not downloaded");
    ASSERT_SAYS(outcome.out, "Assumed   1.0 TiB of RAM");
    ASSERT_SAYS(outcome.out, "Room      enough");
    ASSERT_SAYS(outcome.out, "run:\n  sluice pull acme/model:Q4_K_M\n");
    assert_no_trace(&outcome);
}

Test(remote, lack_of_room_is_told_unless_the_cache_has_the_file)
{
    struct path path = publish("m.gguf", 1);
    struct path blob =
        scratch_file(path_join("cache/models--other--name", mock_hub_blob_name("m.gguf").text).text, "", 0);
    cr_assert(unlink(blob.text) == 0 && link(path.text, blob.text) == 0);
    setenv("HF_HUB_CACHE", scratch_path("cache").text, 1);
    cr_assert_eq(json_field(PLAN("acme/model", "--json"), "download.missing_bytes"), 0);

    /* A GGUF file may have a tail, and only the listing knows of this one. */
    mock_hub_set("listing", "[{\"type\": \"file\", \"path\": \"m.gguf\", \"size\": 60000000000000}]");
    struct outcome outcome = PLAN("acme/model");
    ASSERT_SAYS(outcome.out, "Download  54.6 TiB\nRoom      not enough");
    ASSERT_SAYS(outcome.out, "sluice pull acme/model --to FOLDER");
}

Test(remote, refusals_and_bad_files_are_explained)
{
    mock_hub_add("m.gguf", 200000);
    mock_hub_add("README.md", 10);
    assert_fails(PLAN("acme/absent"), "HTTP 404");
    assert_fails(PLAN("acme/model:README.md"), "neither GGUF nor safetensors");
    assert_fails(PLAN("acme/model", "--drive", "/"), "--assume drive=");
    struct outcome outcome = PLAN("acme/model");
    assert_fails(outcome, "The model in acme/model cannot be loaded:\n  m.gguf does not start as a GGUF file does.\n");
    cr_assert_null(strstr(outcome.err, "sluice pull"));
    cr_assert(truncate(publish("cut.gguf", 1).text, 300000) == 0);
    assert_fails(PLAN("acme/model:cut.gguf"), "  cut.gguf is absent or cut short.\nIt is published so");
    mock_hub_set("gated", "hf_secret");
    assert_fails(PLAN("acme/model:m.gguf"), "set HF_TOKEN");
}

Test(remote, paths_and_models_that_are_here_never_reach_the_hub)
{
    static const char *const paths[] = {"./acme/model",    "/acme/model",  "acme/model.gguf",
                                        "acme/model.onnx", "acme/model/x", "model"};
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        assert_fails(PLAN(paths[i]), paths[i] + (paths[i][0] == '.'));
    assert_fails(PLAN("https://example.com/acme/model"), "is no model repository");
    cr_assert(chdir(scratch_path(".").text) == 0);
    assert_fails(PLAN("hub/fiels"), "taken for a path");

    scratch_file("home/.local/share/sluice/models/acme/model/m.gguf.part", "GGUF", 4);
    ASSERT_SAYS(PLAN("hf.co/acme/model").err, "the download did not finish");
    cr_assert_str_empty(mock_hub_requests().text);
}

Test(remote, interrupt_removes_the_folder)
{
    mock_hub_add("m.gguf", 200000);
    mock_hub_set("mishaps", "stall");
    struct path sluice = build_path("sluice");
    pid_t child = fork();
    if (child == 0) {
        signal(SIGINT, SIG_DFL);
        dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
        execl(sluice.text, "sluice", "plan", "acme/model", NULL);
        _exit(127);
    }
    int state;
    while (scratch_size("hub/sent") == 0) {
        cr_assert_eq(waitpid(child, &state, WNOHANG), 0);
        usleep(1000);
    }
    cr_assert_eq(entry_count("tmp"), 1);
    cr_assert(kill(child, SIGINT) == 0 && waitpid(child, &state, 0) == child);
    cr_assert(WIFEXITED(state) && WEXITSTATUS(state) == 130);
    cr_assert_eq(entry_count("tmp"), 0);
}
