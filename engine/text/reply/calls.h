/* What a syntax of tool calls provides, and what it has to work with. A new one is a file that defines a call_syntax,
 * and a row in syntax.c. */
#pragma once

#include "engine/text/grammar/grammar.h"
#include "engine/text/reply/scan.h"
#include "engine/text/reply/syntax.h"
#include "engine/text/reply/tools.h"

/* One attempt to read a block of calls. The owner frees `calls`. */
struct call_reading {
    const struct toolbox *toolbox;
    struct span text; /* valid UTF-8; what is left of it */
    enum call_verdict { CALLS_FAULTY, CALLS_UNFINISHED, CALLS_WHOLE } verdict;
    struct buffer calls; /* for each its name, NUL, a JSON object, NUL */
};

enum { OPENER_LIMIT = 2 };

struct call_syntax {
    /* A block starts with one of these, of which the first is the proper one; or else with a header that has an
     * address. */
    const char *openers[OPENER_LIMIT];
    const char *closer;                /* follows a block; may be empty */
    const char *trailer;               /* may follow the last block, and stand in for its closer; or NULL */
    const char *cue;                   /* a block is read again whenever it ends with this */
    const char *inner_tags[TAG_LIMIT]; /* others that a vocabulary may have as control tokens */
    const char *key_token;             /* no call can do without it; NULL if that is the first opener */

    /* Gets the text from the opener on, no calls, and the verdict CALLS_FAULTY. If the calls are whole, it leaves the
     * text at where the closer is due. */
    status (*read)(struct call_reading *reading, struct error *error);

    /* For grammars: one call, and what stands before, between and after several, if anything. */
    rule (*describe)(struct grammar *grammar, const struct tool *tool);
    const char *before, *between, *after;
    bool ends_reply; /* no second call can follow */

    /* For prompts; each may be zero. */
    const char *example;   /* teaches it where the template lists no tools */
    const char *id_prefix; /* the model knows a call as this, the tool's name, a colon and a number */
    bool orders_results;   /* or by the place of its result, so results must come in the order of the calls */
};

/* Steps of a reading. Each returns false if it cannot go on, and has then given the verdict. All but the first and
 * the last skip blanks. */
bool goes_on(struct call_reading *reading, enum sighting next);
bool expect_tag(struct call_reading *reading, const char *tag);
bool allow_tag(struct call_reading *reading, const char *tag);
bool expect_tool(struct call_reading *reading, const struct tool **tool); /* the longest declared name */

/* Bare text, with its blanks. It may hold any tag, so `end` ends it only where `next` or `closer` follows. */
bool expect_value(struct call_reading *reading, const char *end, const char *next, const char *closer,
                  struct span *value);

/* These add a call to a reading. An argument is given as bare text, which gets the type that the schema asks for. One
 * that the model calls a string stays one if the schema allows that. */
status call_begin(struct call_reading *reading, const struct tool *tool, struct error *error);
status call_add_text(struct call_reading *reading, const struct tool *tool, struct span name, struct span text,
                     struct error *error);
status call_add_string(struct call_reading *reading, const struct tool *tool, struct span name, struct span text,
                       struct error *error);
status call_end(struct call_reading *reading, struct error *error);

/* Adds a whole call, from a valid JSON object. */
status call_add_object(struct call_reading *reading, const struct tool *tool, struct span arguments,
                       struct error *error);

/* Appends bare text as JSON of one of the `types`. Text that fits none stays a string, so that the tool can say what is
 * wrong with it. */
status value_append_typed(struct buffer *out, struct span text, unsigned types, struct error *error);

/* Reads the arguments as a JSON object, and gives the verdict. If `closer` comes at once, there are none. */
status call_read_arguments(struct call_reading *reading, const struct tool *tool, const char *closer,
                           struct error *error);

/* Reads {"name": ..., "arguments": ...}, or a list of those, and gives the verdict. Brackets that are still open where
 * `closer` stands are closed. */
status calls_read_json(struct call_reading *reading, const char *closer, struct error *error);
rule call_describe_json(struct grammar *grammar, const struct tool *tool);
rule call_describe_name(struct grammar *grammar, const struct tool *tool); /* as a JSON string */
rule call_describe_index(struct grammar *grammar);

static inline rule tag_rule(struct grammar *grammar, const char *tag)
{
    return grammar_literal(grammar, span_of(tag ? tag : ""));
}
