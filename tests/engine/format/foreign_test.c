#include "engine/format/paths.h"
#include "tests/engine/format/samples.h"

#define STORE ".ollama/models"
#define LAYER(kind, digest) \
    "{\"mediaType\": \"application/vnd.ollama.image." kind "\", \"digest\": \"sha256:" digest "\"}"

TestSuite(foreign, .init = isolate);

static void gguf_of(const char *name, const char *architecture)
{
    struct error error;
    struct writer *writer = sample_writer(FORMAT_GGUF);
    writer_text(writer, "general.architecture", architecture);
    writer_texts(writer, "tokenizer.ggml.tokens", &(struct span){"a", 1}, 1);
    ASSERT_OK(writer_finish(writer, scratch_path("new.gguf").text, 1, sample_source, NULL, &error));
    writer_destroy(writer);
    move_file("new.gguf", name);
}

static void assert_opens(const char *model, const char *file)
{
    struct checkpoint *checkpoint = opened(model);
    cr_assert_str_eq(path_name(checkpoint->files[0].path), file, "%s", model);
    checkpoint_close(checkpoint);
}

Test(foreign, containers_are_named_as_files_folders_and_downloads)
{
    const char *cases[][3] = {
        {"qwen3_6_35b_a3b.ninfer", "NINFER",
         "NInfer container, and sluice reads GGUF and safetensors. In its place get a GGUF file of Qwen3.6-35B-A3B"},
        {"renamed.bin", "NINFER\1\1\1", "NInfer container"},
        {"m.llamafile", "MZqFpD='\n\1", "unzip FILE"},
        {"onnx/model.onnx", "\1", "ONNX"},
        {"rank0.engine", "\1", "TensorRT"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct file_path folder = path_format(".local/share/sluice/models/acme/m%zu", i);
        struct path file = text_file(path_join(folder.text, cases[i][0]).text, cases[i][1]);
        ASSERT_REFUSED(file.text, cases[i][2]);
        ASSERT_REFUSED(path_join("~", folder.text).text, cases[i][2]);
        ASSERT_REFUSED(path_format("acme/m%zu", i).text, cases[i][2]);
        cr_assert(!strstr(refusal(file.text).message, "Delete"));
    }
}

Test(foreign, gguf_runs_under_another_extension)
{
    gguf_of("f/m.ninfer", "llama");
    gguf_of("g/weights", "llama");
    assert_opens("~/f/m.ninfer", "m.ninfer");
    assert_opens("~/f", "m.ninfer");
    assert_opens("~/g/weights", "weights");
}

Test(foreign, a_projector_names_the_model_beside_it)
{
    text_file(".lmstudio/models/acme/big/mmproj-F16.gguf", "GGUF");
    ASSERT_REFUSED("acme/big", "Get the model itself");
    gguf_of(".lmstudio/models/acme/big/eyes.gguf", "clip");
    struct path model = sample_model(".lmstudio/models/acme/big/big.gguf", 1);
    ASSERT_REFUSED("acme/big:eyes.gguf", "vision projector");
    ASSERT_REFUSED("acme/big:eyes.gguf", model.text);
    ASSERT_REFUSED("acme/big:mmproj-F16.gguf", model.text);
    gguf_of("merged-with-mmproj.gguf", "llama");
    assert_opens("~/merged-with-mmproj.gguf", "merged-with-mmproj.gguf");
}

Test(foreign, every_way_into_ollamas_store_leads_to_the_model)
{
    gguf_of(STORE "/blobs/sha256-aa", "llama");
    gguf_of(STORE "/blobs/sha256-bb", "clip");
    text_file(STORE "/blobs/sha256-cc", "{{ .Prompt }} and more");
    struct path manifest =
        text_file(STORE "/manifests/hf.co/acme/big/Q4_0",
                  "{\"layers\": [" LAYER("projector", "bb") "," LAYER("template", "cc") "," LAYER("model", "aa") "]}");
    const char *forms[] = {"hf.co/acme/big:Q4_0",
                           "acme/big",
                           manifest.text,
                           "~/.ollama",
                           ("~/" STORE),
                           ("~/" STORE "/blobs"),
                           ("~/" STORE "/blobs/sha256-aa"),
                           ("~/" STORE "/manifests/hf.co/acme/big")};
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        assert_opens(forms[i], "sha256-aa");
    ASSERT_REFUSED("~/" STORE "/blobs/sha256-bb", "projector layer of Ollama's acme/big:Q4_0");
    ASSERT_REFUSED("~/" STORE "/blobs/sha256-cc", manifest.text);
}

Test(foreign, ollamas_own_forms_say_what_to_get)
{
    gguf_of(STORE "/blobs/sha256-aa", "gptoss");
    const char *cases[][3] = {
        {"20b", "{\"layers\": [" LAYER("model", "aa") "]}", "sluice pull ggml-org/gpt-oss-20b-GGUF"},
        {"mlx", "{\"layers\": [" LAYER("tensor", "bb") "]}", "MLX format"},
        {"cloud", "{\"layers\": []}", "no weights on this machine"},
        {"cut", "{\"layers\": [", "`ollama pull` again"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        text_file(path_join(STORE "/manifests/registry.ollama.ai/library/big", cases[i][0]).text, cases[i][1]);
        ASSERT_REFUSED(path_format("big:%s", cases[i][0]).text, cases[i][2]);
    }
}

Test(foreign, ollamas_names_get_commands_that_exist)
{
    text_file(STORE "/blobs/sha256-aa", "GGUF");
    text_file(STORE "/manifests/hf.co/acme/big/Q4_0", "{\"layers\": [" LAYER("model", "aa") "]}");
    text_file(STORE "/manifests/registry.ollama.ai/library/small/1b", "{\"layers\": [" LAYER("model", "bb") "]}");
    ASSERT_REFUSED("acme/big", "\n  ollama pull hf.co/acme/big:Q4_0");
    ASSERT_REFUSED("small:1b", "\n  ollama pull small:1b");
    ASSERT_REFUSED("small:8b", "`ollama pull small:8b`");
    cr_assert_null(strstr(refusal("small:8b").message, "OWNER/small"));
}
