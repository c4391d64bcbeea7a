/* The commands that mend a model, and fetch no more than they must. */
#include <stdlib.h>
#include <string.h>

#include "engine/format/origin.h"
#include "tools/verify/audit.h"

/* The list stops this far from the end of a message, so that no command is cut off. */
enum { RESERVE_BYTES = 6 * KIB };

static bool needs_fetch(const struct item *item)
{
    return !item->original && (item->verdict == VERDICT_INCOMPLETE || item->verdict == VERDICT_DAMAGED);
}

static bool has_room(const struct error *error)
{
    return strlen(error->message) + RESERVE_BYTES < sizeof error->message;
}

/* Behind a link it is the bytes that must go: a download tool would link to them again. */
static void append_removals(const struct audit *audit, struct error *error)
{
    size_t count = 0, unlisted_count = 0;
    EACH_ITEM (item, audit) {
        struct file_path real;
        if (item->verdict != VERDICT_DAMAGED || item->original || !realpath(item->path, real.text))
            continue;
        if (count++ == 0)
            error_append(error, "\nFirst delete what is damaged:");
        if (has_room(error))
            error_append(error, "\n  rm %s", path_quote(real.text).text);
        else
            unlisted_count++;
    }
    if (unlisted_count > 0)
        error_append(error, "\n  and the %zu others that are called damaged above", unlisted_count);
}

/* Any of its weight files names the model. */
static void append_fetch(const struct audit *audit, const struct item *weights, struct error *error)
{
    const char *folder = audit->location.folder.text, *hub_path = weights->hub_path;
    if (hub_path && !audit->is_renamed) {
        struct file_path root = path_format("%s", folder), inside = path_parent(hub_path);
        if (has_suffix(folder, path_format("/%s", inside.text).text))
            root.text[strlen(folder) - strlen(inside.text) - 1] = '\0';
        error_append(error, "\nTo fetch only what is absent or short, run:\n  sluice pull %s --to %s",
                     path_quote(path_format("%s:%s", audit->repo.text, hub_path).text).text,
                     path_quote(root.text).text);
    } else {
        bool is_gguf = audit->location.format == FORMAT_GGUF;
        origin_append_cure(folder, is_gguf ? path_name(weights->path) : NULL, error);
    }
    for (size_t i = 0; i < audit->drive_count && !audit->is_renamed; i++)
        error_append(error, " --to %s", path_quote(audit->drives[i].folder).text);
}

static void append_copies(const struct audit *audit, struct error *error)
{
    size_t count = 0;
    EACH_ITEM (item, audit) {
        if (item->verdict != VERDICT_DAMAGED || !item->original || !has_room(error))
            continue;
        if (count++ == 0)
            error_append(error, "\nTo make the damaged copies afresh, run:");
        error_append(error, "\n  cp %s %s", path_quote(item->original).text, path_quote(item->path).text);
    }
}

/* Before anything is deleted. */
static void append_doubts(const struct audit *audit, struct error *error)
{
    bool all_mismatch = true, is_guess = false;
    EACH_ITEM (item, audit) {
        all_mismatch &= !item->is_weights || (item->mismatches && item->authority != AUTHORITY_BLOB);
        is_guess |= item->verdict == VERDICT_DAMAGED && item->authority == AUTHORITY_NONE && item->tensor_count > 0;
    }
    if (all_mismatch)
        error_append(error, "\nAs no weight file matches, this may also be a sound copy of another upload: publishers "
                            "replace their files.");
    else if (is_guess)
        error_append(error, "\nThat was judged without a checksum. --repo or --checksums would settle it.");
}

status audit_conclude(const struct audit *audit, struct error *error)
{
    size_t failed_count = 0, fetch_count = 0;
    const struct item *last = NULL;
    EACH_ITEM (item, audit) {
        failed_count += item_fails(item);
        fetch_count += needs_fetch(item);
        last = needs_fetch(item) ? item : last;
    }
    if (failed_count == 0)
        return OK;
    if (last && fetch_count == 1)
        error_set(error, "%s must be fetched again.", path_name(last->path));
    else
        error_set(error, "%zu of the %zu files %s.", fetch_count ? fetch_count : failed_count, audit->count,
                  fetch_count ? "must be fetched again" : "cannot be used");
    if (last) {
        append_doubts(audit, error);
        append_removals(audit, error);
        append_fetch(audit, last->is_weights ? last : audit->items, error);
    }
    append_copies(audit, error);
    return FAILED;
}
