#include "engine/text/chat/tag_pieces.h"

static bool has_own_at(const struct marked_text *prompt, size_t at, const char *text)
{
    return span_starts_with(span_from(buffer_span(&prompt->text), at), span_of(text)) &&
           !memchr(prompt->quoted.bytes + at, true, strlen(text));
}

/* Quotes within a value are escaped, so the first one ends it. The split rule parts the words outside by itself. */
status cut_tag_pieces(const struct layout *layout, const struct marked_text *prompt, struct buffer *cuts,
                      struct error *error)
{
    bool is_in_tag = false, is_in_value = false;
    for (size_t at = 0; has_tag_pieces(layout) && at < prompt->text.size; at++) {
        const char *quote = is_in_value ? "\"" : "=\"";
        if (has_own_at(prompt, at, is_in_tag ? layout->tag_end : layout->tag_open)) {
            is_in_tag = !is_in_tag;
        } else if (is_in_tag && has_own_at(prompt, at, quote)) {
            size_t around[] = {at, at + strlen(quote)};
            TRY(buffer_append(cuts, around, sizeof around, error));
            is_in_value = !is_in_value;
            at = around[1] - 1;
        }
    }
    return OK;
}
