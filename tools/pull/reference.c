#include "tools/pull/reference.h"

#include <ctype.h>
#include <curl/curl.h>
#include <stdio.h>
#include <string.h>

#include "tools/pull/files.h"

static bool skip(const char **text, const char *prefix)
{
    bool found = has_prefix(*text, prefix);
    if (found)
        *text += strlen(prefix);
    return found;
}

/* Skips an owner's or a repository's name. */
static bool skip_name(const char **text)
{
    const char *start = *text;
    while (isalnum((unsigned char)**text) || (**text && strchr("-_.", **text)))
        ++*text;
    return *text > start && *text - start < 120 && *start != '.';
}

/* `rest` follows the repository and a slash: "blob/main/PATH?download=true". */
static status read_page_path(const char *rest, struct reference *reference, struct error *error)
{
    if (!skip(&rest, "tree/") && !skip(&rest, "blob/") && !skip(&rest, "resolve/") && !skip(&rest, "raw/"))
        return MISUSE(error, "A colon goes between the repository and the file: %s:%s", reference->repo, rest);
    int revision_length = (int)strcspn(rest, "/?#");
    if (revision_length != 4 || !skip(&rest, "main"))
        return MISUSE(error, "sluice fetches the main branch only, not \"%.*s\". For that, give %s.", revision_length,
                      rest, reference->repo);
    skip(&rest, "/");
    int length = (int)strcspn(rest, "?#");
    if (length == 0)
        return OK;
    char *file = curl_easy_unescape(NULL, rest, length, NULL);
    if (!file)
        return FAIL_NO_MEMORY(error);
    reference->file = path_format("%s", file);
    curl_free(file);
    return OK;
}

status reference_parse(const char *text, struct reference *reference, struct error *error)
{
    static const char *const prefixes[] = {"https://", "http://", "hf://", "www.", "huggingface.co/", "hf.co/"};
    const char *start = text;
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        skip(&start, prefixes[i]);
    const char *rest = start;
    bool elsewhere = skip(&rest, "datasets/") || skip(&rest, "spaces/") ||
                     (start > text && strcspn(start, ".") < strcspn(start, "/"));
    if (elsewhere || !skip_name(&rest) || !skip(&rest, "/") || !skip_name(&rest) || !strchr(":/?#", *rest))
        return MISUSE(error,
                      "\"%s\" is no model repository on Hugging Face. Give OWNER/NAME, such as "
                      "ibm-granite/granite-3.1-1b-a400m-instruct, or the address of its page.",
                      text);
    *reference = (struct reference){0};
    snprintf(reference->repo, sizeof reference->repo, "%.*s", (int)(rest - start), start);

    if (skip(&rest, ":"))
        reference->file = path_format("%s", rest);
    else if (skip(&rest, "/") && !strchr("?#", *rest))
        TRY(read_page_path(rest, reference, error));
    drop_final_slashes(reference->file.text);
    return OK;
}
