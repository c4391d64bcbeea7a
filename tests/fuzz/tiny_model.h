/* For a fuzzer that needs a vocabulary. */
#pragma once

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "engine/model.h"
#include "tools/synth/synth.h"

/* A model without weights, open but not loaded. Its tokens start with the 256 bytes. */
static inline sluice_model *open_tiny_model(void)
{
    static struct error error;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/fuzzed-%d.gguf", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp", getpid());
    struct recipe recipe = {.family = family_named("llama")};
    recipe.preset = *family_preset(recipe.family, "tiny");
    status result =
        synth_random(&recipe, &(struct destination){.path = path, .shard_count = 1, .sparse = true}, &error);

    sluice_model *model = NULL;
    sluice_options options = {.gpu = "off", .thread_count = 1, .census = SLUICE_CENSUS_IGNORE};
    if (result != OK || sluice_open(path, &options, &model, (sluice_error *)(void *)&error) != SLUICE_OK)
        fprintf(stderr, "%s\n", error.message);
    unlink(path);
    assert(model);
    return model;
}
