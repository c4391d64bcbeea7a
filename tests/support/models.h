/* Small random models. Failures end the test. */
#pragma once

#include "tests/support/scratch.h"

/* Writes the family's tiny preset (4 layers; 512 tokens; 32 experts, but 16 in mixtral and none in llama) under
 * scratch_path(name), and returns the path to open: of several shards, the first. A name that ends in .gguf gives GGUF,
 * any other a safetensors folder. `type` is as for `synth --type`, or NULL. A mixture takes 15 MB in Q4_K. */
struct path synth_model(const char *family, const char *type, const char *name, uint32_t shard_count);

struct recipe;

/* The same for a recipe of tools/synth/synth.h. */
struct path synth_recipe(const struct recipe *recipe, const char *name, uint32_t shard_count);

/* The recipe that `synth FAMILY --preset PRESET --type TYPE` follows. */
struct recipe recipe_of(const char *family, const char *preset, const char *type);
