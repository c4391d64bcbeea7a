#include "tools/chat/view.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/clock.h"
#include "io/units.h"
#include "tools/report.h"

static bool can_dim(FILE *stream)
{
    const char *terminal = getenv("TERM"), *no_color = getenv("NO_COLOR");
    return isatty(fileno(stream)) && !(terminal && strcmp(terminal, "dumb") == 0) && !(no_color && *no_color);
}

/* Control characters become U+FFFD, so that the text cannot drive a terminal. No dimming outlasts the call. */
static void write_tamed(FILE *stream, const char *text, size_t size, bool is_dim)
{
    const unsigned char *bytes = (const unsigned char *)text;
    is_dim = is_dim && can_dim(stream);
    if (is_dim)
        fputs("\033[2m", stream);
    for (size_t i = 0; i < size; i++) {
        bool is_c1 = bytes[i] == 0xc2 && i + 1 < size && bytes[i + 1] < 0xa0;
        if (!is_c1 && bytes[i] != 0x7f && (bytes[i] >= ' ' || bytes[i] == '\n' || bytes[i] == '\t'))
            fputc(bytes[i], stream);
        else if (bytes[i] != '\r')
            fputs("\xef\xbf\xbd", stream);
        i += is_c1;
    }
    if (is_dim)
        fputs("\033[22m", stream);
}

void view_note(const char *format, ...)
{
    char line[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    write_tamed(stderr, line, strlen(line), true);
    fputc('\n', stderr);
}

status view_begin(struct view *view, struct error *error)
{
    *view = (struct view){0};
    for (enum voice voice = 0; voice < VOICE_COUNT; voice++)
        if (!(view->said[voice].memory = open_memstream(&view->said[voice].bytes, &view->said[voice].size)))
            return FAIL_NO_MEMORY(error);
    return OK;
}

void view_free(struct view *view)
{
    for (enum voice voice = 0; voice < VOICE_COUNT; voice++) {
        if (view->said[voice].memory)
            fclose(view->said[voice].memory);
        free(view->said[voice].bytes);
    }
}

void view_progress(struct view *view, uint64_t cached_tokens, uint64_t done_tokens, uint64_t prompt_tokens)
{
    if (view->piece_count > 0)
        return;
    if (!view->progress.label)
        view->progress = progress_begin("Reading the prompt", PROGRESS_TOKENS, cached_tokens);
    progress_update(&view->progress, done_tokens, prompt_tokens);
}

static void end_line(struct view *view)
{
    if (view->open_line) {
        fputc('\n', view->open_line);
        fflush(view->open_line);
    }
    view->open_line = NULL;
}

status view_say(struct view *view, enum voice voice, const char *text, size_t size, struct error *error)
{
    if (size == 0)
        return OK;
    progress_end(&view->progress);
    FILE *memory = view->said[voice].memory, *stream = voice == VOICE_TEXT || isatty(STDOUT_FILENO) ? stdout : stderr;
    if (view->piece_count > 0 && ftell(memory) == 0) { /* a blank line between the voices */
        end_line(view);
        fputc('\n', isatty(STDOUT_FILENO) ? stdout : stderr);
    }
    view->last_piece_ns = clock_ns();
    if (view->piece_count++ == 0)
        view->first_piece_ns = view->last_piece_ns;
    if (fwrite(text, 1, size, memory) != size)
        return FAIL_NO_MEMORY(error);
    write_tamed(stream, text, size, voice == VOICE_REASONING);
    view->open_line = text[size - 1] == '\n' ? NULL : stream;
    if (fflush(stdout) != 0)
        return FAIL(error, "Cannot write to standard output: %s. Check the disk or the program that it goes to.",
                    strerror(errno));
    return OK;
}

void view_end(struct view *view, status result)
{
    progress_end(&view->progress);
    if (result == CANCELLED && !view->open_line && isatty(STDERR_FILENO))
        view->open_line = stderr; /* after the terminal's "^C" */
    end_line(view);
    for (enum voice voice = 0; voice < VOICE_COUNT; voice++)
        fflush(view->said[voice].memory);
    if (result != OK && result != CANCELLED)
        return;

    const struct figures *figures = &view->figures;
    const char *ending = result == CANCELLED   ? "; stopped"
                         : figures->is_cut_off ? "; cut off by -n or a full context"
                                               : "";
    double seconds = (double)(view->last_piece_ns - view->first_piece_ns) * 1e-9;
    if (figures->prompt_tokens > 0)
        view_note("[prompt %s (%" PRIu64 " reused) at %.1f tok/s; answer %s at %.2f tok/s%s]",
                  count_text(figures->prompt_tokens, "token").text, figures->cached_tokens, figures->prefill_tok_s,
                  count_text(figures->output_tokens, "token").text, figures->decode_tok_s, ending);
    else /* a piece is mostly a token */
        view_note("[answer about %s at %.2f tok/s%s]", count_text(view->piece_count, "token").text,
                  rate_of((double)view->piece_count - 1, seconds), ending);
}
