/* What the names in GGUF's tokenizer.ggml.pre stand for. The file holds the name alone. */
#pragma once

#include "engine/text/splitter.h"

struct split_rule {
    const char *name;
    const char *patterns[3]; /* each isolates its matches in the pieces of the one before */
    enum {
        RULE_NFC = 1,         /* the text is normalized first */
        RULE_WHOLE_WORDS = 2, /* a piece that is a token needs no merging */
        RULE_BOS = 4,         /* a text starts with BOS, unless the file says otherwise */
        RULE_RANKED = 8,      /* tokens join as in tiktoken, which the file's list of merges only comes close to */
    } traits;
};

/* The error for an unknown name lists the known ones. */
status split_rule_find(const char *name, const struct split_rule **rule, struct error *error);

/* Adds the rule's patterns as steps. */
status split_rule_apply(const struct split_rule *rule, struct splitter *splitter, struct error *error);
