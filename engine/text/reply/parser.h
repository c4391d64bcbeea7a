/* Splits what a model writes into reasoning, text and tool calls, as it streams. It decides one character at a time, so
 * how the bytes were cut into tokens cannot matter. docs/replies.md gives the rules. One thread at a time. */
#pragma once

#include "engine/text/reply/calls.h"
#include "engine/text/reply/layout.h"
#include "engine/text/reply/stops.h"

struct reply_part {
    enum part_kind { PART_REASONING, PART_TEXT, PART_CALL } kind;
    struct span text; /* valid UTF-8 and never empty; of a call, its arguments */
    const char *name; /* of a call's tool */
};

/* What to expect of a reply. All zeros makes it all text. What it points to outlives the parser. */
struct reply_rules {
    struct reply_format format; /* with no syntax, no calls are looked for */
    const struct toolbox *toolbox;
    bool starts_reasoning, reasoning_as_text, single_call;
    bool is_constrained; /* a grammar holds the answer, so calls come only after the reasoning and before any text */
    const struct span *stops;
    size_t stop_count;
};

typedef status reply_sink(void *context, const struct reply_part *part, struct error *error);

struct reply_parser {
    /* For the owner to read. */
    enum reply_phase phase;
    bool holds_call;   /* or what may become one */
    bool holds_header; /* the phase changes once that is whole */
    size_t call_count;
    struct stops stops;

    struct reply_rules rules;
    reply_sink *sink;
    void *context;
    struct buffer raw;   /* a character that is not whole yet */
    struct buffer input; /* valid UTF-8, which is decided up to `decided` and has been looked at up to `seen` */
    size_t decided, seen;
    size_t reached;       /* the most that `seen` has been */
    struct buffer blanks; /* that are dropped if a tag follows */
    struct buffer prose;  /* for the sink */
    struct call_reading reading;
    int64_t credit;    /* in bytes, for readings */
    bool owes_reading; /* one waits for credit */
    bool has_begun, has_reasoning, has_text;
    bool follows_tag;          /* nothing but blanks came since */
    bool owes_reasoning_close; /* a call ended the reasoning */
    bool owes_break;           /* between two messages of one kind */
};

void reply_parser_init(struct reply_parser *parser, const struct reply_rules *rules, reply_sink *sink, void *context);
void reply_parser_free(struct reply_parser *parser);

/* Takes any bytes, and hands the sink all that they settle. */
status reply_parser_feed(struct reply_parser *parser, struct span bytes, struct error *error);

/* Hands over what was held back. */
status reply_parser_finish(struct reply_parser *parser, struct error *error);

/* Whether a stop or the single call has come; further bytes are ignored then. */
bool reply_parser_is_done(const struct reply_parser *parser);

/* Whether the text is a tag, or the start of one. The parser wants to see the control tokens that spell a tag. */
enum sighting reply_parser_sight_tag(const struct reply_parser *parser, struct span text);
