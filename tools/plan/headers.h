/* Fills stand-ins with what opening a model reads: the headers of its weights, and its config, tokenizer and template.
 */
#pragma once

#include "tools/plan/stand_ins.h"

/* Several files at once, each thread with a connection of its own. Hold the signals first. */
status headers_fetch(struct hub *hub, const char *repo, const struct stand_ins *stand_ins, struct error *error);
