#include "tools/plan/whereabouts.h"

#include <string.h>

#include "engine/format/debris.h"
#include "engine/format/foreign.h"
#include "engine/format/search.h"

static bool is_address(const char *text)
{
    return strstr(text, "://") || has_prefix(text, "hf.co/") || has_prefix(text, "huggingface.co/") ||
           has_prefix(text, "www.huggingface.co/");
}

static bool is_file_name(const char *name)
{
    static const char *const endings[] = {".gguf", ".safetensors", ".json"};
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (has_suffix(finished_name(name).text, endings[i]))
            return true;
    return has_foreign_extension(finished_name(name).text);
}

/* A download that has only begun counts, for opening it tells how to finish it. */
static bool is_in_a_store(const struct reference *reference)
{
    struct stores stores;
    stores_list(&stores);
    struct search search = {.wanted = reference->file.text};
    for (size_t i = 0; i < stores.count && search.count == 0; i++)
        search_store(&search, &stores.items[i], reference->repo);
    bool is_there = search.count > 0;
    search_release(&search);
    return is_there;
}

status whereabouts_of(const char *model, struct whereabouts *whereabouts, struct error *error)
{
    *whereabouts = (struct whereabouts){.name = path_format("%s", model)};
    struct reference *reference = &whereabouts->reference;
    if (was_started(model))
        return OK;
    status parsed = reference_parse(model, reference, error);
    if (is_address(model))
        TRY(parsed);
    else if (parsed != OK || is_file_name(reference->repo))
        return OK;

    const char *file = reference->file.text;
    whereabouts->name = path_format("%s%s%s", reference->repo, *file ? ":" : "", file);
    if (is_in_a_store(reference))
        return OK;
    whereabouts->is_shadowed = !is_address(model) && !*file && path_is_folder(path_parent(reference->repo).text);
    whereabouts->is_remote = !whereabouts->is_shadowed;
    return OK;
}
