#include "tools/pull/listing.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "engine/format/json.h"

enum { PAGE_LIMIT = 1000, PAGE_LIMIT_BYTES = 64 << 20 };
static const json_int_t FILE_LIMIT_BYTES = (json_int_t)1 << 46;

struct page {
    char *text;
    size_t size, capacity;
};

bool is_checksum(const char *text)
{
    size_t digits = strspn(text, "0123456789abcdef");
    return !text[digits] && (digits == GIT_SHA1_DIGITS || digits == SHA256_DIGITS);
}

static status take_page(void *context, uint64_t position, const char *bytes, size_t size, struct error *error)
{
    struct page *page = context;
    page->size = position + size;
    if (page->size > PAGE_LIMIT_BYTES)
        return FAIL(error, "The list of files does not end. Check HF_ENDPOINT.");
    if (page->size > page->capacity) {
        char *grown = realloc(page->text, 2 * page->size);
        if (!grown)
            return FAIL_NO_MEMORY(error);
        page->text = grown;
        page->capacity = 2 * page->size;
    }
    memcpy(page->text + position, bytes, size);
    return OK;
}

static bool stays_inside(const char *path, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (iscntrl((unsigned char)path[i]))
            return false;
    for (;; path++) {
        size_t length = strcspn(path, "/");
        if (length <= 2 && strspn(path, ".") == length) /* "", "." or ".." */
            return false;
        path += length;
        if (!*path)
            return true;
    }
}

static const char *text_of(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static status add_file(struct repository *repository, const json_t *entry, struct error *error)
{
    const char *path = text_of(entry, "path");
    const json_t *size = json_object_get(entry, "size"), *large = json_object_get(entry, "lfs");
    if (!stays_inside(path, json_string_length(json_object_get(entry, "path"))))
        return FAIL(error, "%s lists a file \"%s\", which is no safe name inside a folder. Use another repository.",
                    repository->name, path);
    if (!json_is_integer(size) || json_integer_value(size) < 0 || json_integer_value(size) > FILE_LIMIT_BYTES)
        return FAIL(error, "%s lists %s without a usable size. Check HF_ENDPOINT.", repository->name, path);

    struct remote_file *file = &repository->files[repository->count++];
    *file = (struct remote_file){.path = strdup(path), .size = (uint64_t)json_integer_value(size)};
    const char *checksum = text_of(json_is_object(large) ? large : entry, "oid");
    if (is_checksum(checksum))
        snprintf(file->checksum, sizeof file->checksum, "%s", checksum);
    return file->path ? OK : FAIL_NO_MEMORY(error);
}

static status add_files(struct repository *repository, const json_t *entries, struct error *error)
{
    struct remote_file *grown =
        reallocarray(repository->files, repository->count + json_array_size(entries) + 1, sizeof *grown);
    if (!grown)
        return FAIL_NO_MEMORY(error);
    repository->files = grown;
    for (size_t i = 0; i < json_array_size(entries); i++)
        if (strcmp(text_of(json_array_get(entries, i), "type"), "file") == 0)
            TRY(add_file(repository, json_array_get(entries, i), error));
    return OK;
}

static status fetch_page(struct hub *hub, const char *url, struct repository *repository, struct error *error)
{
    struct page page = {0};
    struct hub_request request = {.url = url, .repo = repository->name, .take = take_page, .context = &page};
    json_t *entries = NULL;
    status result = hub_get(hub, &request, error);
    if (result == OK) {
        bool is_list =
            page.text && json_parse(page.text, page.size, url, &entries, error) == OK && json_is_array(entries);
        result = is_list ? add_files(repository, entries, error)
                         : FAIL(error,
                                "%s did not answer with a list of the files of %s. Check HF_ENDPOINT, and look for a "
                                "proxy or a login page in the way.",
                                hub->host, repository->name);
    }
    json_decref(entries);
    free(page.text);
    return result;
}

static int by_path(const void *a, const void *b)
{
    return strcmp(((const struct remote_file *)a)->path, ((const struct remote_file *)b)->path);
}

status repository_list(struct hub *hub, const char *repo, struct repository *repository, struct error *error)
{
    *repository = (struct repository){.name = repo};
    struct file_path url = path_format("%s/api/models/%s/tree/main?recursive=true", hub->endpoint.text, repo);
    for (size_t page = 0; page < PAGE_LIMIT; page++) {
        TRY(fetch_page(hub, url.text, repository, error));
        url = hub_next_page(hub);
        if (!*url.text) {
            qsort(repository->files, repository->count, sizeof *repository->files, by_path);
            return OK;
        }
    }
    return FAIL(error, "The list of the files of %s does not end. Check HF_ENDPOINT.", repo);
}

void repository_free(struct repository *repository)
{
    for (size_t i = 0; i < repository->count; i++)
        free(repository->files[i].path);
    free(repository->files);
}
