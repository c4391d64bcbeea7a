/* What the commands that load a model share. */
#pragma once

#include "engine/sluice.h"
#include "tools/arguments.h"
#include "tools/progress.h"

/* `API(sluice_load(model, NULL, OUTER(error)))` calls the library with the tools' error and status. */
#define OUTER(error) ((sluice_error *)(void *)(error))
#define API(call) ((status)(call))

status open_model(const struct arguments *arguments, sluice_census_use census, sluice_model **model,
                  struct error *error);

/* Shows progress, and stops on Ctrl-C. */
status load_model(sluice_model *model, struct error *error);
status feed_prompt(sluice_sequence *sequence, const int32_t *tokens, size_t count, float *logits, struct error *error);

/* For one token: no progress is shown. */
status feed_token(sluice_sequence *sequence, int32_t token, float *logits, struct error *error);

/* file_read_text(), for no more text than can be tokenized in the memory that the model has yet to take. */
status read_text_within_ram(const sluice_model *model, const char *path, char **text, size_t *size,
                            struct error *error);

/* Tokenizes -p, or the file of -f ("-" is standard input), as a prompt. The caller frees `*tokens`. */
status read_prompt(const sluice_model *model, const char *prompt, const char *path, int32_t **tokens, size_t *count,
                   struct error *error);

/* From 0 to 1, over the work between two readings; 1 if it used no expert. */
double hit_rate_between(sluice_stats before, sluice_stats after);
