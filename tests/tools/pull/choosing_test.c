#include "tools/pull/choosing.h"

#include <criterion/criterion.h>

#include "tests/support/scratch.h"
#include "tools/pull/reference.h"

static const char QUANTIZED[] = "BF16/m-BF16-00001-of-00002.gguf BF16/m-BF16-00002-of-00002.gguf README.md config.json "
                                "m-Q2_K.gguf m-Q2_K_L.gguf m-Q4_K_M.gguf m-UD-Q4_K_XL.gguf m.f16.gguf mmproj-F16.gguf";

/* The chosen paths, or the message. Each file is 1 GiB. */
static struct error choose(const char *paths, const char *wanted)
{
    struct file_path names = path_format("%s", paths);
    struct remote_file files[32];
    struct repository repository = {"acme/model", files, 0};
    for (char *rest = names.text, *path; (path = strsep(&rest, " "));)
        files[repository.count++] = (struct remote_file){.path = path, .size = GIB};
    struct error said = {""};
    if (choose_files(&repository, wanted, "pull", &said) == OK)
        for (size_t i = 0; i < repository.count; i++)
            if (files[i].chosen)
                error_append(&said, "%s%s", *said.message ? " " : "", files[i].path);
    return said;
}

static void assert_chooses(const char *paths, const char *wanted, const char *expected)
{
    struct error said = choose(paths, wanted);
    cr_assert_str_eq(said.message, expected, "\"%s\" gave: %s", wanted, said.message);
}

Test(choosing, tag_picks_its_own_quantization)
{
    assert_chooses(QUANTIZED, "q4_k_m", "m-Q4_K_M.gguf");
    assert_chooses(QUANTIZED, "Q2_K", "m-Q2_K.gguf");
    assert_chooses(QUANTIZED, "F16", "m.f16.gguf");
    assert_chooses(QUANTIZED, "UD-Q4_K_XL", "m-UD-Q4_K_XL.gguf");
    struct error said = choose(QUANTIZED, "Q4_K");
    ASSERT_SAYS(said.message, "has no file, folder or quantization \"Q4_K\"");
    ASSERT_SAYS(said.message, "sluice pull acme/model:Q4_K_M");
}

Test(choosing, any_name_for_a_shard_brings_all)
{
    static const char *const names[] = {"bf16", "m-BF16", "m-BF16-00002-of-00002.gguf",
                                        "BF16/m-BF16-00001-of-00002.gguf"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_chooses(QUANTIZED, names[i], "BF16/m-BF16-00001-of-00002.gguf BF16/m-BF16-00002-of-00002.gguf");
    struct error said = choose("m-00001-of-00003.gguf m-00003-of-00003.gguf", "");
    ASSERT_SAYS(said.message, "only 2 of the 3 shards");
}

Test(choosing, several_models_are_listed_with_commands_that_pick_one)
{
    struct error said = choose(QUANTIZED, "");
    ASSERT_SAYS(said.message, "holds 6 models");
    ASSERT_SAYS(said.message, "2.0 GiB  sluice pull acme/model:BF16\n");
    said = choose("a/m-Q8_0.gguf b/m-Q8_0.gguf", "m-Q8_0.gguf");
    ASSERT_SAYS(said.message, "sluice pull acme/model:b/m-Q8_0.gguf");
}

Test(choosing, lone_gguf_model_needs_no_name)
{
    assert_chooses("README.md config.json imatrix.gguf m.gguf mmproj-m.gguf", "", "m.gguf");
    assert_chooses(QUANTIZED, "mmproj-F16.gguf", "mmproj-F16.gguf");
}

Test(choosing, draft_heads_are_not_taken_for_the_model)
{
    static const char paths[] = "MTP/mtp-m-Q4_0.gguf dflash-m-Q4_0.gguf eagle3-m-Q8_0.gguf m-MTP-Q4_0.gguf";
    assert_chooses(paths, "", "m-MTP-Q4_0.gguf");
    assert_chooses(paths, "Q4_0", "m-MTP-Q4_0.gguf");
    assert_chooses(paths, "eagle3-m-Q8_0.gguf", "eagle3-m-Q8_0.gguf");
    struct error said = choose(paths, "Q8_0");
    ASSERT_SAYS(said.message, "has no file, folder or quantization");
}

Test(choosing, kimi_comes_with_its_tiktoken_model_and_without_its_programs)
{
    assert_chooses("config.json generation_config.json model.safetensors tiktoken.model tokenization_kimi.py "
                   "tokenizer_config.json",
                   "", "config.json generation_config.json model.safetensors tiktoken.model tokenizer_config.json");
}

Test(choosing, safetensors_model_comes_without_its_duplicates)
{
    static const char paths[] = "README.md chat_template.jinja config.json consolidated.safetensors "
                                "consolidated.safetensors.index.json m.gguf model-00001-of-00002.safetensors "
                                "model-00002-of-00002.safetensors model.safetensors.index.json onnx/config.json "
                                "original/config.json original/model.safetensors pytorch_model.bin tokenizer.json";
    static const char model[] = "chat_template.jinja config.json model-00001-of-00002.safetensors "
                                "model-00002-of-00002.safetensors model.safetensors.index.json tokenizer.json";
    assert_chooses(paths, "", model);
    assert_chooses(paths, "model-00002-of-00002.safetensors", model);
    assert_chooses(paths, "original", "original/config.json original/model.safetensors");
    assert_chooses(paths, "config.json", "config.json");
    assert_chooses("consolidated.safetensors params.json", "", "consolidated.safetensors params.json");
}

Test(choosing, repository_without_weights_is_named_as_such)
{
    struct error said = choose("config.json pytorch_model.bin", "");
    ASSERT_SAYS(said.message, "has no GGUF file");
}

Test(reference, names_and_pasted_addresses_are_read)
{
    static const char *const cases[][2] = {
        {"acme/m-1.5", ""},
        {"acme/m-1.5:Q4/", "Q4"},
        {"hf.co/acme/m-1.5:Q4_K_M", "Q4_K_M"},
        {"https://huggingface.co/acme/m-1.5/", ""},
        {"https://huggingface.co/acme/m-1.5?library=gguf", ""},
        {"https://huggingface.co/acme/m-1.5/tree/main", ""},
        {"https://huggingface.co/acme/m-1.5/tree/main/Q4", "Q4"},
        {"https://huggingface.co/acme/m-1.5/resolve/main/Q4/a%20b.gguf?download=true", "Q4/a b.gguf"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        struct reference reference;
        ASSERT_OK(reference_parse(cases[i][0], &reference, &error));
        cr_assert_str_eq(reference.repo, "acme/m-1.5");
        cr_assert_str_eq(reference.file.text, cases[i][1]);
    }
}

Test(reference, anything_else_is_refused_with_the_cure)
{
    static const char *const cases[][2] = {
        {"model", "OWNER/NAME"},
        {"../model", "OWNER/NAME"},
        {"acme/..", "OWNER/NAME"},
        {"acme/a b", "OWNER/NAME"},
        {"https://example.org/acme/model", "OWNER/NAME"},
        {"https://huggingface.co/datasets/acme/text", "OWNER/NAME"},
        {"acme/model/m.gguf", "the file: acme/model:m.gguf"},
        {"https://huggingface.co/acme/model/tree/v2", "main branch only"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        struct reference reference;
        cr_assert_eq(reference_parse(cases[i][0], &reference, &error), MISUSED, "%s", cases[i][0]);
        ASSERT_SAYS(error.message, cases[i][1]);
    }
}
