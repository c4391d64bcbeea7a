/* What a tokenizer is made of, for the files that load and run one. A new file format needs only another loader. */
#pragma once

#include "engine/text/added_tokens.h"
#include "engine/text/merges.h"
#include "engine/text/splitter.h"
#include "engine/text/tokenizer.h"

/* In the order in which text passes through. */
struct tokenizer {
    int32_t first_token; /* NO_TOKEN if the model wants none */
    struct added_tokens raw_added;
    bool composes;       /* NFC */
    bool prepends_space; /* to each stretch between those added tokens */
    struct added_tokens normalized_added;
    struct splitter splitter;
    bool takes_whole_words; /* a piece that is a token needs no merging */
    struct vocabulary vocabulary;
    int32_t unknown_token; /* for what the vocabulary cannot spell; with NO_TOKEN that is dropped */
    bool fuses_unknown;    /* one such token serves a run */
    struct merges merges;
};

/* Replaces the contents of `out` with the normalized text. */
status tokenizer_normalize(const struct tokenizer *tokenizer, struct span text, struct buffer *out,
                           struct error *error);
