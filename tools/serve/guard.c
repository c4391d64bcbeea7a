#include "tools/serve/guard.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <resolv.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tools/serve/listener.h"

struct name {
    char text[256];
};

static const char *after_scheme(const char *url)
{
    const char *mark = strstr(url, "://");
    return mark ? mark + 3 : url;
}

/* Without brackets, port, zone or final dot. */
static struct name bare_name(const char *host)
{
    bool is_v6 = host[0] == '[' || strchr(host, ':') != strrchr(host, ':');
    host += host[0] == '[';
    size_t size = strcspn(host, is_v6 ? "]%" : ":/ \t");
    size -= size > 0 && host[size - 1] == '.';
    struct name name;
    snprintf(name.text, sizeof name.text, "%.*s", (int)size, host);
    return name;
}

static void add_name(struct guard *guard, const char *host)
{
    spool_print(&guard->names, "%s%c", bare_name(after_scheme(host)).text, '\0');
}

static void add_own_names(struct guard *guard)
{
    static const char *const private_domains[] = {"local", "lan", "localdomain", "home.arpa", "internal"};
    struct name own = {{0}};
    if (gethostname(own.text, sizeof own.text - 1) != 0)
        return;
    add_name(guard, own.text);
    size_t size = strcspn(own.text, ".");
    own.text[size] = '\0';
    add_name(guard, own.text);
    for (size_t i = 0; i < COUNT_OF(private_domains); i++)
        spool_print(&guard->names, "%s.%s%c", own.text, private_domains[i], '\0');

    struct __res_state resolver = {0};
    if (res_ninit(&resolver) == 0) {
        for (char **domain = resolver.dnsrch; *domain; domain++)
            spool_print(&guard->names, "%s.%s%c", own.text, bare_name(*domain).text, '\0');
        res_nclose(&resolver);
    }
    for (const struct hostent *entry; (entry = gethostent());) /* /etc/hosts */
        if (strncasecmp(entry->h_name, own.text, size) == 0 && entry->h_name[size] == '.')
            add_name(guard, entry->h_name);
    endhostent();
}

status guard_init(struct guard *guard, const struct arguments *arguments, bool is_loopback, struct error *error)
{
    *guard = (struct guard){.origins = &arguments->allowed_origins, .is_loopback = is_loopback};
    for (size_t i = 0; i < guard->origins->count; i++) {
        const char *origin = guard->origins->items[i];
        if (after_scheme(origin) == origin && strcmp(origin, "*") != 0 && strcmp(origin, "null") != 0)
            return MISUSE(error, "--allow-origin needs a scheme, as in http://%s.", origin);
    }
    add_name(guard, "localhost");
    add_name(guard, arguments->host);
    for (size_t i = 0; i < arguments->allowed_hosts.count; i++)
        add_name(guard, arguments->allowed_hosts.items[i]);
    /* Docker Desktop leads these to loopback too, and nobody can register them. */
    add_name(guard, "host.docker.internal");
    add_name(guard, "host.containers.internal");
    if (!is_loopback)
        add_own_names(guard);
    return guard->names.failed ? FAIL_NO_MEMORY(error) : OK;
}

void guard_free(struct guard *guard)
{
    spool_free(&guard->names);
}

static bool allows_host(const struct guard *guard, const char *name)
{
    for (size_t at = 0; at < guard->names.size; at += strlen(guard->names.bytes + at) + 1)
        if (strcasecmp(guard->names.bytes + at, name) == 0 || strcmp(guard->names.bytes + at, "*") == 0)
            return true;
    struct sockaddr_in v4 = {.sin_family = AF_INET};
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6};
    if (inet_pton(AF_INET, name, &v4.sin_addr) == 1)
        return !guard->is_loopback || address_is_loopback((struct sockaddr *)&v4);
    return inet_pton(AF_INET6, name, &v6.sin6_addr) == 1 &&
           (!guard->is_loopback || address_is_loopback((struct sockaddr *)&v6));
}

static bool allows_origin(const struct guard *guard, const char *host, const char *origin)
{
    for (size_t i = 0; i < guard->origins->count; i++) {
        const char *allowed = guard->origins->items[i], *authority = after_scheme(allowed);
        size_t size = (size_t)(authority - allowed) + strcspn(authority, "/"); /* people paste a page's address */
        if (strcmp(allowed, "*") == 0 || (strlen(origin) == size && strncasecmp(allowed, origin, size) == 0))
            return true;
    }
    return host && after_scheme(origin) != origin && strcasecmp(after_scheme(origin), host) == 0;
}

bool guard_check(const struct guard *guard, const char *host, const char *origin, struct refusal *refusal)
{
    if (host && *host && !allows_host(guard, bare_name(host).text))
        return refuse_with(refusal, HTTP_FORBIDDEN,
                           "The Host header names a machine that this server does not know as itself. To allow it, "
                           "start the server with --allow-host %s",
                           bare_name(host).text);
    if (origin && !allows_origin(guard, host, origin))
        return refuse_with(refusal, HTTP_FORBIDDEN,
                           "Web pages of that origin may not call this server. To allow them, start it with "
                           "--allow-origin %.256s",
                           origin);
    return true;
}
