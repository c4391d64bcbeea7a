#include "tools/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "io/clock.h"
#include "io/units.h"

static const double QUIET_S = 1, REDRAW_S = 0.2, LINE_S = 5;

struct progress progress_begin(const char *label, enum progress_unit unit, uint64_t done)
{
    const char *terminal = getenv("TERM");
    return (struct progress){
        .label = label,
        .unit = unit,
        .first_done = done,
        .start_ns = clock_ns(),
        .on_terminal = isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0),
    };
}

static void describe(const struct progress *progress, uint64_t done, uint64_t total, char *line, size_t capacity)
{
    double rate = (double)(done - progress->first_done) / seconds_since(progress->start_ns);
    unsigned percent = done < total ? (unsigned)(100.0 * (double)done / (double)total) : 100;
    char figures[128], left[64] = "";
    if (progress->unit == PROGRESS_BYTES)
        snprintf(figures, sizeof figures, "%s of %s, %s/s", size_text(done).text, size_text(total).text,
                 size_text((uint64_t)rate).text);
    else
        snprintf(figures, sizeof figures, "%" PRIu64 " of %" PRIu64 " tokens, %.1f tok/s", done, total, rate);
    if (rate > 0 && done < total)
        snprintf(left, sizeof left, ", %s left", duration_text((double)(total - done) / rate).text);
    snprintf(line, capacity, "%s: %u%%, %s%s", progress->label, percent, figures, left);
}

/* A line that wraps cannot be redrawn. */
static int usable_columns(void)
{
    struct winsize window;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 1 ? window.ws_col - 1 : 79;
}

void progress_update(struct progress *progress, uint64_t done, uint64_t total)
{
    progress->first_done = MIN(progress->first_done, done); /* work that starts over */
    if (seconds_since(progress->start_ns) < QUIET_S ||
        (progress->shown_ns && seconds_since(progress->shown_ns) < (progress->on_terminal ? REDRAW_S : LINE_S)))
        return;
    char line[256];
    describe(progress, done, total, line, sizeof line);
    if (progress->on_terminal)
        fprintf(stderr, "\r%.*s\033[K", usable_columns(), line);
    else
        fprintf(stderr, "%s\n", line);
    progress->shown = true;
    progress->shown_ns = clock_ns();
}

void progress_end(struct progress *progress)
{
    if (progress->shown && progress->on_terminal)
        fputs("\r\033[K", stderr);
    progress->shown = false;
}
