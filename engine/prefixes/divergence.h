/* Tells where a prompt left a kept one, which is how people find the client or template that defeats the reuse. */
#pragma once

#include "engine/prefixes/tree.h"
#include "engine/text/tokenizer.h"

/* The first `shared_count` tokens were kept, with `sequel` after them. Logs a line if both sides go on for long. */
void divergence_log(const struct tokenizer *tokenizer, const int32_t *tokens, size_t count, size_t shared_count,
                    const struct token_run *sequel);
