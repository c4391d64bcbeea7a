/* The HTTP daemon: a thread for each connection, which admits its requests and hands them to their routes. */
#pragma once

#include "tools/serve/server.h"

struct MHD_Daemon;

/* The memory of as many connections as it accepts, beside their bodies. */
uint64_t http_reserved_bytes(const struct server *server);

/* The daemon owns the listening socket from here on. */
status http_start(struct server *server, int socket, struct MHD_Daemon **daemon, struct error *error);

/* Ends the requests in flight with an error, and returns once no thread uses the server. */
void http_stop(struct server *server, struct MHD_Daemon *daemon);
