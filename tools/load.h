/* What the commands that load a model share. */
#pragma once

#include "engine/sluice.h"
#include "tools/arguments.h"
#include "tools/progress.h"

/* `API(sluice_load(model, NULL, OUTER(error)))` calls the library with the tools' error and status. */
#define OUTER(error) ((sluice_error *)(void *)(error))
#define API(call) ((status)(call))

sluice_options options_from(const struct arguments *arguments);

status open_model(const struct arguments *arguments, sluice_census_use census, sluice_model **model,
                  struct error *error);

/* The same for a scheduler that runs `parallel` requests at once. `reserved_bytes` of --ram are left to the caller.
 * If the trunk would be paged, this tells of the other choices, and on a terminal asks for one. */
status open_model_for_requests(const struct arguments *arguments, uint32_t parallel, uint64_t reserved_bytes,
                               sluice_model **model, struct error *error);

/* What the flags say of the queue and of prefixes. */
status scheduling_from_arguments(const struct arguments *arguments, sluice_scheduling *scheduling, struct error *error);

/* An ask with no prompt yet, as the flags would have it: sampling, -n, --ignore-eos, the reasoning's settings and
 * --chat-template-kwargs. Without --seed each call gives a fresh one. Its texts point into the arguments. */
status ask_from_arguments(const struct arguments *arguments, sluice_ask *ask, struct error *error);

/* Gives an ask's sampling the model's own settings in place of those that no flag has set. */
void follow_advice(const struct arguments *arguments, const sluice_model *model, sluice_sampling *sampling);

/* Below 2^31, so that any client's JSON holds it. */
uint64_t fresh_seed(void);

/* For a sluice_watcher whose context is a `struct progress`, or NULL. It stops the work on Ctrl-C. */
bool watch_progress(void *progress, uint64_t done, uint64_t total);

/* Each shows progress, and stops on Ctrl-C. Loading includes preparing. */
status prepare_model(sluice_model *model, struct error *error);
status load_model(sluice_model *model, struct error *error);
status feed_prompt(sluice_sequence *sequence, const int32_t *tokens, size_t count, float *logits, struct error *error);

/* For one token: no progress is shown. */
status feed_token(sluice_sequence *sequence, int32_t token, float *logits, struct error *error);

/* file_read_text(), for no more text than can be tokenized in the memory that the model has yet to take. */
status read_text_within_ram(const sluice_model *model, const char *path, char **text, size_t *size,
                            struct error *error);

#define EMPTY_PROMPT "The prompt is empty. Give some text with -p TEXT or -f FILE."

/* A copy of -p, or the text in the file of -f ("-" is standard input). The caller frees it. */
status read_prompt_text(const sluice_model *model, const char *prompt, const char *path, char **text, size_t *size,
                        struct error *error);

/* Tokenizes that text as it stands. The caller frees `*tokens`. */
status read_prompt(const sluice_model *model, const char *prompt, const char *path, int32_t **tokens, size_t *count,
                   struct error *error);

/* From 0 to 1, over the work between two readings; 1 if it used no expert. */
double hit_rate_between(sluice_stats before, sluice_stats after);
