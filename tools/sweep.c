/* sluice sweep: the speed of decoding against the cache's size, measured at a few sizes and predicted at all. */
#include "tools/sweep/sweep.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/log.h"
#include "io/whole_file.h"
#include "tools/report.h"

static const struct output {
    const char *name;
    void (*print)(const struct sweep *sweep, FILE *out);
} outputs[] = {{"sweep.csv", sweep_print_csv}, {"sweep.json", sweep_print_json}, {"sweep.svg", sweep_print_svg}};

static status prepare_folder(const char *folder, struct error *error)
{
    char path[PATH_MAX];
    for (size_t end = 1; end <= strlen(folder); end++) {
        if (folder[end] != '/' && folder[end] != '\0')
            continue;
        snprintf(path, sizeof path, "%.*s", (int)end, folder);
        if (mkdir(path, 0777) != 0 && errno != EEXIST)
            return FAIL(error, "Cannot make %s: %s. Choose another --out.", path, strerror(errno));
    }
    snprintf(path, sizeof path, "%s/.", folder);
    if (access(path, W_OK | X_OK) != 0)
        return FAIL(error, "Cannot write in %s: %s. Choose another --out.", folder, strerror(errno));
    return OK;
}

static status write_output(const struct sweep *sweep, const struct output *output, struct error *error)
{
    char path[PATH_MAX], *bytes = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&bytes, &size);
    if (!stream)
        return FAIL_NO_MEMORY(error);
    output->print(sweep, stream);
    snprintf(path, sizeof path, "%s/%s", sweep->arguments->out, output->name);
    status result = fclose(stream) == 0 && size > 0 ? file_write_all(path, bytes, size, error) : FAIL_NO_MEMORY(error);
    free(bytes);
    return result;
}

/* Standard output comes first, so that a full disk does not cost the figures. */
static status report(struct sweep *sweep, struct error *error)
{
    TRY(sweep_predict(sweep, error));
    if (sweep->arguments->json)
        TRY(print_json(sweep_describe(sweep), error));
    else
        sweep_print_table(sweep, stdout);
    fflush(stdout);
    for (size_t i = 0; i < COUNT_OF(outputs); i++)
        TRY(write_output(sweep, &outputs[i], error));
    log_line("Wrote sweep.csv, sweep.json and sweep.svg in %s", sweep->arguments->out);
    return OK;
}

static status run_sweep(struct sweep *sweep, struct error *error)
{
    TRY(trial_open(&sweep->trial, sweep->arguments, error));
    TRY(sweep_choose(sweep, error));
    TRY(prepare_folder(sweep->arguments->out, error));
    TRY(trial_load(&sweep->trial, error));
    status result = sweep_measure(sweep, error);
    sweep->interrupted = result != OK;
    if (sweep->finished_count > 0)
        TRY(report(sweep, error));
    return result;
}

status sweep_command(const struct arguments *arguments, struct error *error)
{
    struct sweep sweep = {.arguments = arguments};
    status result = run_sweep(&sweep, error);
    free(sweep.routing.tokens);
    free(sweep.routing.choices);
    trial_end(&sweep.trial);
    return result;
}
