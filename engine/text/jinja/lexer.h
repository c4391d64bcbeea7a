/* Cuts a template into tokens. Comments, raw blocks and the control of white space end here. */
#pragma once

#include "engine/text/jinja/value.h"

enum lexeme_kind {
    LEXEME_TEXT,
    LEXEME_PRINT,     /* {{ */
    LEXEME_STATEMENT, /* {% */
    LEXEME_CLOSE,     /* the end of either */
    LEXEME_NAME,
    LEXEME_SYMBOL,
    LEXEME_LITERAL,
    LEXEME_END,
};

struct lexeme {
    enum lexeme_kind kind;
    uint32_t line;
    struct string source;
    struct value value;  /* of a literal; of all others, the source */
    struct lexeme *next; /* the end is followed by itself */
};

const struct lexeme *jinja_lex(struct work *work, struct span source);
