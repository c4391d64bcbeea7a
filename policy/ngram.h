/* Drafts without weights: what followed when the text last ended as it does now. */
#pragma once

#include <stdint.h>

enum { ECHO_LIMIT = 32 };

struct echo {
    uint32_t length; /* of the end that came before, up to ECHO_LIMIT; 0 if the last token is new */
    uint32_t sequel; /* where the tokens start that followed it then */
};

/* The longest, and of those the latest. */
struct echo find_echo(const int32_t *tokens, uint32_t count);

/* Token `index` of the sequel. One that runs into the present goes round again. */
static inline int32_t echoed_token(const int32_t *tokens, uint32_t count, struct echo echo, uint32_t index)
{
    return tokens[echo.sequel + index % (count - echo.sequel)];
}
