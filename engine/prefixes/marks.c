#include "engine/prefixes/marks.h"

enum {
    FEWEST_SAVED_TOKENS = 32,
    LEAD_TOKENS = 3,               /* among which a conversation's first message opens */
    GENERATION_PROMPT_TOKENS = 32, /* at most */
    TRAILING_MARKUP_TOKENS = 8,
    MILESTONE_TOKENS = 4096,
};

static uint32_t find(const int32_t *tokens, uint32_t from, uint32_t count, int32_t token)
{
    while (from < count && tokens[from] != token)
        from++;
    return MIN(from, count);
}

static bool is_markup(const struct tokenizer *tokenizer, int32_t token)
{
    return tokenizer_is_control(tokenizer, token) || tokenizer_is_added(tokenizer, token);
}

/* Templates open each message with the same token, so it is the one at the start that comes again. Returns its
 * first place, or `count`. */
static uint32_t first_opener(const struct tokenizer *tokenizer, const int32_t *tokens, uint32_t count)
{
    for (uint32_t at = 0; at < MIN(count, LEAD_TOKENS); at++)
        if (is_markup(tokenizer, tokens[at]) && find(tokens, at + 1, count, tokens[at]) < count)
            return at;
    return count;
}

/* An answer comes back without its reasoning, and so without the tags that the generation prompt has for that. */
static uint32_t before_answer(const struct tokenizer *tokenizer, const int32_t *tokens, uint32_t count)
{
    uint32_t opener = first_opener(tokenizer, tokens, count);
    for (uint32_t at = count - 1; opener < at && at + GENERATION_PROMPT_TOKENS >= count; at--)
        if (tokens[at] == tokens[opener])
            return MIN(at + 1, count - 1);
    for (uint32_t at = (uint32_t)left_after(count, TRAILING_MARKUP_TOKENS); at < count; at++)
        if (is_markup(tokenizer, tokens[at]))
            return at;
    return count - 1;
}

void marks_of_opening(const struct tokenizer *tokenizer, const int32_t *tokens, uint32_t count,
                      uint32_t lengths[OPENING_MESSAGE_COUNT])
{
    uint32_t at = first_opener(tokenizer, tokens, count), end = count ? before_answer(tokenizer, tokens, count) : 0;
    for (size_t i = 0; i < OPENING_MESSAGE_COUNT; i++) {
        at = at < count ? find(tokens, at + 1, count, tokens[at]) : count;
        lengths[i] = at + 1 < end ? at + 1 : 0;
    }
}

void marks_add(struct marks *marks, struct mark mark)
{
    uint32_t before = marks->start;
    for (uint32_t i = 0; i < marks->count; i++)
        if (marks->items[i].length <= mark.length)
            before = MAX(before, marks->items[i].length);
    uint32_t least_gain = mark.is_milestone ? MILESTONE_TOKENS / 2 : FEWEST_SAVED_TOKENS;
    if (mark.length < before + least_gain || marks->count == MARK_LIMIT)
        return;
    uint32_t place = marks->count++;
    for (; place > 0 && marks->items[place - 1].is_milestone > mark.is_milestone; place--)
        marks->items[place] = marks->items[place - 1];
    marks->items[place] = mark;
}

struct marks marks_choose(const struct tokenizer *tokenizer, const int32_t *tokens, uint32_t count,
                          uint32_t restored_count, uint32_t shared_count)
{
    struct marks marks = {.start = restored_count};
    uint32_t end = before_answer(tokenizer, tokens, count), openings[OPENING_MESSAGE_COUNT];
    if (end > restored_count)
        marks.items[marks.count++] = (struct mark){end, false};
    marks_of_opening(tokenizer, tokens, count, openings);
    for (size_t i = 0; i < OPENING_MESSAGE_COUNT; i++)
        marks_add(&marks, (struct mark){openings[i], false});
    marks_add(&marks, (struct mark){MIN(shared_count, end), false});
    for (uint64_t at = MILESTONE_TOKENS, step = at; at < end; at += step) {
        marks_add(&marks, (struct mark){(uint32_t)at, true});
        step *= at == 4 * step ? 2 : 1;
    }
    return marks;
}
