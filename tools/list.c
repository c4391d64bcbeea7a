/* sluice list: the models on this machine, and how each fits. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/log.h"
#include "io/units.h"
#include "tools/arguments.h"
#include "tools/disarmed.h"
#include "tools/list/fit.h"
#include "tools/report.h"

/* A longer name, such as a path, pushes only its own row aside. */
enum { NAME_WIDTH_LIMIT = 64 };

static const struct {
    const char *key, *words;
} fits[FIT_COUNT] = {
    [FIT_RAM] = {"ram", "all in RAM"},
    [FIT_STREAMS] = {"streams", "streams"},
    [FIT_PAGED] = {"paged", "trunk paged: slow"},
    [FIT_TOO_LARGE] = {"too_large", "too large"},
    [FIT_UNFINISHED] = {"unfinished", "unfinished download"},
    [FIT_UNREADABLE] = {"unreadable", "unreadable"},
    [FIT_UNSUPPORTED] = {"unsupported", "unsupported"},
};

struct findings {
    struct machine machine;
    struct stores stores;
    struct verdict *verdicts;
    size_t count;
};

static int by_fit_and_name(const void *left, const void *right)
{
    const struct verdict *a = left, *b = right;
    return a->fit != b->fit ? (int)a->fit - (int)b->fit : strcasecmp(a->holding->name, b->holding->name);
}

/* Ready to be pasted after `sluice run`. */
static struct file_path name_of(const struct verdict *verdict)
{
    return disarmed(path_quote(verdict->holding->name).text);
}

static void print_fit(const struct verdict *verdict)
{
    fputs(fits[verdict->fit].words, stdout);
    if (verdict->fit == FIT_STREAMS)
        printf(", %.*f%% of the experts cached", verdict->cache_share < 0.1, MIN(100 * verdict->cache_share, 99));
    if (verdict->reason[0])
        printf(": %s", disarmed(verdict->reason).text);
    putchar('\n');
}

static void print_table(const struct findings *findings)
{
    const struct verdict *verdicts = findings->verdicts, *end = verdicts + findings->count;
    int name_width = (int)strlen("MODEL"), family_width = (int)strlen("FAMILY");
    for (const struct verdict *verdict = verdicts; verdict < end; verdict++) {
        int width = (int)strlen(name_of(verdict).text);
        name_width = width <= NAME_WIDTH_LIMIT ? MAX(name_width, width) : name_width;
        family_width = MAX(family_width, (int)strlen(verdict->family));
    }
    printf("%-*s  %10s  %-*s  %-12s  FIT", name_width, "MODEL", "SIZE", family_width, "FAMILY", "WHERE");
    if (findings->machine.ram_bytes)
        printf(" IN %s", size_text(findings->machine.ram_bytes).text);
    putchar('\n');
    for (const struct verdict *verdict = verdicts; verdict < end; verdict++) {
        printf("%-*s  %10s  %-*s  %-12s  ", name_width, name_of(verdict).text, size_text(verdict->bytes).text,
               family_width, verdict->family[0] ? disarmed(verdict->family).text : "-", verdict->holding->tool);
        print_fit(verdict);
    }
    printf("\n`sluice chat MODEL` talks to one. `sluice plan MODEL` predicts its speed, or says what it lacks.\n");
}

static void print_absence(const struct stores *stores)
{
    printf("No models were found in:\n");
    for (size_t i = 0; i < stores->count; i++)
        if (!stores_repeat_folder(stores, i))
            printf("  %-12s  %s\n", stores->items[i].tool, disarmed(stores->items[i].folder.text).text);
    printf("A model that lies elsewhere runs by its path. To download a small one (2.5 GiB):\n"
           "  sluice pull ibm-granite/granite-3.1-1b-a400m-instruct\n");
}

static json_t *describe_model(const struct verdict *verdict)
{
    /* clang-format off */
    return json_pack("{so so ss sI so? ss so? so?}",
        "name", json_lenient_text(verdict->holding->name),
        "path", json_lenient_text(verdict->holding->path),
        "store", verdict->holding->tool,
        "file_bytes", (json_int_t)verdict->bytes,
        "family", verdict->family[0] ? json_lenient_text(verdict->family) : NULL,
        "fit", fits[verdict->fit].key,
        "cache_share", verdict->cache_share >= 0 ? json_real(verdict->cache_share) : NULL,
        "reason", verdict->reason[0] ? json_lenient_text(verdict->reason) : NULL);
    /* clang-format on */
}

static json_t *describe(const struct findings *findings)
{
    json_t *models = json_array(), *folders = json_array();
    for (size_t i = 0; i < findings->count; i++)
        json_array_append_new(models, describe_model(&findings->verdicts[i]));
    for (size_t i = 0; i < findings->stores.count; i++)
        if (!stores_repeat_folder(&findings->stores, i))
            json_array_append_new(folders, json_lenient_text(findings->stores.items[i].folder.text));
    json_int_t ram_bytes = (json_int_t)findings->machine.ram_bytes;
    return json_pack("{so? so so}", "ram_bytes", ram_bytes ? json_integer(ram_bytes) : NULL, "models", models,
                     "folders", folders);
}

static void ignore_line(void *context, const char *line)
{
    (void)context, (void)line;
}

static status judge_all(const struct inventory *inventory, struct findings *findings, struct error *error)
{
    findings->verdicts = calloc(inventory->count + 1, sizeof *findings->verdicts);
    if (!findings->verdicts)
        return FAIL_NO_MEMORY(error);
    for (size_t i = 0; i < inventory->count; i++)
        findings->count += judge(&inventory->holdings[i], &findings->machine, &findings->verdicts[findings->count]);
    qsort(findings->verdicts, findings->count, sizeof *findings->verdicts, by_fit_and_name);
    return OK;
}

/* Ollama's service keeps its models under a user of its own. */
static void report_closed_stores(const struct stores *stores)
{
    for (size_t i = 0; i < stores->count; i++)
        if (!stores_repeat_folder(stores, i) && access(stores->items[i].folder.text, R_OK | X_OK) != 0 &&
            errno == EACCES)
            log_line("%s is skipped: this user may not read it. Join the group that owns it, or grant permission.",
                     stores->items[i].folder.text);
}

status list_command(const struct arguments *arguments, struct error *error)
{
    struct findings findings = {0};
    struct inventory inventory = {0};
    stores_list(&findings.stores);
    report_closed_stores(&findings.stores);
    log_redirect(ignore_line, NULL);
    status result = machine_measure(arguments->ram_bytes, &findings.machine, error);
    if (result == OK)
        result = inventory_take(&inventory, error);
    if (result == OK)
        result = judge_all(&inventory, &findings, error);
    log_redirect(NULL, NULL);
    if (result == OK && arguments->json)
        result = print_json(describe(&findings), error);
    else if (result == OK && findings.count > 0)
        print_table(&findings);
    else if (result == OK)
        print_absence(&findings.stores);
    free(findings.verdicts);
    inventory_release(&inventory);
    return result;
}
