/* What failed downloads leave, and the cure that is offered. */
#include <linux/capability.h>
#include <sys/syscall.h>

#include "engine/format/paths.h"
#include "tests/engine/format/samples.h"

TestSuite(download, .init = isolate);

Test(download, every_absent_or_short_shard_is_in_one_message)
{
    sample_model("m.gguf", 4);
    size_t whole = size_of_file("m-00004-of-00004.gguf");
    delete_file("m-00001-of-00004.gguf");
    resize_file("m-00002-of-00004.gguf", 20);
    resize_file("m-00004-of-00004.gguf", whole - 10);
    struct error error = refusal(scratch_path("m-00001-of-00004.gguf").text);
    ASSERT_SAYS(error.message, "m-00001-of-00004.gguf is absent.");
    ASSERT_SAYS(error.message, "m-00002-of-00004.gguf ends inside its header, with 20 of at least 24 bytes");
    ASSERT_SAYS(error.message, path_format("4.gguf is 10 bytes short, with %zu of %zu bytes", whole - 10, whole).text);
    cr_assert(!strstr(error.message, "m-00003"));
    ASSERT_SAYS(error.message, "came from for OWNER/REPO:\n  sluice pull OWNER/REPO:m-00001-of-00004.gguf --to ");
}

Test(download, lost_safetensors_shards_are_listed_with_or_without_an_index)
{
    struct path folder = sample_model("m", 4);
    delete_file("m/model-00003-of-00004.safetensors");
    delete_file("m/model-00004-of-00004.safetensors");
    ASSERT_REFUSED(folder.text, "60 bytes together");
    delete_file("m/model.safetensors.index.json");
    delete_file("m/config.json");
    ASSERT_REFUSED(folder.text, "config.json is absent.\n  model-00003-of-00004.safetensors is absent.\n"
                                "  model-00004-of-00004.safetensors is absent.\n");
}

Test(download, the_cure_survives_a_list_too_long_for_the_message)
{
    struct error error = refusal(text_file("m-00001-of-00900.gguf", "").text);
    ASSERT_SAYS(error.message, "more of its files");
    ASSERT_SAYS(error.message, "sluice pull");
}

/* Loses the second shard of ROOT/PART.gguf, and expects the command for `wanted` and that root. */
static void assert_cure(const char *root, const char *part, const char *wanted)
{
    sample_model(path_format("%s/%s.gguf", root, part).text, 2);
    delete_file(path_format("%s/%s-00002-of-00002.gguf", root, part).text);
    struct error error = refusal(scratch_path("%s", root).text);
    struct file_path command = path_format("\n  sluice pull %s:%s-00001-of-00002.gguf --to %s", wanted, part,
                                           path_quote(scratch_path("%s", root).text).text);
    cr_assert(has_suffix(error.message, command.text), "%s", error.message);
}

Test(download, the_cure_names_the_repository_and_its_root)
{
    assert_cure("hub/models--acme--big-GGUF/snapshots/abc", "Q2_K/big", "acme/big-GGUF");
    assert_cure(".local/share/sluice/models/acme/own", "big", "acme/own");
    assert_cure(".lmstudio/models/acme/studio", "big", "acme/studio");
    text_file("noted/.sluice-source", "acme/noted \r\n");
    assert_cure("noted", "a/b/big", "acme/noted");
    assert_cure("unknown", "UD-Q2_K/big-UD-Q2_K", "OWNER/REPO");
    text_file("odd/.sluice-source", "acme/x; echo\n");
    assert_cure("odd", "big", "OWNER/REPO");
}

Test(download, the_cure_is_quoted_for_the_shell)
{
    struct path folder = sample_model("Jo's $models", 1);
    resize_file("Jo's $models/model.safetensors", 50);
    struct error error = refusal(folder.text);
    ASSERT_SAYS(error.message, "sluice pull OWNER/REPO --to '/");
    ASSERT_SAYS(error.message, "/Jo'\\''s $models'");
}

Test(download, llama_cpp_cache_names_give_the_repository)
{
    text_file(".cache/llama.cpp/acme_a_big-GGUF_Q2_K_big-Q2_K-00001-of-00002.gguf.downloadInProgress", "GGUF");
    ASSERT_REFUSED("acme/a_big-GGUF", "sluice pull acme/a_big-GGUF:big-Q2_K-00001-of-00002.gguf");
}

Test(download, the_hub_cache_tells_the_size_of_a_lost_blob)
{
    struct path link = text_file("models--acme--big/snapshots/abc/m.gguf", "");
    cr_assert(unlink(link.text) == 0 && symlink("../../blobs/123", link.text) == 0);
    text_file("models--acme--big/trees/abc.json", "{\"files\": {\"m.gguf\": {\"size\": 4242}}}");
    struct error error = refusal(scratch_path("models--acme--big").text);
    ASSERT_SAYS(error.message, "m.gguf is a dangling link");
    ASSERT_SAYS(error.message, "4242 bytes");
    ASSERT_SAYS(error.message, "sluice pull acme/big:m.gguf");
}

Test(download, debris_is_named_in_the_place_of_any_file)
{
    static const char zeros[5000], tar[512] = {'m', [257] = 'u', 's', 't', 'a', 'r'};
    static const struct {
        const char *bytes, *verdict;
        size_t size;
    } cases[] = {
        {"", "is empty", 0},
        {"version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 1048576\n", "LFS pointer, not the 1.0 MiB",
         0},
        {"# xet version 0\nfilesize = 2048\nhash = 'ab'\n", "Xet pointer, not the 2.0 KiB", 0},
        {"/annex/objects/SHA256E-s12--ab.gguf\n", "git-annex pointer", 0},
        {"\n<!doctype html>\n<style>p {}</style>", "HTML page", 0},
        {"<?xml version=\"1.0\"?><Error><Code>AccessDenied</Code></Error>", "XML error", 0},
        {"Entry not found", "error message: \"Entry not found\". Delete it.", 0},
        {"{\n  \"error\": \"Invalid username or password.\"}", "set HF_TOKEN", 0},
        {"{\"errors\": [{\"code\": \"MANIFEST_UNKNOWN\"}]}", "error message", 0},
        {"Access to model acme/big is restricted. Please log in.", "set HF_TOKEN", 0},
        {"upstream connect error\n", "should be: \"upstream connect error\"", 0},
        {zeros, "only zeros", sizeof zeros},
        {tar, "tar archive", sizeof tar},
        {"PK\3\4 model.gguf", "zip archive", 0},
        {"\x1f\x8b\x08 compressed", "gzip archive", 0},
        {"PK\3\4 archive/data.pkl", "PyTorch pickle", 0},
        {"\x80\2\x8a\nlegacy pickle", "PyTorch pickle", 0},
        {"tjgg\3 weights", "format before GGUF", 0},
    };
    const char *files[][2] = {
        {"a.gguf", "a.gguf"}, {"b", "b/model.safetensors"}, {"c", "c/config.json"}, {"d", "d/tokenizer.json"}};
    for (size_t k = 0; k < COUNT_OF(files); k++) {
        struct path model = sample_model(files[k][0], 1);
        for (size_t i = 0; i < COUNT_OF(cases); i++) {
            scratch_file(files[k][1], cases[i].bytes, cases[i].size ? cases[i].size : strlen(cases[i].bytes));
            struct error error = refusal(model.text);
            ASSERT_SAYS(error.message, cases[i].verdict);
            ASSERT_SAYS(error.message, path_name(files[k][1]));
        }
    }
}

Test(download, leftovers_are_named_whichever_way_the_model_is)
{
    const char *endings[] = {".part", ".incomplete", ".crdownload", ".partial", ".downloadInProgress"};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        struct path leftover = text_file(path_format("%zu/m.gguf%s", i, endings[i]).text, "GGUF");
        struct file_path verdict = path_format("left 4 bytes in a %s file", endings[i]);
        ASSERT_REFUSED(leftover.text, verdict.text);
        ASSERT_REFUSED(scratch_path("%zu/m.gguf", i).text, verdict.text);
        ASSERT_REFUSED(scratch_path("%zu", i).text, verdict.text);
    }
}

Test(download, a_leftover_beside_the_whole_file_does_no_harm_unless_it_is_aria2s)
{
    struct path folder = sample_model("m", 1);
    text_file("m/model.safetensors.part", "old");
    checkpoint_close(opened(folder.text));
    text_file("m/model.safetensors.aria2", "");
    ASSERT_REFUSED(folder.text, "Let aria2 go on");
}

Test(download, pieces_come_with_the_command_that_joins_them)
{
    ASSERT_REFUSED(text_file("a/m.gguf.part1of2", "GGUF").text, "cat m.gguf.part[0-9]*of[0-9]* > m.gguf");
    text_file("b/m.gguf-split-b", "weights");
    ASSERT_REFUSED(scratch_path("b").text, "cat m.gguf-split-[a-z] > m.gguf");
}

Test(download, folders_of_other_things_are_named)
{
    text_file("lora/adapter_config.json", "{}");
    ASSERT_REFUSED(text_file("lora/adapter_model.safetensors", "").text, "LoRA adapter");
    ASSERT_REFUSED(scratch_path("lora").text, "LoRA adapter");
    text_file("torch/config.json", "{}");
    ASSERT_REFUSED(scratch_path("torch").text, "model.safetensors is absent");
    text_file("torch/pytorch_model.bin", "PK\3\4 archive/data.pkl");
    ASSERT_REFUSED(scratch_path("torch").text, "pytorch_model.bin is a PyTorch pickle");
    text_file("models--acme--big/blobs/123.incomplete", "GGUF");
    ASSERT_REFUSED(scratch_path("models--acme--big").text, "sluice pull acme/big");
}

Test(download, a_file_that_never_claimed_to_be_a_model_is_not_to_be_deleted)
{
    struct error error = refusal(text_file("thesis.txt", "Chapter one of many").text);
    ASSERT_SAYS(error.message, "neither GGUF nor safetensors");
    cr_assert(!strcasestr(error.message, "delete it"));
}

Test(download, a_pipe_is_refused_without_waiting_for_it)
{
    cr_assert(mkfifo(scratch_path("m.gguf").text, 0600) == 0);
    ASSERT_REFUSED(scratch_path("m.gguf").text, "is a pipe");
}

Test(download, a_file_without_permission_is_named)
{
    struct path model = sample_model("m.gguf", 1);
    cr_assert(chmod(model.text, 0) == 0);
    /* Root reads any file until this process gives up its capabilities. */
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    if (syscall(SYS_capset, &header, none) != 0 || access(scratch_path(".").text, X_OK) != 0)
        cr_skip_test("This process cannot do without its capabilities.");
    ASSERT_REFUSED(model.text, "may not be read by this user");
}
