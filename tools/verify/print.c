/* The verdicts, for people and as JSON. */
#include <stdio.h>
#include <string.h>

#include "io/log.h"
#include "tools/report.h"
#include "tools/verify/audit.h"

static const char *const VERDICT_NAMES[VERDICT_COUNT] = {
    [VERDICT_OPEN] = "unread",           [VERDICT_INTACT] = "intact",   [VERDICT_SCANNED] = "scanned",
    [VERDICT_CHANGED] = "changed",       [VERDICT_DAMAGED] = "damaged", [VERDICT_UNUSABLE] = "unusable",
    [VERDICT_INCOMPLETE] = "incomplete",
};

static void print_summary(const struct audit *audit, const size_t *counts)
{
    size_t intact = counts[VERDICT_INTACT], scanned = counts[VERDICT_SCANNED];
    enum authority authority = audit->items->authority;
    if (intact > 0)
        printf("%zu of %zu file%s %s.\n", intact, audit->count, audit->count == 1 ? " matches" : "s match",
               authority == AUTHORITY_HUB    ? path_format("the checksums of %s", audit->repo.text).text
               : authority == AUTHORITY_BLOB ? "the checksums in the blobs' names"
                                             : "the checksums");
    if (scanned > 0)
        printf("%zu file%s no checksum, and no sign of damage: no stray zeros, and all numbers finite.\n"
               "Other wrong bytes cannot be seen that way. To be sure, give the --repo or --checksums that list%s.\n",
               scanned, scanned == 1 ? " has" : "s have", scanned == 1 ? "s it" : "s them");
}

void audit_print(const struct audit *audit)
{
    size_t counts[VERDICT_COUNT] = {0};
    bool fails = false;
    EACH_ITEM (item, audit) {
        struct file_path line =
            path_format("%-10s  %s%s%s", VERDICT_NAMES[item->verdict],
                        item->original ? item->path : path_name(item->path), item->detail[0] ? " " : "", item->detail);
        log_disarm(line.text);
        puts(line.text);
        counts[item->verdict]++;
        fails |= item_fails(item);
    }
    putchar('\n');
    if (!fails)
        print_summary(audit, counts);
}

static json_t *text_or_null(const char *text)
{
    return text[0] ? json_lenient_string(text, strlen(text)) : json_null();
}

json_t *audit_describe(const struct audit *audit)
{
    static const char *const authorities[] = {"", "blob", "hub", "list"};
    json_t *files = json_array();
    bool fails = false;
    EACH_ITEM (item, audit) {
        json_array_append_new(files, json_pack("{so ss so so}", "path", text_or_null(item->path), "verdict",
                                               VERDICT_NAMES[item->verdict], "checksum_from",
                                               text_or_null(authorities[item->authority]), "detail",
                                               text_or_null(item->detail)));
        fails |= item_fails(item);
    }
    return json_pack("{sb so so}", "ok", !fails, "repo", text_or_null(audit->repo.text), "files", files);
}
