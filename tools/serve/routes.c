#include "tools/serve/routes.h"

#include <string.h>

static const struct route routes[] = {
    {"chat/completions", serve_exchange, ROUTE_POSTED, &chat_dialect},
    {"completions", serve_exchange, ROUTE_POSTED | ROUTE_RAW, &completions_dialect},
    {"responses", serve_exchange, ROUTE_POSTED, &responses_dialect},
    {"messages", serve_exchange, ROUTE_POSTED, &messages_dialect},
    {"messages/count_tokens", serve_exchange, ROUTE_POSTED | ROUTE_COUNTS, &messages_dialect},
    {"tokenize", serve_tokenize, ROUTE_POSTED, NULL},
    {"detokenize", serve_detokenize, ROUTE_POSTED, NULL},
    {"models", serve_models, 0, NULL},
    {"models/", serve_model, ROUTE_FOLDER, NULL},
    {"props", serve_props, 0, NULL},
    {"health", serve_health, ROUTE_EARLY | ROUTE_KEYLESS, NULL},
    {"status", serve_status, ROUTE_EARLY, NULL},
    {"slots", serve_slots, 0, NULL},
    {"metrics", serve_metrics, 0, NULL},
    {"pager", serve_pager, 0, NULL},
    {"", serve_page, ROUTE_EARLY | ROUTE_KEYLESS, NULL},
    {"web/", serve_page, ROUTE_EARLY | ROUTE_KEYLESS | ROUTE_FOLDER, NULL},
};

const struct route *route_find(const char *url)
{
    const char *path = url;
    if (strncasecmp(url, "http://", 7) == 0) /* as proxies send it */
        path = strchrnul(url + 7, '/');
    /* A base URL with a slash or a /v1 too many is a common slip. */
    path += strspn(path, "/");
    while (strncmp(path, "v1", 2) == 0 && (path[2] == '/' || path[2] == '\0'))
        path += 2 + strspn(path + 2, "/");
    size_t size = strlen(path);
    while (size > 0 && path[size - 1] == '/')
        size--;
    for (const struct route *route = routes; route < routes + COUNT_OF(routes); route++) {
        size_t own_size = strlen(route->path);
        if ((route->flags & ROUTE_FOLDER ? size > own_size : size == own_size) &&
            strncmp(path, route->path, own_size) == 0)
            return route;
    }
    return NULL;
}
