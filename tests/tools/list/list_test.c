#include "engine/format/paths.h"
#include "tests/engine/format/samples.h"
#include "tests/support/command.h"
#include "tests/support/models.h"

#define OWN ".local/share/sluice/models/"
#define HUB ".cache/huggingface/hub/models--"
#define OLLAMA ".ollama/models/"

TestSuite(list, .init = isolate);

static void synth(const char *family, const char *preset, const char *name, const char *shards)
{
    struct outcome outcome = SLUICE("synth", family, "--preset", preset, "--sparse", "--shards", shards, "--out",
                                    scratch_path("%s", name).text);
    cr_assert(outcome.exit_status == 0, "%s", outcome.err);
}

static void tiny(const char *name)
{
    synth("llama", "tiny", "new.gguf", "1");
    move_file("new.gguf", name);
}

static void manifest(const char *name, const char *digest)
{
    text_file(path_join(OLLAMA "manifests", name).text,
              path_format(
                  "{\"layers\": [{\"mediaType\": \"application/vnd.ollama.image.model\", \"digest\": \"sha256:%s\"}]}",
                  digest)
                  .text);
}

static const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

/* By name, and less any that this machine has outside the home folder. The caller owns them. */
static json_t *listed(const char *ram)
{
    struct outcome outcome = SLUICE("list", "--json", "--ram", ram);
    json_t *root = json_loads(outcome.out, 0, NULL), *models = json_object(), *model;
    cr_assert(outcome.exit_status == 0 && root, "%s", outcome.err);
    size_t i;
    json_array_foreach (json_object_get(root, "models"), i, model) {
        cr_assert(!json_object_get(models, text_at(model, "name")), "%s", outcome.out);
        if (!has_prefix(text_at(model, "path"), "/usr/share/ollama"))
            json_object_set(models, text_at(model, "name"), model);
    }
    json_decref(root);
    return models;
}

static void assert_row(const json_t *models, const char *name, const char *key, const char *part)
{
    cr_assert(strstr(text_at(json_object_get(models, name), key), part), "%s: %s is not in %s", name, part,
              json_dumps(models, 0));
}

Test(list, each_model_has_one_row_with_a_name_that_opens_it)
{
    synth("llama", "tiny", OWN "acme/big/Q2_K/big-UD-Q2_K_XL.gguf", "2");
    tiny(OWN "acme/big/big-Q8_0.gguf");
    tiny(OWN "acme/big/mmproj-F16.gguf");
    link_file(OWN "acme/big/loop", ".");
    synth("llama", "tiny", OWN "acme/plain", "2");
    tiny(OWN "acme/plain/plain.F16.gguf");
    tiny(HUB "acme--hub/blobs/aa");
    link_file(HUB "acme--hub/snapshots/new/m.gguf", "../../blobs/aa");
    link_file(HUB "acme--hub/snapshots/old/m.gguf", "../../blobs/aa");
    text_file(HUB "acme--hub/refs/main", "new");
    link_file(".lmstudio/models/acme/again/m.gguf", scratch_path(HUB "acme--hub/blobs/aa").text);
    tiny(".lmstudio/models/acme/big/big-Q8_0.gguf");
    tiny(".cache/llama.cpp/acme_flat-GGUF_m-Q4_0.gguf");
    tiny(".cache/modelscope/hub/models/acme/v2___5/m.gguf");
    tiny(OLLAMA "blobs/sha256-aa");
    manifest("registry.ollama.ai/library/small/1b", "aa");
    manifest("registry.ollama.ai/library/small/latest", "aa");

    struct path shadowed = scratch_path(".lmstudio/models/acme/big/big-Q8_0.gguf");
    const char *rows[][2] = {
        {"acme/big:UD-Q2_K_XL", "sluice"},    {"acme/big:Q8_0", "sluice"},  {"acme/plain", "sluice"},
        {"acme/plain:F16", "sluice"},         {"acme/hub", "Hugging Face"}, {shadowed.text, "LM Studio"},
        {"acme/flat-GGUF:Q4_0", "llama.cpp"}, {"acme/v2.5", "ModelScope"},  {"small:1b", "Ollama"},
    };
    json_t *models = listed("1G");
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        assert_row(models, rows[i][0], "store", rows[i][1]);
        assert_row(models, rows[i][0], "fit", "ram");
        struct checkpoint *checkpoint = opened(rows[i][0]);
        cr_assert(has_prefix(checkpoint->files[0].path, text_at(json_object_get(models, rows[i][0]), "path")));
        checkpoint_close(checkpoint);
    }
    cr_assert(json_object_size(models) == COUNT_OF(rows), "%s", json_dumps(models, 0));
    json_decref(models);
}

Test(list, the_fit_follows_the_memory_and_agrees_with_the_plan)
{
    synth("qwen3moe", "qwen3-30b-a3b", OWN "acme/moe/m.gguf", "1");
    const char *cases[][2] = {{"1000G", "ram"}, {"600M", "paged"}, {"8M", "too_large"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_t *models = listed(cases[i][0]);
        assert_row(models, "acme/moe", "fit", cases[i][1]);
        json_decref(models);
    }
    json_t *models = listed("2G"), *plan = json_loads(SLUICE("plan", "acme/moe", "--ram", "2G", "--json").out, 0, NULL);
    assert_row(models, "acme/moe", "fit", "streams");
    assert_row(models, "acme/moe", "family", "qwen3moe");
    double planned = json_real_value(json_object_get(json_object_get(plan, "ram"), "cache_share"));
    cr_assert(planned > 0.01);
    cr_assert_float_eq(json_real_value(json_object_get(json_object_get(models, "acme/moe"), "cache_share")), planned,
                       0.005);
    json_decref(plan);
    json_decref(models);
}

Test(list, what_cannot_run_says_why)
{
    synth("llama", "tiny", OWN "acme/half/m.gguf", "3");
    delete_file(OWN "acme/half/m-00001-of-00003.gguf");
    text_file(HUB "acme--begun/blobs/aa.incomplete", "GGUF");
    text_file(HUB "acme--tokenizer/snapshots/a/tokenizer.json", "{}");
    text_file(OWN "acme/ninfer/m.ninfer", "NINFER");
    sample_model(OWN "acme/other/m.gguf", 1);
    link_file(OWN "acme/knot/m.gguf", "m.gguf");
    cr_assert(mkfifo(scratch_path(OWN "acme/knot/pipe.gguf").text, 0600) == 0);
    synth("llama", "tiny", OWN "acme/mlx", "1");
    text_file(OWN "acme/mlx/config.json",
              "{\"model_type\": \"llama\", \"quantization\": {\"bits\": 4}, \"quantization_config\": {\"bits\": 4}}");
    text_file(OLLAMA "blobs/sha256-bb", "{{ .Prompt }}");
    manifest("registry.ollama.ai/library/gone/1b", "aa");
    const char *rows[][3] = {
        {"gone:1b", "unfinished", "a file is absent"},  {"acme/half", "unfinished", "a file is absent"},
        {"acme/begun", "unfinished", "no file"},        {"acme/ninfer", "unsupported", "NInfer"},
        {"acme/other", "unsupported", "architecture"},  {"acme/knot:m.gguf", "unreadable", "cannot be read"},
        {"acme/knot:pipe.gguf", "unsupported", "pipe"}, {"acme/mlx", "unsupported", "MLX"},
    };
    json_t *models = listed("1G");
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        assert_row(models, rows[i][0], "fit", rows[i][1]);
        assert_row(models, rows[i][0], "reason", rows[i][2]);
    }
    cr_assert(json_object_size(models) == COUNT_OF(rows), "%s", json_dumps(models, 0));
    json_decref(models);
}

Test(list, a_layout_of_ollamas_is_not_blamed_on_the_download)
{
    struct error error;
    struct writer *writer = sample_writer(FORMAT_GGUF);
    writer_text(writer, "general.architecture", "qwen35");
    ASSERT_OK(writer_finish(writer, scratch_path("m.gguf").text, 1, sample_source, NULL, &error));
    writer_destroy(writer);
    move_file("m.gguf", OLLAMA "blobs/sha256-aa");
    manifest("registry.ollama.ai/library/own/latest", "aa");
    ASSERT_SAYS(SLUICE("plan", "own").err, "Ollama publishes some models in a layout of its own");
}

Test(list, names_cannot_drive_the_terminal)
{
    tiny(".lmstudio/models/acme/a\033[2J\n\xff/m.gguf");
    struct outcome outcome = SLUICE("list");
    ASSERT_SAYS(outcome.out, "/acme/a?[2J?\?/m.gguf'");
    ASSERT_SAYS(outcome.out, "all in RAM");
    json_t *models = listed("1G");
    cr_assert(json_object_size(models) == 1);
    json_decref(models);
}

Test(list, with_no_models_it_says_where_it_looked_and_how_to_get_one)
{
    if (path_exists("/usr/share/ollama"))
        cr_skip_test("This machine has Ollama's models.");
    struct outcome outcome = SLUICE("list");
    cr_assert(outcome.exit_status == 0 && !outcome.err[0]);
    ASSERT_SAYS(outcome.out, scratch_path(".cache/huggingface/hub").text);
    ASSERT_SAYS(outcome.out, "sluice pull ");
}
