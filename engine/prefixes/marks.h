/* Where in a prompt a snapshot is worth its size: the places from which later prompts are likely to go another way. The
 * tokens alone tell, so this serves any template, and text that a client has rendered itself. */
#pragma once

#include "engine/text/tokenizer.h"

enum { MARK_LIMIT = 24, OPENING_MESSAGE_COUNT = 2 };

struct mark {
    uint32_t length;
    bool is_milestone; /* it only bounds what is lost where nothing else was foreseen */
};

/* The most useful first. */
struct marks {
    struct mark items[MARK_LIMIT];
    uint32_t count;
    uint32_t start; /* all lie beyond it */
};

/* For a prompt whose first `restored_count` tokens are not computed, and which leaves all earlier ones after
 * `shared_count`. All marks lie before its last token. */
struct marks marks_choose(const struct tokenizer *tokenizer, const int32_t *tokens, uint32_t count,
                          uint32_t restored_count, uint32_t shared_count);

/* Adds one, unless another or the start lies shortly before it. */
void marks_add(struct marks *marks, struct mark mark);

/* Where the first messages end, unless they are the last: what other conversations may share. 0 where there is none. */
void marks_of_opening(const struct tokenizer *tokenizer, const int32_t *tokens, uint32_t count,
                      uint32_t lengths[OPENING_MESSAGE_COUNT]);
