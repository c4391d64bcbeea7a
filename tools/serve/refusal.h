/* The server's own refusals. */
#pragma once

#include "tools/serve/dialect.h"

enum {
    HTTP_OK = 200,
    HTTP_NO_CONTENT = 204,
    HTTP_BAD_REQUEST = 400,
    HTTP_UNAUTHORIZED = 401,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_FOUND = 404,
    HTTP_WRONG_METHOD = 405,
    HTTP_TOO_LARGE = 413,
    HTTP_WRONG_ENCODING = 415,
    HTTP_TOO_MANY = 429,
    HTTP_FAILED = 500,
    HTTP_UNAVAILABLE = 503,
};

/* Fills in a refusal of the kind that goes with the status, and returns false. The message is made valid UTF-8. */
bool refuse_with(struct refusal *refusal, unsigned http_status, const char *format, ...) PRINTF_LIKE(3);

bool refuse_for_memory(struct refusal *refusal);
bool refuse_for_stopping(struct refusal *refusal);
