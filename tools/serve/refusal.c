#include "tools/serve/refusal.h"

#include <stdarg.h>
#include <stdio.h>

#include "io/log.h"

static int kind_of(unsigned http_status)
{
    switch (http_status) {
    case HTTP_UNAUTHORIZED:
        return REFUSAL_KEY;
    case HTTP_FORBIDDEN:
        return REFUSAL_FORBIDDEN;
    case HTTP_NOT_FOUND:
        return REFUSAL_NOT_FOUND;
    case HTTP_TOO_LARGE:
        return REFUSAL_TOO_LARGE;
    case HTTP_TOO_MANY:
    case HTTP_UNAVAILABLE:
        return REFUSAL_BUSY;
    case HTTP_FAILED:
        return REFUSAL_FAILED;
    default:
        return REFUSAL_INVALID;
    }
}

bool refuse_with(struct refusal *refusal, unsigned http_status, const char *format, ...)
{
    *refusal = (struct refusal){.http_status = http_status, .kind = kind_of(http_status)};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(refusal->message, sizeof refusal->message, format, arguments);
    va_end(arguments);
    log_disarm(refusal->message);
    return false;
}

bool refuse_for_memory(struct refusal *refusal)
{
    return refuse_with(refusal, HTTP_FAILED, "The server's system is out of memory. Lower its --ram.");
}

bool refuse_for_stopping(struct refusal *refusal)
{
    return refuse_with(refusal, HTTP_UNAVAILABLE, "The server is stopping. Send the request again once it is back.");
}
