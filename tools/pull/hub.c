/* The hub's settings and addresses. Requests are in request.c. */
#include "tools/pull/hub.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/text_file.h"
#include "tools/pull/files.h"

static const char *setting(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static status read_endpoint(struct hub *hub, struct error *error)
{
    const char *endpoint = setting("HF_ENDPOINT");
    hub->endpoint = path_format("%s", endpoint ? endpoint : "https://huggingface.co");
    drop_final_slashes(hub->endpoint.text);

    CURLU *url = curl_url();
    char *host = NULL;
    bool valid = url && has_prefix(hub->endpoint.text, "http") &&
                 curl_url_set(url, CURLUPART_URL, hub->endpoint.text, 0) == CURLUE_OK &&
                 curl_url_get(url, CURLUPART_HOST, &host, 0) == CURLUE_OK;
    if (valid)
        snprintf(hub->host, sizeof hub->host, "%s", host);
    curl_free(host);
    curl_url_cleanup(url);
    return valid ? OK : FAIL(error, "HF_ENDPOINT is no web address. Set it like https://huggingface.co, or unset it.");
}

static status use_token(struct hub *hub, const char *token, const char *source, struct error *error)
{
    static const char blanks[] = " \t\r\n";
    token += strspn(token, blanks);
    int length = 0;
    while (isgraph((unsigned char)token[length]))
        length++;
    char header[4096];
    if (token[length + strspn(token + length, blanks)] ||
        snprintf(header, sizeof header, "Authorization: Bearer %.*s", length, token) >= (int)sizeof header)
        return FAIL(error, "%s holds more than a token. Leave only the one word that starts with hf_.", source);
    if (length > 0 && !(hub->authorization = curl_slist_append(NULL, header)))
        return FAIL_NO_MEMORY(error);
    return OK;
}

static status read_token(struct hub *hub, struct error *error)
{
    /* Where `hf auth login` saves it: under the first of these that is set. */
    static const char *const places[][2] = {{"HF_TOKEN_PATH", ""},
                                            {"HF_HOME", "/token"},
                                            {"XDG_CACHE_HOME", "/huggingface/token"},
                                            {"HOME", "/.cache/huggingface/token"}};
    const char *token = setting("HF_TOKEN");
    if (token)
        return use_token(hub, token, "HF_TOKEN", error);
    struct file_path path = {""};
    for (size_t i = 0; i < COUNT_OF(places) && !*path.text; i++)
        if (setting(places[i][0]))
            path = path_format("%s%s", setting(places[i][0]), places[i][1]);
    if (access(path.text, R_OK) != 0)
        return OK;
    char *saved;
    size_t size;
    TRY(file_read_text(path.text, 4 * KIB, &saved, &size, error));
    status result = use_token(hub, saved, path.text, error);
    free(saved);
    return result;
}

status hub_open(struct hub *hub, struct patience patience, struct error *error)
{
    *hub = (struct hub){.patience = patience, .curl = curl_easy_init()};
    if (!hub->curl)
        return FAIL(error, "libcurl did not start. Check its installation.");
    curl_easy_setopt(hub->curl, CURLOPT_USERAGENT, "sluice");
    curl_easy_setopt(hub->curl, CURLOPT_PROTOCOLS_STR, "http,https");
    /* libcurl drops the Authorization header when a redirect changes the host, port or scheme. */
    curl_easy_setopt(hub->curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(hub->curl, CURLOPT_MAXREDIRS, 10L);
    curl_easy_setopt(hub->curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(hub->curl, CURLOPT_BUFFERSIZE, 512L * 1024);
    curl_easy_setopt(hub->curl, CURLOPT_CONNECTTIMEOUT_MS, (long)(patience.connect_s * 1000));
    /* libcurl reads the proxy variables itself, but leaves these to its caller. */
    const char *bundle = setting("CURL_CA_BUNDLE") ? setting("CURL_CA_BUNDLE") : setting("SSL_CERT_FILE");
    if (bundle) {
        curl_easy_setopt(hub->curl, CURLOPT_CAINFO, bundle);
        curl_easy_setopt(hub->curl, CURLOPT_PROXY_CAINFO, bundle);
    }
    TRY(read_endpoint(hub, error));
    return read_token(hub, error);
}

void hub_close(struct hub *hub)
{
    curl_easy_cleanup(hub->curl);
    curl_slist_free_all(hub->authorization);
}

struct file_path hub_file_url(const struct hub *hub, const char *repo, const char *file)
{
    char escaped[3 * PATH_MAX], *end = escaped;
    for (; *file && end + 4 < escaped + sizeof escaped; file++)
        end += sprintf(end, isalnum((unsigned char)*file) || strchr("/-_.~", *file) ? "%c" : "%%%02X",
                       (unsigned char)*file);
    *end = '\0';
    return path_format("%s/%s/resolve/main/%s", hub->endpoint.text, repo, escaped);
}

/* Finds the target of rel="next" in a header such as `<a>; rel="prev", <b>; rel="next"`. */
static const char *find_next_link(const char *header, int *length)
{
    const char *relation = strcasestr(header, "rel=\"next\"");
    if (!relation)
        relation = strcasestr(header, "rel=next");
    const char *open = relation ? memrchr(header, '<', (size_t)(relation - header)) : NULL;
    if (!open)
        return NULL;
    *length = (int)strcspn(open + 1, ">");
    return open + 1;
}

struct file_path hub_next_page(const struct hub *hub)
{
    const char *link = NULL;
    int length = 0;
    struct curl_header *header;
    for (size_t i = 0; !link && curl_easy_header(hub->curl, "Link", i, CURLH_HEADER, -1, &header) == CURLHE_OK; i++)
        link = find_next_link(header->value, &length);
    if (!link)
        return (struct file_path){""};
    return path_format("%s%.*s", *link == '/' ? hub->endpoint.text : "", length, link);
}
