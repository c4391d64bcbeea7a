#include "policy/ngram.h"

/* A search takes under a nanosecond a token, which is less than attending to it does, so there is no index to keep. */
struct echo find_echo(const int32_t *tokens, uint32_t count)
{
    struct echo best = {0};
    for (uint32_t end = count; end-- > 1 && best.length < ECHO_LIMIT;) {
        if (tokens[end - 1] != tokens[count - 1])
            continue;
        uint32_t length = 1;
        while (length < end && length < ECHO_LIMIT && tokens[end - 1 - length] == tokens[count - 1 - length])
            length++;
        if (length > best.length)
            best = (struct echo){length, end};
    }
    return best;
}
