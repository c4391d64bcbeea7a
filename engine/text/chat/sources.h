/* Finds what a model's files say about chatting. */
#pragma once

#include <jansson.h>

#include "engine/text/tokenizer.h"

/* Starts zeroed. Each text ends with NUL, and is NULL if there is none. */
struct sources {
    char *plain, *for_tools;
};

/* Free the sources after a failure too. A model with no template gets the built-in one that its tokens call for, if
 * any; `tokenizer` is the model's, or NULL if that is not open. */
status sources_of_model(const struct checkpoint *checkpoint, const struct tokenizer *tokenizer, struct sources *sources,
                        struct error *error);
/* A template as editors save it, or a JSON file that holds one as tokenizer_config.json does. */
status sources_of_file(const char *path, struct sources *sources, struct error *error);
void sources_free(struct sources *sources);

/* Sets bos_token, eos_token and their like in the object `variables`, where the model names them. */
status special_tokens_of(const struct checkpoint *checkpoint, json_t *variables, struct error *error);
