/* The web page. */
#include <string.h>

#include "tools/serve/routes.h"
#include "tools/web/files.h"

static const char *type_of(const char *name)
{
    static const char *const types[][2] = {{".html", "text/html; charset=utf-8"},
                                           {".css", "text/css; charset=utf-8"},
                                           {".js", "text/javascript; charset=utf-8"},
                                           {".svg", "image/svg+xml"}};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (strstr(name, types[i][0]))
            return types[i][1];
    return "application/octet-stream";
}

bool serve_page(struct call *call)
{
    const char *name = call->route->flags & ROUTE_FOLDER ? strrchr(call->path, '/') + 1 : "index.html";
    for (const struct web_file *file = web_files; file->name; file++) {
        if (strcmp(file->name, name) != 0)
            continue;
        struct spool content = {0};
        spool_add(&content, file->bytes, file->size);
        call_send(call, HTTP_OK, type_of(name), &content);
        return true;
    }
    return refuse_with(&call->refusal, HTTP_NOT_FOUND, "The web page has no file %s. Reload it.", call->path);
}
