/* A sweep as an SVG picture that needs no other file. */
#include <math.h>
#include <string.h>
#include <utf8proc.h>

#include "tools/sweep/sweep.h"

enum { WIDTH = 840, LEFT = 64, RIGHT = 804, TOP = 96, BOTTOM = 436, LEGEND = 516, LEGEND_ROW = 22, LEGEND_COLUMNS = 3 };

/* Each can be seen on both backgrounds. */
static const char *const colours[SERIES_LIMIT] = {"#2f81f7", "#e0720b", "#1a9e6e", "#d6529c",
                                                  "#9a6ff0", "#b39100", "#12a3b8", "#e5484d"};

static const char style[] =
    "<style>text{font:13px sans-serif;fill:#424a53}.title{font-size:17px;font-weight:bold}.small{font-size:11px}"
    ".page{fill:#fff}.grid{stroke:#888;stroke-opacity:.25}.beyond{fill:#888;fill-opacity:.1}"
    "path{fill:none;stroke-linejoin:round}.predicted{stroke-width:2.5}"
    ".doubled{stroke-width:1.5;stroke-dasharray:1.5 4}.ceiling{stroke-width:1.2;stroke-dasharray:8 5}"
    "@media(prefers-color-scheme:dark){.page{fill:#0d1117}text{fill:#c9d1d9}}</style>\n";

enum line { LINE_CEILING, LINE_DOUBLED, LINE_PREDICTED, LINE_COUNT };

static const struct {
    const char *class, *label;
} lines[LINE_COUNT] = {{"ceiling", "ceiling"}, {"doubled", "predicted, twice the drives"}, {"predicted", "predicted"}};

struct plot {
    const struct sweep *sweep;
    FILE *out;
    bool is_logarithmic;
    double bottom_tok_s, top_tok_s, tick_tok_s;
};

/* What XML cannot hold becomes '?'. */
static void print_escaped(const char *text, FILE *out)
{
    while (*text) {
        utf8proc_int32_t code;
        utf8proc_ssize_t length = utf8proc_iterate((const utf8proc_uint8_t *)text, -1, &code);
        if (length < 1 || code < ' ' || code == 0xfffe || code == 0xffff)
            fputc('?', out);
        else if (strchr("<>&\"'", *text))
            fprintf(out, "&#%d;", code);
        else
            fwrite(text, 1, (size_t)length, out);
        text += MAX(length, 1);
    }
}

/* The square root spreads the small caches, where most happens, and still has a place for none. */
static double x_of(double share)
{
    return LEFT + (RIGHT - LEFT) * sqrt(share);
}

static double y_of(const struct plot *plot, double tok_s)
{
    double height = plot->is_logarithmic ? log(tok_s / plot->bottom_tok_s) / log(plot->top_tok_s / plot->bottom_tok_s)
                                         : tok_s / plot->top_tok_s;
    return BOTTOM - (BOTTOM - TOP) * height;
}

/* A logarithmic scale has 1, 2 and 5 of each power of ten. */
static double tick_after(const struct plot *plot, double tok_s)
{
    if (!plot->is_logarithmic)
        return tok_s + plot->tick_tok_s;
    double digit = tok_s / pow(10, floor(log10(1.01 * tok_s)));
    return tok_s * (lround(digit) == 2 ? 2.5 : 2);
}

/* Where the drive is far slower than the processor, a linear scale would flatten all that was measured. */
static void choose_scale(struct plot *plot)
{
    enum { LINEAR_SPAN_LIMIT = 20 };
    double least = INFINITY, most = 0;
    for (const struct series *series = plot->sweep->series; series < plot->sweep->series + SERIES_LIMIT; series++) {
        for (const struct curve_point *point = series->curve; point < series->curve + series->curve_count; point++) {
            const struct measurement *measured = series_at(series, point->share);
            least = fmin(least, fmin(point->tok_s, measured ? measured->tok_s : INFINITY));
            most = fmax(most, fmax(measured ? measured->tok_s : 0, fmax(point->ceiling_tok_s, point->doubled_tok_s)));
        }
    }
    double unit = pow(10, floor(log10(most / 2))), units = most / unit;
    plot->tick_tok_s = unit * (units > 14 ? 5 : units > 7 ? 2 : 1);
    plot->is_logarithmic = least > 0 && most > LINEAR_SPAN_LIMIT * least;
    double tick = plot->bottom_tok_s = plot->is_logarithmic ? pow(10, floor(log10(least))) : 0;
    while (tick < 1.03 * most) {
        if (plot->is_logarithmic && tick <= least)
            plot->bottom_tok_s = tick;
        tick = tick_after(plot, tick);
    }
    plot->top_tok_s = tick;
}

static void draw_heading(const struct plot *plot)
{
    struct circumstances facts = sweep_circumstances(plot->sweep);
    const char *path = plot->sweep->trial.model->checkpoint->name, *slash = strrchr(path, '/');
    fprintf(plot->out, "<text class='title' x='%d' y='30'>Decoding speed against cache size: ", LEFT);
    print_escaped(slash && slash[1] ? slash + 1 : path, plot->out);
    fprintf(plot->out, "</text>\n<text x='%d' y='54'>", LEFT);
    print_escaped(facts.machine, plot->out);
    fprintf(plot->out, "</text>\n<text class='%s' x='%d' y='74'>%s; sluice ",
            trial_speculates(&plot->sweep->trial) ? "small" : "", LEFT, facts.workload);
    print_escaped(sluice_version(), plot->out);
    fputs("</text>\n", plot->out);
}

static void draw_axes(const struct plot *plot)
{
    static const int percents[] = {0, 1, 5, 10, 20, 40, 60, 80, 100};
    FILE *out = plot->out;
    double edge = x_of(sweep_largest_share(plot->sweep));
    if (edge < RIGHT)
        fprintf(out,
                "<rect class='beyond' x='%.1f' y='%d' width='%.1f' height='%d'/>\n"
                "<text class='small' x='%d' y='%d' text-anchor='end'>shaded: more memory than this run had</text>\n",
                edge, TOP, RIGHT - edge, BOTTOM - TOP, RIGHT, TOP - 5);
    for (size_t i = 0; i < COUNT_OF(percents); i++) {
        double share = percents[i] / 100.0, x = x_of(share);
        fprintf(out,
                "<path class='grid' d='M%.1f %dV%d'/><text x='%.1f' y='%d' text-anchor='middle'>%d%%</text>"
                "<text class='small' x='%.1f' y='%d' text-anchor='middle'>%s</text>\n",
                x, TOP, BOTTOM, x, BOTTOM + 18, percents[i], x, BOTTOM + 33,
                i ? size_text(sweep_cache_bytes(plot->sweep, share)).text : "");
    }
    double tok_s = plot->bottom_tok_s;
    while (tok_s <= plot->top_tok_s) {
        double y = y_of(plot, tok_s);
        fprintf(out, "<path class='grid' d='M%d %.1fH%d'/><text x='%d' y='%.1f' text-anchor='end'>%g</text>\n", LEFT, y,
                RIGHT, LEFT - 8, y + 4, tok_s);
        tok_s = tick_after(plot, tok_s);
    }
    fprintf(out,
            "<text x='%d' y='%d' text-anchor='middle'>cache, as a share of the experts (square-root scale)</text>\n"
            "<text transform='translate(18 %d) rotate(-90)' text-anchor='middle'>tokens a second%s</text>\n",
            (LEFT + RIGHT) / 2, BOTTOM + 54, (TOP + BOTTOM) / 2, plot->is_logarithmic ? " (logarithmic scale)" : "");
}

static void draw_series(const struct plot *plot, const struct series *series, const char *colour)
{
    for (size_t line = 0; line < LINE_COUNT; line++) {
        fprintf(plot->out, "<path class='%s' stroke='%s' d='", lines[line].class, colour);
        for (size_t i = 0; i < series->curve_count; i++) {
            const struct curve_point *point = &series->curve[i];
            const double speeds[LINE_COUNT] = {point->ceiling_tok_s, point->doubled_tok_s, point->tok_s};
            fprintf(plot->out, "%c%.1f %.1f", i ? 'L' : 'M', x_of(point->share), y_of(plot, speeds[line]));
        }
        fputs("'/>\n", plot->out);
    }
    for (const struct measurement *point = series->measured; point < series->measured + series->measured_count; point++)
        fprintf(plot->out,
                "<circle class='measured' cx='%.1f' cy='%.1f' r='5.5' fill='%s'><title>%.2f tok/s</title></circle>\n",
                x_of(point->share), y_of(plot, point->tok_s), colour, point->tok_s);
}

static void draw_legend(const struct plot *plot)
{
    static const int line_lefts[LINE_COUNT] = {LEFT + 480, LEFT + 246, LEFT + 116};
    fprintf(plot->out, "<circle cx='%d' cy='%d' r='5.5' fill='#888'/><text x='%d' y='%d'>measured</text>\n", LEFT + 6,
            LEGEND, LEFT + 20, LEGEND + 4);
    for (size_t line = 0; line < LINE_COUNT; line++)
        fprintf(plot->out, "<path class='%s' stroke='#888' d='M%d %dh30'/><text x='%d' y='%d'>%s</text>\n",
                lines[line].class, line_lefts[line], LEGEND, line_lefts[line] + 36, LEGEND + 4, lines[line].label);
    for (int s = 0; s < (int)plot->sweep->series_count; s++) {
        const struct series *series = &plot->sweep->series[s];
        int x = LEFT + s % LEGEND_COLUMNS * (RIGHT - LEFT) / LEGEND_COLUMNS;
        int y = LEGEND + (1 + s / LEGEND_COLUMNS) * LEGEND_ROW;
        fprintf(plot->out,
                "<rect x='%d' y='%d' width='12' height='12' fill='%s'/><text x='%d' y='%d'>%s, %.2f GB/s</text>\n", x,
                y - 6, colours[s], x + 20, y + 4, series->name, series->drive_bytes_per_s * 1e-9);
    }
}

void sweep_print_svg(const struct sweep *sweep, FILE *out)
{
    struct plot plot = {.sweep = sweep, .out = out};
    choose_scale(&plot);
    int height = LEGEND + (1 + (int)divide_up(sweep->series_count, LEGEND_COLUMNS)) * LEGEND_ROW;
    fprintf(out,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d'>\n%s"
            "<rect class='page' width='100%%' height='100%%' rx='8'/>\n",
            WIDTH, height, WIDTH, height, style);
    draw_heading(&plot);
    draw_axes(&plot);
    for (size_t s = 0; s < sweep->series_count; s++)
        if (sweep->series[s].curve_count > 0)
            draw_series(&plot, &sweep->series[s], colours[s]);
    draw_legend(&plot);
    fputs("</svg>\n", out);
}
