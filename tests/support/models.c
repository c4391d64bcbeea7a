#include "tests/support/models.h"

#include <criterion/criterion.h>
#include <string.h>

#include "tools/synth/assemble.h"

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
