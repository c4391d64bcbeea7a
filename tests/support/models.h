/* Small random models, and what it takes to compare them with oracles. Failures end the test. */
#pragma once

#include <jansson.h>

#include "engine/sluice.h"
#include "tests/support/scratch.h"

/* Writes the family's tiny preset (4 layers; 512 tokens; 32 experts, but 16 in mixtral and none in llama) under
 * scratch_path(name), and returns the path to open: of several shards, the first. A name that ends in .gguf gives GGUF,
 * any other a safetensors folder. `type` is as for `synth --type`, or NULL. A mixture takes 15 MB in Q4_K. */
struct path synth_model(const char *family, const char *type, const char *name, uint32_t shard_count);

/* A mixture with recurrent layers and two with windows, and then NULL. */
extern const char *const local_families[];

/* Those with indexers, pools, several streams or convolutions, and then NULL. */
extern const char *const giant_families[];

struct recipe;

/* The same for a recipe of tools/synth/synth.h. */
struct path synth_recipe(const struct recipe *recipe, const char *name, uint32_t shard_count);

/* The recipe that `synth FAMILY --preset PRESET --type TYPE` follows. */
struct recipe recipe_of(const char *family, const char *preset, const char *type);

/* Opens and loads a model for the CPU alone. With `ram_bytes` 0 it may take what is available. */
sluice_model *load_on_cpu(const char *model, uint64_t ram_bytes);

/* Parses a file of tests/oracles/fixtures. The caller owns the result. */
json_t *oracle_fixture(const char *name);

/* Copies a JSON list of tokens, and returns their number. */
size_t tokens_from_json(const json_t *list, int32_t *tokens, size_t limit);
