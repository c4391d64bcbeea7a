#include "engine/format/paths.h"
#include "tests/engine/format/samples.h"

/* Returns the folder. */
static struct path save(const char *name, const char *header, size_t weight_bytes)
{
    char bytes[512] = {(char)strlen(header)};
    snprintf(bytes + 8, sizeof bytes - 8, "%s", header);
    text_file("m/config.json", "{}");
    struct path path;
    snprintf(path.text, sizeof path.text, "m/%s", name);
    scratch_file(path.text, bytes, 8 + strlen(header) + weight_bytes);
    return scratch_path("m");
}

static struct path save_tensor(const char *file, const char *name, const char *dtype, const char *shape,
                               const char *offsets)
{
    char header[128];
    snprintf(header, sizeof header, "{\"%s\":{\"dtype\":\"%s\",\"shape\":[%s],\"data_offsets\":[%s]}}", name, dtype,
             shape, offsets);
    return save(file, header, 4);
}

static size_t count_files(const char *model)
{
    struct checkpoint *checkpoint = opened(scratch_path("%s", model).text);
    size_t count = checkpoint->file_count;
    checkpoint_close(checkpoint);
    return count;
}

Test(safetensors, scalars_and_unknown_types_are_listed)
{
    save_tensor("a.safetensors", "a", "F32", "", "0,4");
    struct checkpoint *checkpoint = opened(save_tensor("b.safetensors", "b", "F4", "8", "0,4").text);
    const struct tensor *a = checkpoint_tensor(checkpoint, "a"), *b = checkpoint_tensor(checkpoint, "b");
    cr_assert(a->type == TYPE_F32 && a->rank == 0 && a->offset == checkpoint->files[a->file].bytes - 4);
    cr_assert(b->type == TYPE_COUNT && b->bytes == 4);
    cr_assert_str_eq(b->type_name, "F4");
    checkpoint_close(checkpoint);
}

Test(safetensors, entries_that_make_no_sense_are_damage)
{
    const char *cases[][3] = {
        {"2", "0,4", "does not match its shape"},
        {"-1", "0,4", "lacks a proper"},
        {"1,1,1,1,1,1,1", "0,4", "up to 6 dimensions"},
        {"1", "4,0", "lacks a proper"},
        {"0", "", "lacks a proper"},
        {"0", "0", "lacks a proper"},
        {"4294967296,4294967296", "0,0", "impossible shape"},
        {"1", "9223372036854775803,9223372036854775807", "impossible place"},
        {"0", "0,0", "4 bytes too long"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        ASSERT_REFUSED(save_tensor("model.safetensors", "t", "F32", cases[i][0], cases[i][1]).text, cases[i][2]);
}

Test(safetensors, config_is_reached_by_dotted_keys)
{
    struct path folder = sample_model("m", 1);
    text_file("m/config.json", "{\"a\": {\"b\": {\"c\": 3}, \"none\": null}, \"mixed\": [1, \"x\"], \"empty\": []}");
    struct checkpoint *checkpoint = opened(folder.text);
    double number;
    size_t count;
    cr_assert(checkpoint_number(checkpoint, "a.b.c", &number) && number == 3);
    cr_assert(checkpoint_has(checkpoint, "a.b") && !checkpoint_number(checkpoint, "a.b", &number));
    cr_assert(!checkpoint_has(checkpoint, "a.none"));
    cr_assert(!checkpoint_numbers(checkpoint, "mixed", &count) && !checkpoint_texts(checkpoint, "mixed", &count));
    cr_assert(checkpoint_numbers(checkpoint, "empty", &count) && count == 0);
    checkpoint_close(checkpoint);
}

Test(safetensors, shards_are_found_without_an_index_and_strays_ignored)
{
    sample_model("m", 3);
    save_tensor("consolidated.safetensors", "t0", "F32", "1", "0,4");
    text_file("m/._model-00001-of-00003.safetensors", "resource fork");
    cr_assert(count_files("m") == 3);
    delete_file("m/model.safetensors.index.json");
    cr_assert(count_files("m") == 3 && count_files("m/model-00002-of-00003.safetensors") == 3);
    cr_assert(count_files("m/consolidated.safetensors") == 1);
}

Test(safetensors, shards_may_count_from_zero)
{
    save_tensor("model-00000-of-00001.safetensors", "a", "F32", "1", "0,4");
    save_tensor("model-00001-of-00001.safetensors", "b", "F32", "1", "0,4");
    cr_assert(count_files("m/model-00001-of-00001.safetensors") == 2);
}

Test(safetensors, a_stale_index_gives_way_to_the_single_file)
{
    sample_model("m", 1);
    text_file("m/model.safetensors.index.json", "{\"weight_map\": {\"t0\": \"model-00001-of-00002.safetensors\"}}");
    cr_assert(count_files("m") == 1);
}

Test(safetensors, the_index_cannot_lead_out_of_the_folder)
{
    sample_model("other", 1);
    struct path folder = sample_model("m", 2);
    struct path absolute = scratch_path("other/model.safetensors");
    const char *names[] = {"../other/model.safetensors",       "./../other/model.safetensors", absolute.text, "",
                           "\\u002e./other/model.safetensors", "model.safetensors\\u0000"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        text_file("m/model.safetensors.index.json", path_format("{\"weight_map\": {\"t0\": \"%s\"}}", names[i]).text);
        ASSERT_REFUSED(folder.text, "in a file of this folder");
    }
}

/* A file whose object `key` has the members "0", "1" and so on, each with its own name as its text. */
static void write_members(const char *name, const char *key, int count)
{
    FILE *file = fopen(scratch_path("%s", name).text, "w");
    fprintf(file, "{\"other\": {\"0\": 1}, \"%s\": {", key);
    for (int i = 0; i < count; i++)
        fprintf(file, "\"%d\": \"%d\"%s", i, i, i + 1 < count ? "," : "}}");
    cr_assert(fclose(file) == 0);
}

Test(safetensors, an_index_of_endless_files_is_refused_before_they_are_sought)
{
    struct path folder = sample_model("m", 2);
    write_members("m/model.safetensors.index.json", "weight_map", SHARD_LIMIT + 1);
    ASSERT_REFUSED(folder.text, "names more than 65535 files");
}

/* With a scan for each, this would take minutes. */
Test(safetensors, every_member_of_a_huge_config_is_listed_and_found)
{
    enum { MEMBER_COUNT = 100000 };
    struct path folder = sample_model("m", 1);
    write_members("m/config.json", "groups", MEMBER_COUNT);
    struct checkpoint *checkpoint = opened(folder.text);
    size_t cursor = 0, right_count = 0;
    for (const char *name; (name = checkpoint_member(checkpoint, "groups", &cursor));) {
        char key[32];
        snprintf(key, sizeof key, "groups.%s", name);
        right_count += strtoul(checkpoint_text(checkpoint, key), NULL, 10) == right_count;
    }
    cr_assert_eq(right_count, MEMBER_COUNT);
    checkpoint_close(checkpoint);
}

Test(safetensors, two_models_in_one_folder_are_not_mixed)
{
    save_tensor("a.safetensors", "t", "F32", "1", "0,4");
    ASSERT_REFUSED(save_tensor("b.safetensors", "t", "F32", "1", "0,4").text, "and so does a.safetensors");
}

Test(safetensors, a_header_may_be_any_spelling_of_its_json)
{
    const char header[] =
        "{ \"__metadata__\": {\"a\": \"}\\\"\", \"b\": [NaN]},\r\n\t\"caf\\u00e9\\/\xc3\xa9\" : {"
        "\"data_offsets\": [ 0 , 4 ], \"x\": {\"shape\": 1}, \"shape\":[2], \"dtype\": \"F\\u00316\"}}  ";
    struct checkpoint *checkpoint = opened(save("model.safetensors", header, 4).text);
    const struct tensor *tensor = checkpoint_tensor(checkpoint, "caf\xc3\xa9/\xc3\xa9");
    cr_assert(checkpoint->tensor_count == 1 && tensor && tensor->type == TYPE_F16 && tensor->shape[0] == 2);
    checkpoint_close(checkpoint);
}

Test(safetensors, a_header_that_is_no_json_is_damage)
{
#define ENTRY "{\"dtype\":\"F32\",\"shape\":[],\"data_offsets\":[0,4]}"
    const char *const headers[] = {
        "{\"t\":" ENTRY ",}",       "{,\"t\":" ENTRY "}",       "{\"t\":" ENTRY "}}",
        "{\"t\":" ENTRY "\"u\":1}", "{\"t\"" ENTRY "}",         "{\"a long\nname\":" ENTRY "}",
        "{\"\xff\":" ENTRY "}",     "{\"t\\u0000\":" ENTRY "}", "{\"__metadata__\":[},\"t\":" ENTRY "}",
    };
    for (size_t i = 0; i < COUNT_OF(headers); i++)
        ASSERT_REFUSED(save("model.safetensors", headers[i], 4).text, "its header is not valid JSON");
    char cut[] = "{\"__metadata__\":{\"a\":\"\\\\\"},\"t\\n\":" ENTRY "}";
    for (size_t size = strlen(cut) - 1; size > 0; size--) {
        cut[size] = '\0';
        ASSERT_REFUSED(save("model.safetensors", cut, 4).text, "is damaged");
    }
    ASSERT_REFUSED(save_tensor("model.safetensors", "t", "F32", "1.0", "0,4").text, "lacks a proper");
    ASSERT_REFUSED(save_tensor("model.safetensors", "t", "F32", "18446744073709551617", "0,4").text, "lacks a proper");
}

Test(safetensors, an_index_is_read_as_editors_save_it_and_its_mistakes_are_named)
{
    struct path folder = save_tensor("a.safetensors", "a", "F32", "1", "0,4");
    save_tensor("b.safetensors", "b", "F32", "1", "0,4");
    const char *name = "m/model.safetensors.index.json";
    text_file(name, "\xef\xbb\xbf{\r\n\"weight_map\": {\"a\": \"\\u0061.safetensors\"}, \"metadata\": null}\r\n");
    cr_assert(count_files("m") == 1);
    text_file(name, "{\"weight_map\": {\"a\": \"a.safet");
    ASSERT_REFUSED(folder.text, "breaks off");
    text_file(name, "{\"weight_map\":\n{\"a\": \"a.safetensors\",}}");
    ASSERT_REFUSED(folder.text, "on line 2");
    text_file(name, "{\"weight_map\": {\"a\": 1}}");
    ASSERT_REFUSED(folder.text, "does not place tensor a ");
    text_file(name, "{\"weight_map\": []}");
    ASSERT_REFUSED(folder.text, "has no weight_map");
}

Test(safetensors, many_files_without_an_index_keep_their_order_and_so_do_their_faults)
{
    enum { FILE_COUNT = 40 };
    char file[32], name[16];
    for (int i = 0; i < FILE_COUNT; i++) {
        snprintf(file, sizeof file, "out-%05d.safetensors", i);
        snprintf(name, sizeof name, "same_stem.%d", i);
        save_tensor(file, name, "F32", "1", "0,4");
    }
    struct checkpoint *checkpoint = opened(scratch_path("m").text);
    for (uint32_t i = 0; i < FILE_COUNT; i++) {
        snprintf(name, sizeof name, "same_stem.%u", i);
        cr_assert(checkpoint_tensor(checkpoint, name) == &checkpoint->tensors[i] && checkpoint->tensors[i].file == i);
    }
    checkpoint_forget_tensors(checkpoint);
    cr_assert(!checkpoint_tensor(checkpoint, name) && strstr(checkpoint->files[FILE_COUNT - 1].path, file));
    checkpoint_close(checkpoint);

    resize_file("m/out-00003.safetensors", 20);
    resize_file("m/out-00004.safetensors", 20);
    struct error error = refusal(scratch_path("m").text);
    const char *first = strstr(error.message, "out-00003");
    cr_assert(first && strstr(first, "out-00004"), "%s", error.message);
}
