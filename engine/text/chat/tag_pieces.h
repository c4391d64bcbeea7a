/* Kimi-K3 learnt its tags in pieces that are tokenized apart: in ` key="_id"` these are ` key`, `="`, `_id` and `"`. */
#pragma once

#include "engine/text/marked_text.h"
#include "engine/text/reply/layout.h"

static inline bool has_tag_pieces(const struct layout *layout)
{
    return layout && layout->tag_open;
}

/* Appends the offsets at which the template's own tags are cut, as size_t and ascending; none for other layouts. */
status cut_tag_pieces(const struct layout *layout, const struct marked_text *prompt, struct buffer *cuts,
                      struct error *error);
