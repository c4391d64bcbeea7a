#include "tools/serve/listener.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

bool address_is_loopback(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
    return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

/* Of a name with both kinds of address, such as localhost, clients are surest to try IPv4. */
static status resolve(const char *host, unsigned port, union address *address, struct error *error)
{
    char service[16];
    snprintf(service, sizeof service, "%u", port);
    struct addrinfo *found, hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int problem = getaddrinfo(host, service, &hints, &found);
    if (problem == EAI_MEMORY)
        return FAIL_NO_MEMORY(error);
    if (problem)
        return MISUSE(error, "Cannot listen on %s: %s. Give --host an address, such as 127.0.0.1, without a port.",
                      host, gai_strerror(problem));
    const struct addrinfo *best = found;
    for (const struct addrinfo *other = best->ai_next; other; other = other->ai_next)
        if (other->ai_family == AF_INET && best->ai_family != AF_INET)
            best = other;
    memcpy(address, best->ai_addr, MIN(best->ai_addrlen, sizeof *address));
    freeaddrinfo(found);
    return OK;
}

static status explain(const char *host, unsigned port, int cause, struct error *error)
{
    if (cause == EADDRINUSE)
        return FAIL(error, "Port %u of %s is in use. Stop the program that has it, or choose another with --port.",
                    port, host);
    return FAIL(error, "Cannot listen on port %u of %s: %s. %s", port, host, strerror(cause),
                cause == EACCES ? "Choose a --port from 1024 up." : "Give --host an address of this machine.");
}

static void write_url(char *url, size_t capacity, const char *host, unsigned port)
{
    snprintf(url, capacity, strchr(host, ':') ? "http://[%s]:%u" : "http://%s:%u", host, port);
}

status listener_open(const char *host, unsigned port, struct listener *listener, struct error *error)
{
    char bare[256];
    host += host[0] == '[';
    snprintf(bare, sizeof bare, "%.*s", (int)strcspn(host, "]"), host);
    union address address = {0};
    TRY(resolve(bare, port, &address, error));
    bool is_v6 = address.any.sa_family == AF_INET6;
    socklen_t size = is_v6 ? sizeof address.v6 : sizeof address.v4;

    int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return explain(bare, port, errno, error);
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (is_v6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    if (bind(fd, &address.any, size) != 0 || listen(fd, SOMAXCONN) != 0 || getsockname(fd, &address.any, &size) != 0) {
        int cause = errno;
        close(fd);
        return explain(bare, port, cause, error);
    }

    bool is_wildcard = is_v6 ? IN6_IS_ADDR_UNSPECIFIED(&address.v6.sin6_addr) : address.v4.sin_addr.s_addr == 0;
    port = ntohs(is_v6 ? address.v6.sin6_port : address.v4.sin_port);
    *listener = (struct listener){.fd = fd, .is_loopback = address_is_loopback(&address.any)};
    write_url(listener->url, sizeof listener->url, bare, port);
    write_url(listener->local_url, sizeof listener->local_url, is_wildcard ? "127.0.0.1" : bare, port);
    return OK;
}
