#include "tests/support/models.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>

#include "engine/format/json.h"
#include "tools/synth/assemble.h"

const char *const local_families[] = {"qwen35moe", "gpt-oss", "gemma4", NULL};
const char *const giant_families[] = {"glm-dsa", "kimi-k3", "deepseek4", "inkling", NULL};

struct recipe recipe_of(const char *family, const char *preset, const char *type)
{
    struct recipe recipe = {.family = family_named(family), .type = type, .seed = 1};
    const struct preset *found = recipe.family ? family_preset(recipe.family, preset) : NULL;
    cr_assert(found, "%s has no preset %s", family, preset);
    if (found)
        recipe.preset = *found;
    return recipe;
}

struct path synth_recipe(const struct recipe *recipe, const char *name, uint32_t shard_count)
{
    struct error error;
    struct path path = scratch_path("%s", name);
    struct destination destination = {.path = path.text, .shard_count = shard_count};
    ASSERT_OK(synth_random(recipe, &destination, &error));
    if (shard_count <= 1 || destination_format(&destination) != FORMAT_GGUF)
        return path;
    return scratch_path("%.*s-00001-of-%05u.gguf", (int)(strlen(name) - strlen(".gguf")), name, shard_count);
}

struct path synth_model(const char *family, const char *type, const char *name, uint32_t shard_count)
{
    struct recipe recipe = recipe_of(family, "tiny", type);
    return synth_recipe(&recipe, name, shard_count);
}

sluice_model *load_on_cpu(const char *model, uint64_t ram_bytes)
{
    sluice_error error;
    sluice_model *opened = NULL;
    sluice_options options = {.ram_bytes = ram_bytes, .context_tokens = 320, .thread_count = 1, .gpu = "off"};
    cr_assert(sluice_open(model, &options, &opened, &error) == SLUICE_OK, "%s", error.message);
    cr_assert(sluice_load(opened, NULL, &error) == SLUICE_OK, "%s", error.message);
    return opened;
}

json_t *oracle_fixture(const char *name)
{
    struct error error;
    struct path path;
    json_t *root = NULL;
    snprintf(path.text, sizeof path.text, "tests/oracles/fixtures/%s", name);
    ASSERT_OK(json_read(source_path(path.text).text, &root, &error));
    cr_assert(json_array_size(json_object_get(root, "cases")) > 0, "%s has no cases", name);
    return root;
}

size_t tokens_from_json(const json_t *list, int32_t *tokens, size_t limit)
{
    size_t count = json_array_size(list);
    cr_assert(count > 0 && count <= limit);
    for (size_t i = 0; i < count; i++)
        tokens[i] = (int32_t)json_integer_value(json_array_get(list, i));
    return count;
}
