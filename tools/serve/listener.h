/* The socket that the server listens on. */
#pragma once

#include <sys/socket.h>

#include "io/error.h"

struct listener {
    int fd;
    bool is_loopback;
    char url[320];       /* "http://HOST:PORT", with the port that it got */
    char local_url[320]; /* the same, with loopback in place of a wildcard */
};

/* `host` is an address, perhaps in brackets, or a name. Port 0 has the system choose. */
status listener_open(const char *host, unsigned port, struct listener *listener, struct error *error);

bool address_is_loopback(const struct sockaddr *address);
