/* How a reply is parted into reasoning and answer. A new way is a layout, and a row in syntax.c. */
#pragma once

#include "engine/text/reply/scan.h"
#include "engine/text/reply/syntax.h"

enum reply_phase { REPLY_OPENING, REPLY_REASONING, REPLY_ANSWERING };

/* Where in a reply some text stands. */
struct place {
    enum reply_phase phase;
    bool follows_tag;          /* nothing but blanks came since */
    bool owes_reasoning_close; /* a call ended the reasoning */
};

/* The markup between two parts of a reply: a tag, or the header of a message. */
struct divider {
    enum sighting sighting;
    size_t size;
    enum reply_phase next;
    struct span address; /* as written, if the header sends its message to a tool */
    bool has_begun;      /* it is not whole, but a tag of it is; if the reply ends here, that was no prose */
};

struct layout {
    /* Looks at the start of the text. */
    struct divider (*read)(const struct layout *layout, struct span text, struct place place);

    const char *reasoning_open, *reasoning_close;
    const char *shown_open, *shown_close; /* stand for these two where the reasoning is left in the text */
    const char *tags[TAG_LIMIT];          /* all that a vocabulary may have as control tokens */

    /* Only where a reply is a row of messages, whose text is then kept byte for byte: what follows the end of one, and
     * how the header goes on for an answer, and for calls and the remarks before them if they share one. */
    const char *message_open, *answer_open, *aside_open;
    const char *answer_close; /* only where calls follow an answer, even an empty one */

    /* Only where a tag is words and attributes between these two tokens. A prompt's attributes are then tokenized piece
     * by piece, and no added token is made of a request's text. */
    const char *tag_open, *tag_end;
};

static inline bool has_messages(const struct layout *layout)
{
    return layout && layout->message_open;
}
