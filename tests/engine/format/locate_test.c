#include "engine/format/locate.h"
#include "tests/engine/format/samples.h"

#define HUB ".cache/huggingface/hub/models--Acme--Big-GGUF"

TestSuite(locate, .init = isolate);

/* `file` ends the path of the model's first file. */
static void assert_finds(const char *model, const char *file)
{
    struct checkpoint *checkpoint = opened(model);
    cr_assert(has_suffix(checkpoint->files[0].path, file), "%s gave %s", model, checkpoint->files[0].path);
    checkpoint_close(checkpoint);
}

Test(locate, any_part_of_a_safetensors_folder_stands_for_it)
{
    sample_model("my models/m", 2);
    const char *forms[] = {"",
                           "/m",
                           "/m//",
                           "/m/.",
                           "/m/../m",
                           "/m/config.json",
                           "/m/model.safetensors.index.json",
                           "/m/model-00002-of-00002.safetensors"};
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        struct checkpoint *checkpoint = opened(path_format("~/my models%s", forms[i]).text);
        cr_assert(checkpoint->file_count == 2 && strcmp(checkpoint->name, "m") == 0, "%s", forms[i]);
        checkpoint_close(checkpoint);
    }
}

Test(locate, a_relative_path_comes_before_a_name)
{
    sample_model(".local/share/sluice/models/acme/big/pulled.gguf", 1);
    sample_model("acme/big/local.gguf", 1);
    cr_assert(chdir(scratch_path(".").text) == 0);
    assert_finds("acme/big", "local.gguf");
}

Test(locate, a_folder_yields_its_one_model_and_lists_several)
{
    sample_model("f/sub/BIG.GGUF", 1);
    sample_model("f/mmproj-F16.gguf", 1);
    sample_model("f/MTP/mtp-big-Q8_0.gguf", 1);
    text_file("f/._BIG.gguf", "resource fork");
    assert_finds("~/f", "sub/BIG.GGUF");
    sample_model("f/other.gguf", 2);
    struct error error = refusal("~/f");
    ASSERT_SAYS(error.message, "any of 2 models");
    ASSERT_SAYS(error.message, "f/other-00001-of-00002.gguf");
    ASSERT_SAYS(error.message, "f/sub/BIG.GGUF");
}

Test(locate, a_safetensors_folder_is_preferred_to_the_conversions_in_it)
{
    sample_model("m", 1);
    sample_model("m/converted.gguf", 1);
    sample_model("m/original", 1);
    assert_finds("~/m", "m/model.safetensors");
}

Test(locate, the_hub_cache_is_entered_by_its_current_revision_and_keeps_shard_names)
{
    sample_model("m.gguf", 2);
    move_file("m-00001-of-00002.gguf", HUB "/blobs/aa");
    move_file("m-00002-of-00002.gguf", HUB "/blobs/bb");
    link_file(HUB "/snapshots/new/Q2_K/m-00001-of-00002.gguf", "../../../blobs/aa");
    link_file(HUB "/snapshots/new/Q2_K/m-00002-of-00002.gguf", "../../../blobs/bb");
    sample_model(HUB "/snapshots/old/m-Q8_0.gguf", 1);
    text_file(HUB "/refs/main", "new");
    link_file("favourite.gguf", HUB "/snapshots/new/Q2_K/m-00002-of-00002.gguf");
    const char *forms[] = {("~/" HUB), "Acme/Big-GGUF", "acme/big-gguf/",
                           "big-gguf", "big-gguf:q2_k", "~/favourite.gguf"};
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        assert_finds(forms[i], "new/Q2_K/m-00001-of-00002.gguf");
    assert_finds("Acme/Big-GGUF:Q8_0", "old/m-Q8_0.gguf");
}

Test(locate, a_snapshot_is_called_by_its_repository)
{
    sample_model(HUB "/snapshots/abc", 1);
    struct checkpoint *checkpoint = opened("Acme/Big-GGUF:model.safetensors");
    cr_assert_str_eq(checkpoint->name, "Big-GGUF");
    checkpoint_close(checkpoint);
}

Test(locate, a_file_is_picked_by_path_name_or_whole_tag)
{
    const char *files[] = {"big-Q4_K.gguf", "big-Q4_K_M.gguf", "big.F16.gguf", "big.BF16.gguf", "very-big-Q4_K.gguf"};
    for (size_t i = 0; i < COUNT_OF(files); i++)
        sample_model(path_join(".local/share/sluice/models/acme/big", files[i]).text, 1);
    sample_model(".local/share/sluice/models/acme/big/large/big-Q8_0.gguf", 2);
    assert_finds("acme/big:q4_k_m", "big-Q4_K_M.gguf");
    assert_finds("acme/big:F16", "big.F16.gguf");
    assert_finds("acme/big:big-Q4_K.gguf", "/big-Q4_K.gguf");
    assert_finds("acme/big:large/big-Q8_0-00002-of-00002.gguf", "big-Q8_0-00001-of-00002.gguf");
    ASSERT_REFUSED("acme/big:Q4_K", "any of 2 models");
    ASSERT_REFUSED("acme/big", "any of 6 models");
    ASSERT_REFUSED("acme/big:Q6_K", "sluice pull acme/big:Q6_K");
}

Test(locate, every_tools_folder_is_searched)
{
    const char *cases[][3] = {
        {"XDG_DATA_HOME", "/sluice/models/acme/a/m.gguf", "acme/a"},
        {"HF_HUB_CACHE", "/models--acme--b/snapshots/abc/m.gguf", "acme/b"},
        {"HF_HOME", "/hub/models--acme--c/snapshots/abc/m.gguf", "acme/c"},
        {"XDG_CACHE_HOME", "/huggingface/hub/models--acme--d/snapshots/abc/m.gguf", "acme/d"},
        {"XDG_CACHE_HOME", "/llama.cpp/acme_e_m-Q4_0.gguf", "acme/e:Q4_0"},
        {"LLAMA_CACHE", "/acme_f_1-GGUF_m.gguf", "f_1-GGUF"},
        {"MODELSCOPE_CACHE", "/models/acme/g2___5/m.gguf", "acme/g2.5"},
        {"HOME", "/.lmstudio/models/acme/h/m.gguf", "h"},
        {"HOME", "/.cache/modelscope/hub/acme/i/m.gguf", "acme/i"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        setenv(cases[i][0], scratch_path("%s", cases[i][0]).text, 1);
        sample_model(path_format("%s%s", cases[i][0], cases[i][1]).text, 1);
        assert_finds(cases[i][2], cases[i][1]);
    }
}

Test(locate, a_llama_cpp_manifest_settles_where_the_repository_ends)
{
    sample_model(".cache/llama.cpp/acme_a_b_m.gguf", 1);
    text_file(".cache/llama.cpp/manifest=acme=a_b=latest.json", "{}");
    assert_finds("acme/a_b", "acme_a_b_m.gguf");
}

Test(locate, ollama_names_lead_through_manifests_to_blobs)
{
    sample_model("m.gguf", 1);
    move_file("m.gguf", ".ollama/models/blobs/sha256-bb");
    text_file(".ollama/models/manifests/registry.ollama.ai/library/big/30b",
              "{\"layers\": [{\"mediaType\": \"application/vnd.ollama.image.template\", \"digest\": \"sha256:aa\"},"
              "{\"mediaType\": \"application/vnd.ollama.image.model\", \"digest\": \"sha256:bb\"}]}");
    assert_finds("big:30b", "sha256-bb");
    assert_finds("big", "sha256-bb");
    ASSERT_REFUSED("big:7b", "no model of that name");
    resize_file(".ollama/models/blobs/sha256-bb", 100);
    ASSERT_REFUSED("big:30b", "ollama pull");
}

Test(locate, a_bare_name_of_two_owners_is_ambiguous)
{
    sample_model(".local/share/sluice/models/one/big", 1);
    sample_model(".local/share/sluice/models/two/big", 1);
    ASSERT_REFUSED("big", "any of 2 models");
}

Test(locate, a_name_that_is_nowhere_says_where_it_was_sought)
{
    struct error error = refusal("acme/absent");
    ASSERT_SAYS(error.message, scratch_path(".local/share/sluice/models").text);
    ASSERT_SAYS(error.message, scratch_path(".cache/huggingface/hub").text);
    ASSERT_SAYS(error.message, "\n  sluice pull acme/absent");
    ASSERT_REFUSED("absent", "sluice pull OWNER/absent");
    ASSERT_REFUSED("models/absent.gguf", "does not exist");
    ASSERT_REFUSED("./absent", "does not exist");
    ASSERT_REFUSED("", "is empty");
}
