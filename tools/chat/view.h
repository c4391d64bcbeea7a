/* Shows one answer as it comes, and remembers it. Only the answer itself goes to a standard output that is no terminal.
 */
#pragma once

#include <stdio.h>

#include "io/error.h"
#include "tools/progress.h"

enum voice { VOICE_REASONING, VOICE_TEXT, VOICE_COUNT };

struct figures {
    uint64_t prompt_tokens, cached_tokens, output_tokens;
    double prefill_tok_s, decode_tok_s;
    bool is_cut_off; /* by -n or a full context */
};

/* It stays put from view_begin() until view_free(). */
struct view {
    struct {
        FILE *memory;
        char *bytes; /* whole after view_end() */
        size_t size;
    } said[VOICE_COUNT];
    struct figures figures; /* zero while they are unknown */

    struct progress progress;
    FILE *open_line; /* the stream whose line is not ended */
    uint64_t piece_count, first_piece_ns, last_piece_ns;
};

status view_begin(struct view *view, struct error *error);
void view_free(struct view *view);

/* Of the prompt, counting what was cached. */
void view_progress(struct view *view, uint64_t cached_tokens, uint64_t done_tokens, uint64_t prompt_tokens);

/* The text is UTF-8. Fails if standard output does. */
status view_say(struct view *view, enum voice voice, const char *text, size_t size, struct error *error);

/* Ends the line, and unless the answer failed, adds that of the figures. */
void view_end(struct view *view, status result);

/* A line on standard error, which may quote a server. */
void view_note(const char *format, ...) PRINTF_LIKE(1);
