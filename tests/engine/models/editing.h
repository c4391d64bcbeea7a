/* Small models, and ways to change their headers. */
#pragma once

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

#include "io/text_file.h"
#include "tests/support/models.h"
#include "tools/synth/synth.h"

static inline struct recipe small_recipe(const char *family, const char *type)
{
    struct recipe recipe = recipe_of(family, "tiny", type);
    recipe.preset.shape.layer_count = 2;
    recipe.preset.shape.expert_count =
        MIN(recipe.preset.shape.expert_count, MAX(4, 2 * recipe.preset.shape.group_count));
    return recipe;
}

static inline struct path small_model(const char *family, const char *type, const char *name)
{
    struct recipe recipe = small_recipe(family, type);
    return synth_recipe(&recipe, name, 1);
}

static inline status read_shape(const char *path, struct shape *shape, struct error *error)
{
    struct checkpoint *checkpoint = NULL;
    struct blueprint blueprint;
    cr_assert(checkpoint_open(path, &checkpoint, error) == OK, "%s", error->message);
    status result = blueprint_read(checkpoint, &blueprint, error);
    *shape = blueprint.shape;
    blueprint_free(&blueprint);
    checkpoint_close(checkpoint);
    return result;
}

/* Reads the folder "model" with `changes`, a JSON object, laid over its config. */
static inline status read_edited(const char *changes, struct shape *shape, struct error *error)
{
    struct path path = scratch_path("model/config.json");
    json_t *original = json_load_file(path.text, 0, NULL), *edited = json_loads(changes, 0, NULL);
    cr_assert(json_object_update_missing(edited, original) == 0 && json_dump_file(edited, path.text, 0) == 0, "%s",
              changes);
    status result = read_shape(scratch_path("model").text, shape, error);
    cr_assert(json_dump_file(original, path.text, 0) == 0);
    json_decref(original);
    json_decref(edited);
    return result;
}

#define JSON(...) "{" #__VA_ARGS__ "}"

static inline struct shape edited_shape(const char *changes)
{
    struct error error;
    struct shape shape;
    ASSERT_OK(read_edited(changes, &shape, &error));
    return shape;
}

/* Overwrites the bytes that lie `distance` after the start of some text in "model.gguf". */
static inline void patch_gguf(const char *text, size_t distance, const char *bytes)
{
    struct error error;
    char *file = NULL;
    size_t size = 0;
    ASSERT_OK(file_read_all(scratch_path("model.gguf").text, GIB, &file, &size, &error));
    char *place = memmem(file, size, text, strlen(text));
    cr_assert(place, "%s", text);
    for (size_t i = 0; place && bytes[i]; i++)
        place[distance + i] = bytes[i];
    scratch_file("model.gguf", file, size);
    free(file);
}
