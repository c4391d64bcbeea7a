#include "engine/text/chat/reasoning.h"

#include <stdio.h>

#include "engine/text/chat/values.h"
#include "engine/text/reply/layout.h"
#include "engine/text/unicode.h"

/* Every template that takes an effort knows high, and most know low and medium. */
static const struct level {
    const char *name, *common_effort;
} levels[] = {{"none", "low"},      {"on", NULL},     {"minimal", "low"}, {"low", "low"},
              {"medium", "medium"}, {"high", "high"}, {"xhigh", "high"},  {"max", "high"}};

static bool is_none(const char *reasoning)
{
    return reasoning && strcmp(reasoning, "none") == 0;
}

static bool has_literal(const char *source, const char *word)
{
    char single[16], doubled[16];
    snprintf(single, sizeof single, "'%s'", word);
    snprintf(doubled, sizeof doubled, "\"%s\"", word);
    return strstr(source, single) || strstr(source, doubled);
}

static const char *effort_for(const struct level *level, const char *source, const struct quirks *quirks)
{
    const char *effort = has_literal(source, level->name) ? level->name : level->common_effort;
    if (quirks->lacks_low_effort && !strcmp(effort, "low"))
        effort = "medium";
    return quirks->lacks_medium_effort && !strcmp(effort, "medium") ? "high" : effort;
}

status reasoning_set_variables(const char *reasoning, const char *source, const struct quirks *quirks,
                               json_t *variables, struct error *error)
{
    if (!reasoning)
        return OK;
    const struct level *level = levels;
    while (strcmp(level->name, reasoning) != 0)
        if (++level == levels + COUNT_OF(levels))
            return MISUSE(error, "The reasoning effort must be none, on, minimal, low, medium, high, xhigh or max.");
    if (!json_object_get(variables, "enable_thinking") && !json_object_get(variables, "thinking")) {
        TRY(put(variables, "enable_thinking", json_boolean(!is_none(reasoning)), error));
        TRY(put(variables, "thinking", json_boolean(!is_none(reasoning)), error));
    }
    const char *key = quirks->effort_key ? quirks->effort_key : "reasoning_effort";
    if (!level->common_effort || json_object_get(variables, key))
        return OK;
    return put(variables, key, json_string(effort_for(level, source, quirks)), error);
}

static struct span trimmed(struct span text)
{
    return span_part(text, 0, text.size - unicode_trailing_space_size(text));
}

static bool ends_with_own(const struct marked_text *marked, struct span tag)
{
    if (marked->text.size == 0)
        return false;
    struct span text = trimmed(buffer_span(&marked->text));
    return text.size >= tag.size && span_starts_with(span_from(text, text.size - tag.size), tag) &&
           !memchr(marked->quoted.bytes + text.size - tag.size, true, tag.size);
}

status reasoning_settle(const char *reasoning, struct prompt *prompt, struct error *error)
{
    const struct layout *layout = prompt->format.layout;
    prompt->is_answering |= has_messages(layout) && ends_with_own(&prompt->rendered, span_of(layout->answer_open));
    bool is_open = layout && ends_with_own(&prompt->rendered, span_of(layout->reasoning_open));
    prompt->is_reasoning = is_open && !is_none(reasoning);
    if (!is_open || prompt->is_reasoning)
        return OK;
    /* Models that put the opening tag on a line of its own set the closing one off by empty lines. */
    struct buffer *text = &prompt->rendered.text;
    size_t has_lines = text->bytes[text->size - 1] == '\n';
    TRY(buffer_append(text, "\n", has_lines, error));
    TRY(buffer_append(text, layout->reasoning_close, strlen(layout->reasoning_close), error));
    TRY(buffer_append(text, "\n\n", 2 * has_lines, error));
    return marked_text_mark_rest(&prompt->rendered, false, error);
}
