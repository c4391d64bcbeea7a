/* A sweep's figures as a table, as CSV and as JSON. */
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "tools/report.h"
#include "tools/sweep/sweep.h"

static void name_processor(char *name, size_t size)
{
    snprintf(name, size, "unknown processor");
    FILE *info = fopen("/proc/cpuinfo", "re");
    if (!info)
        return;
    for (char line[256]; fgets(line, sizeof line, info);) {
        const char *value = strstr(line, ": ");
        if (value && strncmp(line, "model name", strlen("model name")) == 0) {
            snprintf(name, size, "%.*s", (int)strcspn(value + 2, "\n"), value + 2);
            break;
        }
    }
    fclose(info);
}

struct circumstances sweep_circumstances(const struct sweep *sweep)
{
    const sluice_model *model = sweep->trial.model;
    const struct workload *workload = &sweep->trial.workload;
    struct circumstances facts = {.memory_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE)};
    name_processor(facts.processor, sizeof facts.processor);
    facts.emulated = trial_is_emulated(&sweep->trial);
    snprintf(facts.machine, sizeof facts.machine, "%s; %s of RAM; %u drive%s%s", facts.processor,
             size_text(facts.memory_bytes).text, model->storage.mount_count, model->storage.mount_count > 1 ? "s" : "",
             facts.emulated ? ", emulated by rate caps" : "");
    char drafts[64] = "";
    if (trial_speculates(&sweep->trial))
        snprintf(drafts, sizeof drafts, "; %s drafts, not in the curves", sluice_get_layout(model).drafts);
    snprintf(facts.workload, sizeof facts.workload, "%s%s; %u tokens to warm up, %d x %u timed; %s census",
             workload_name(workload), drafts, sweep->warmup_count, (int)sweep->arguments->repeat, sweep->token_count,
             model->keeping.prior ? "warm" : "cold");
    return facts;
}

static bool is_landmark(double share)
{
    static const double percents[] = {1, 2, 5, 10, 20, 40, 60, 80, 100};
    for (size_t i = 0; i < COUNT_OF(percents); i++)
        if (fabs(100 * share - percents[i]) < 1e-6)
            return true;
    return false;
}

static void print_measurement(const struct measurement *measured, FILE *out)
{
    char accepted[16] = "-";
    if (measured->tally.drafted_count > 0)
        snprintf(accepted, sizeof accepted, "%.1f%%", 100 * acceptance_rate(measured->tally));
    fprintf(out, "%11s %9s %9.2f %10s", size_text(measured->read_bytes).text, accepted, measured->tok_s, "");
}

static void print_series(const struct sweep *sweep, const struct series *series, FILE *out)
{
    fprintf(out, "\n%s, reading at up to %.2f GB/s; speeds in tok/s\n", series->name, series->drive_bytes_per_s * 1e-9);
    fprintf(out, "%18s %9s %11s %9s %9s %10s %8s %10s\n", "cache", "hit rate", "read/token", "accepted", "measured",
            "predicted", "ceiling", "2x drives");
    for (const struct curve_point *point = series->curve; point < series->curve + series->curve_count; point++) {
        const struct measurement *measured = series_at(series, point->share);
        if (!measured && !is_landmark(point->share))
            continue;
        fprintf(out, "%5.1f%% %11s %8.1f%% ", 100 * point->share,
                size_text(sweep_cache_bytes(sweep, point->share)).text,
                100 * (measured ? measured->hit_rate : point->hit_rate));
        if (measured)
            print_measurement(measured, out);
        else
            fprintf(out, "%31s %10.2f", "", point->tok_s);
        fprintf(out, " %8.2f %10.2f%s\n", point->ceiling_tok_s, point->doubled_tok_s,
                !measured && point->share > sweep_largest_share(sweep) ? "  needs more memory" : "");
    }
}

void sweep_print_table(const struct sweep *sweep, FILE *out)
{
    struct circumstances facts = sweep_circumstances(sweep);
    fprintf(out, "Machine   %s\nWorkload  %s\nComputing %.2f tok/s%s\n", facts.machine, facts.workload,
            1 / (sweep->trunk_s + sweep->experts_s),
            sweep->compute_timed_alone ? " alone" : ", timed between the reads");
    for (size_t s = 0; s < sweep->series_count; s++)
        if (sweep->series[s].curve_count > 0)
            print_series(sweep, &sweep->series[s], out);
}

/* An apostrophe keeps a spreadsheet from taking the text for a formula. */
static void print_cell(const char *text, FILE *out)
{
    fputs(*text && strchr("=+-@\t\r", *text) ? "\"'" : "\"", out);
    for (; *text; text++) {
        if (*text == '"')
            fputc('"', out);
        fputc(*text, out);
    }
    fputs("\",", out);
}

void sweep_print_csv(const struct sweep *sweep, FILE *out)
{
    struct circumstances facts = sweep_circumstances(sweep);
    fputs("series,cache_share,cache_bytes,measured_tok_s,measured_hit_rate,measured_read_bytes_per_token,"
          "measured_acceptance_rate,predicted_tok_s,predicted_hit_rate,"
          "unaided_tok_s,ceiling_tok_s,doubled_drives_tok_s,drive_bytes_s,model,machine,workload,version,emulated\n",
          out);
    for (const struct series *series = sweep->series; series < sweep->series + sweep->series_count; series++) {
        for (const struct curve_point *point = series->curve; point < series->curve + series->curve_count; point++) {
            const struct measurement *measured = series_at(series, point->share);
            print_cell(series->name, out);
            fprintf(out, "%g,%llu,", point->share, (unsigned long long)sweep_cache_bytes(sweep, point->share));
            if (measured)
                fprintf(out, "%g,%g,%llu,%g,", measured->tok_s, measured->hit_rate,
                        (unsigned long long)measured->read_bytes, acceptance_rate(measured->tally));
            else
                fputs(",,,,", out);
            fprintf(out, "%g,%g,%g,%g,%g,%.0f,", point->tok_s, point->hit_rate, point->unaided_tok_s,
                    point->ceiling_tok_s, point->doubled_tok_s, series->drive_bytes_per_s);
            print_cell(sweep->trial.model->checkpoint->name, out);
            print_cell(facts.machine, out);
            print_cell(facts.workload, out);
            print_cell(sluice_version(), out);
            fputs(facts.emulated ? "true\n" : "false\n", out);
        }
    }
}

static json_t *describe_series(const struct sweep *sweep, const struct series *series)
{
    json_t *drives = json_array(), *measurements = json_array(), *curve = json_array();
    for (uint32_t d = 0; d < DRIVE_LIMIT; d++)
        if (series->drives >> d & 1)
            json_array_append_new(drives, json_integer(d));
    /* clang-format off */
    for (const struct curve_point *point = series->curve; point < series->curve + series->curve_count; point++) {
        json_int_t cache_bytes = (json_int_t)sweep_cache_bytes(sweep, point->share);
        json_array_append_new(curve, json_pack("{sf sI sf sf sf sf sf}",
            "cache_share", point->share,
            "cache_bytes", cache_bytes,
            "decode_tok_s", point->tok_s,
            "hit_rate", point->hit_rate,
            "unaided_tok_s", point->unaided_tok_s,
            "ceiling_tok_s", point->ceiling_tok_s,
            "doubled_drives_tok_s", point->doubled_tok_s));
        const struct measurement *measured = series_at(series, point->share);
        if (measured)
            json_array_append_new(measurements, json_with_tally(json_pack("{sf sI sf sf sf sf sI}",
                "cache_share", point->share,
                "cache_bytes", cache_bytes,
                "decode_tok_s", measured->tok_s,
                "slowest_tok_s", measured->slowest_tok_s,
                "fastest_tok_s", measured->fastest_tok_s,
                "hit_rate", measured->hit_rate,
                "read_bytes_per_token", (json_int_t)measured->read_bytes), measured->tally));
    }
    return json_pack("{ss ss so sf sf so so}",
        "name", series->name,
        "policy", series->policy,
        "drives", drives,
        "vram_cache_share", series->vram_share,
        "drive_bytes_s", series->drive_bytes_per_s,
        "measured", measurements,
        "predicted", curve);
    /* clang-format on */
}

json_t *sweep_describe(const struct sweep *sweep)
{
    const struct arguments *arguments = sweep->arguments;
    const sluice_model *model = sweep->trial.model;
    struct circumstances facts = sweep_circumstances(sweep);
    json_t *drives = json_array(), *series = json_array();
    for (size_t s = 0; s < sweep->series_count; s++)
        json_array_append_new(series, describe_series(sweep, &sweep->series[s]));
    /* clang-format off */
    for (uint32_t d = 0; d < model->storage.mount_count; d++)
        json_array_append_new(drives, json_pack("{so sf sf}",
            "folder", json_lenient_text(model->storage.mounts[d].folder),
            "bytes_s", sweep->trial.drive_rates[d],
            "cap_bytes_s", model->storage.mounts[d].cap_bytes_per_s));
    return json_pack("{ss so ss sI s{so sI ss ss so} sb s{ss so so sf ss so ss sI si si si si} sf sf sb sb si so}",
        "version", sluice_version(),
        "model", json_lenient_text(model->checkpoint->name),
        "family", model->blueprint.family,
        "expert_bytes", (json_int_t)sweep_cache_bytes(sweep, 1),
        "machine",
            "processor", json_lenient_text(facts.processor),
            "ram_bytes", (json_int_t)facts.memory_bytes,
            "backend", processors_name(&model->processors).text,
            "io", model->storage.mounts[0].drive->name,
            "drives", drives,
        "emulated", facts.emulated,
        "workload",
            "summary", facts.workload,
            "file", json_lenient_text(arguments->file ? arguments->file : arguments->tokens_file),
            "routing", json_lenient_text(arguments->routing),
            "precision", arguments->precision,
            "drafts", sluice_get_layout(model).drafts,
            "acceptance", model->speculation.pretence.draft ? json_real(arguments->acceptance) : json_null(),
            "prefetch", arguments->prefetch,
            "seed", (json_int_t)arguments->seed,
            "depth", (int)sweep->trial.depth,
            "warmup", (int)sweep->warmup_count,
            "tokens", (int)sweep->token_count,
            "repeat", (int)arguments->repeat,
        "largest_cache_share", sweep_largest_share(sweep),
        "compute_tok_s", 1 / (sweep->trunk_s + sweep->experts_s),
        "compute_timed_alone", sweep->compute_timed_alone,
        "interrupted", sweep->interrupted,
        "points_left_out", (int)(sweep->series_count * sweep->share_count - sweep->finished_count),
        "series", series);
    /* clang-format on */
}

void sweep_print_json(const struct sweep *sweep, FILE *out)
{
    json_t *object = sweep_describe(sweep);
    if (object && json_dumpf(object, out, JSON_INDENT(1) | JSON_REAL_PRECISION(8)) == 0)
        fputc('\n', out);
    json_decref(object);
}
