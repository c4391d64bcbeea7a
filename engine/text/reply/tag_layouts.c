/* Reasoning between two tags at the start of a reply. Most models write the first form, and gemma-4 the second:
 *
 *     <think>...</think>
 *     <|channel>thought ...<channel|> */
#include "engine/text/reply/layout.h"

static struct divider read_tag(const struct layout *layout, struct span text, struct place place)
{
    /* Some models open the reasoning again after the prompt did. */
    bool may_open = place.phase == REPLY_OPENING || (place.phase == REPLY_REASONING && place.follows_tag);
    bool may_close = place.phase == REPLY_REASONING || place.owes_reasoning_close;
    enum sighting open = may_open ? sight(text, layout->reasoning_open) : SIGHTING_NONE;
    enum sighting close = may_close ? sight(text, layout->reasoning_close) : SIGHTING_NONE;
    if (open > close)
        return (struct divider){.sighting = open, .size = strlen(layout->reasoning_open), .next = REPLY_REASONING};
    return (struct divider){.sighting = close, .size = strlen(layout->reasoning_close), .next = REPLY_ANSWERING};
}

#define BETWEEN(open, close) \
    .read = read_tag, .reasoning_open = (open), .reasoning_close = (close), .shown_open = (open), .shown_close = (close)

const struct layout think_layout = {BETWEEN("<think>", "</think>"), .tags = {"<think>", "</think>"}};
const struct layout thought_layout = {BETWEEN("<|channel>thought", "<channel|>"), .tags = {"<|channel>", "<channel|>"}};
