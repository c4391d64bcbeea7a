#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/census.h"
#include "engine/format/json.h"
#include "io/text_file.h"
#include "tests/support/models.h"
#include "tests/support/stored.h"
#include "tools/parse.h"

static struct error error;
static struct path model;
static char *printed;
static json_t *shown;

static char *contents(const char *path)
{
    char *text;
    size_t size;
    ASSERT_OK(file_read_all(path, MIB, &text, &size, &error));
    return text;
}

static status command(const char *const *words)
{
    enum request request;
    struct arguments arguments;
    ASSERT_OK(parse_command_line(words, &request, &arguments, &error));
    cr_assert(freopen("printed", "w", stdout));
    status result = census_command(&arguments, &error);
    fflush(stdout);
    free(printed);
    printed = contents("printed");
    return result;
}

#define CENSUS(...) command((const char *[]){"census", model.text, "--state-dir", "state", __VA_ARGS__, NULL})

static json_int_t shown_tokens(void)
{
    ASSERT_OK(CENSUS("--json"));
    json_decref(shown);
    ASSERT_OK(json_parse(printed, strlen(printed), "The output", &shown, &error));
    return json_integer_value(json_object_get(shown, "tokens"));
}

/* Leaves a census of 30 tokens, also in saved.json. In layer 2 all chose expert 5. */
static void use_model(void)
{
    model = synth_model("mixtral", "Q4_0", "model.gguf", 1);
    cr_assert(chdir(scratch_path(".").text) == 0 && shown_tokens() == 0);
    struct census_setup setup = {.state_folder = "state", .layer_count = 4, .expert_count = 16, .top_k = 2};
    setup.identity = strtoull(json_string_value(json_object_get(shown, "identity")), NULL, 16);
    struct census *census;
    ASSERT_OK(census_open(&setup, &census, &error));
    for (uint32_t token = 0; token < 30; token++)
        for (uint32_t layer = 0; layer < 4; layer++)
            census_count(census, layer, (uint32_t[]){layer == 2 ? 5 : token % 7, 8 + token % 8}, 1);
    census_close(census);
    listen_to_log();
    ASSERT_OK(CENSUS("--export", "saved.json"));
}

static void clean_up(void)
{
    free(printed);
    json_decref(shown);
}

TestSuite(census_command, .init = use_model, .fini = clean_up);

static void assert_exports_as_saved(void)
{
    ASSERT_OK(CENSUS("--export", "again.json"));
    char *saved = contents("saved.json"), *again = contents("again.json");
    cr_assert_str_eq(saved, again);
    free(saved);
    free(again);
}

/* Writes saved.json to edited.json, with the first `from` changed. */
static void edit(const char *from, const char *to)
{
    char *saved = contents("saved.json"), *place = strstr(saved, from), *edited;
    cr_assert(place, "%s", from);
    int size = asprintf(&edited, "%.*s%s%s", (int)(place - saved), saved, to, place + strlen(from));
    scratch_file("edited.json", edited, (size_t)size);
    free(saved);
    free(edited);
}

Test(census_command, shows_the_file_the_tokens_and_the_hottest)
{
    ASSERT_SAYS(printed, "state/census/");
    ASSERT_SAYS(printed, "30 tokens");
    ASSERT_SAYS(printed, "1%          8.0%"); /* 0.64 of an expert that has an eighth of all use */
    ASSERT_SAYS(printed, "    2       5           100.0%");
    cr_assert(shown_tokens() == 30 && json_array_size(json_object_get(shown, "coverage")) == 5);
    ASSERT_SAYS(printed, "{\"experts\": 0.01, \"use\": 0.08}");
    ASSERT_SAYS(printed, "\"hottest\": [{\"layer\": 2, \"expert\": 5, \"frequency\": 1.0}");
    cr_assert(access(json_string_value(json_object_get(shown, "file")), R_OK) == 0);
}

Test(census_command, export_comes_back_exactly_after_a_reset)
{
    ASSERT_OK(CENSUS("--reset"));
    ASSERT_SAYS(printed, "The census is empty. `sluice run` fills it");
    ASSERT_OK(CENSUS("--import", "saved.json"));
    assert_exports_as_saved();
    cr_assert(logged("other weights") == 0);
}

Test(census_command, import_merges_and_flags_act_in_a_fixed_order)
{
    ASSERT_OK(CENSUS("--import", "saved.json"));
    ASSERT_OK(CENSUS("--import", "saved.json", "--reset", "--export", "doubled.json"));
    assert_exports_as_saved();
    ASSERT_OK(CENSUS("--import", "doubled.json"));
    cr_assert(shown_tokens() == 90);
}

Test(census_command, export_saved_again_by_other_tools_reads_the_same)
{
    const char *const edits[][2] = {{"{", "\xef\xbb\xbf{\r\n"},
                                    {"\"tokens\": 30", "\"tokens\": 3.0e1"},
                                    {"\"version\": 1", "\"note\": \"mine\", \"version\": 1.0"},
                                    {" 0.0,", " 0,"}};
    for (size_t i = 0; i < COUNT_OF(edits); i++) {
        edit(edits[i][0], edits[i][1]);
        ASSERT_OK(CENSUS("--reset", "--import", "edited.json"));
        assert_exports_as_saved();
    }
}

Test(census_command, malformed_import_names_its_place_and_stops_the_reset)
{
    const char *const edits[][3] = {
        {"\"version\": 1,", "\"version\": 1", "on line 4"},
        {"sluice-census", "other", "not an exported census"},
        {"\"version\": 1", "\"version\": 2", "Upgrade sluice"},
        {"\"version\": 1", "\"version\": \"1\"", "\"version\" must be"},
        {"\"top_k\": 2", "\"top_k\": 4", "4 chosen) than model.gguf"},
        {"\"expert_count\": 16", "\"expert_count\": 16.5", "\"expert_count\" must be"},
        {"\"mixtral\"", "\"olmoe\"", "another model (olmoe"},
        {"\"layers\": [", "\"layers\": [{},", "a list of 4 objects"},
        {"\"tokens\": 30", "\"tokens\": -30", "layers[0].tokens"},
        {"\"tokens\": 30", "\"tokens\": 0", "layers[0].weight"},
        {"\"uses\": [", "\"uses\": [1,", "layers[0].uses must be a list of 16"},
        {" 0.0,", " NaN,", "layers[0].uses[7]"},
        {" 0.0,", " -1,", "layers[0].uses[7]"},
        {" 0.0,", " 31,", "layers[0].uses[7]"},
    };
    for (size_t i = 0; i < COUNT_OF(edits); i++) {
        edit(edits[i][0], edits[i][1]);
        cr_assert(CENSUS("--reset", "--import", "edited.json") == FAILED, "%s", edits[i][1]);
        ASSERT_SAYS(error.message, edits[i][2]);
    }
    cr_assert(CENSUS("--reset", "--import", "absent.json") == FAILED);
    assert_exports_as_saved();
}

Test(census_command, failed_export_stops_the_reset_and_never_hits_the_model)
{
    cr_assert(CENSUS("--reset", "--export", "absent/census.json") == FAILED);
    ASSERT_SAYS(error.message, "Cannot write absent/census.json");
    cr_assert(CENSUS("--reset", "--export", "model.gguf") == MISUSED);
    assert_exports_as_saved();
}

Test(census_command, another_quantization_takes_an_import_and_is_told_so)
{
    model = synth_model("mixtral", "Q8_0", "finer.gguf", 1);
    cr_assert(shown_tokens() == 0);
    ASSERT_OK(CENSUS("--import", "saved.json"));
    cr_assert(shown_tokens() == 30 && logged("another quantization") == 1);
}

Test(census_command, dense_model_has_none)
{
    model = synth_model("llama", "Q4_0", "dense.gguf", 1);
    ASSERT_OK(CENSUS(NULL));
    ASSERT_SAYS(printed, "dense.gguf is a dense model");
    cr_assert(shown_tokens() == 0 && json_is_null(json_object_get(shown, "file")));
    cr_assert(CENSUS("--import", "saved.json") == FAILED);
}

Test(census_command, finds_shards_on_another_drive)
{
    model = synth_model("mixtral", "Q4_0", "split.gguf", 2);
    cr_assert(mkdir("far", 0777) == 0 && rename("split-00002-of-00002.gguf", "far/split-00002-of-00002.gguf") == 0);
    cr_assert_eq(CENSUS("--json"), FAILED);
    ASSERT_OK(CENSUS("--drive", "far"));
    ASSERT_SAYS(printed, "30 tokens");
}
