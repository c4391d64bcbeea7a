#include "tools/serve/allowance.h"

#include <malloc.h>

#include "io/units.h"

#define CURE "Send less, or give the server more --ram."

void allowance_init(struct allowance *allowance, uint64_t ram_bytes)
{
    enum { RAM_PER_BODY_LIMIT = 80, AMPLE_RAM_PER_BODY_LIMIT = 400, HELD_BODIES = 2 };
    uint64_t body_bytes = MIN(MAX(ram_bytes / RAM_PER_BODY_LIMIT, 4 * MIB), 50 * MIB);
    /* A context of a million tokens needs more text than that allows, and a large machine in any case. */
    body_bytes = MAX(body_bytes, MIN(ram_bytes / AMPLE_RAM_PER_BODY_LIMIT, 160 * MIB));
    *allowance = (struct allowance){
        .total_bytes = (HELD_BODIES + PARSING_BYTES_PER_BYTE) * body_bytes,
        .body_limit_bytes = body_bytes,
        .held_limit_bytes = HELD_BODIES * body_bytes,
        .scratch_limit_bytes = PARSING_BYTES_PER_BYTE * body_bytes,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .returned = PTHREAD_COND_INITIALIZER,
    };
}

/* Or the C library would keep what a large request has freed, in the heap of each thread that served one. */
static void give_back(uint64_t freed_bytes)
{
    if (freed_bytes > 4 * MIB)
        malloc_trim(0);
}

bool allowance_hold(struct allowance *allowance, uint64_t *share_bytes, uint64_t bytes, struct refusal *refusal)
{
    struct short_text limit = size_text(allowance->held_limit_bytes);
    if (*share_bytes + bytes > allowance->held_limit_bytes)
        return refuse_with(refusal, HTTP_TOO_LARGE, "The request would take more than %s of memory. " CURE, limit.text);
    pthread_mutex_lock(&allowance->lock);
    bool fits = allowance->held_bytes + bytes <= allowance->held_limit_bytes;
    if (fits) {
        allowance->held_bytes += bytes;
        *share_bytes += bytes;
    }
    pthread_mutex_unlock(&allowance->lock);
    return fits ||
           refuse_with(refusal, HTTP_TOO_MANY,
                       "Other requests fill the server's %s for bodies. Try again when one has ended.", limit.text);
}

void allowance_release(struct allowance *allowance, uint64_t *share_bytes)
{
    give_back(*share_bytes);
    pthread_mutex_lock(&allowance->lock);
    allowance->held_bytes -= *share_bytes;
    pthread_mutex_unlock(&allowance->lock);
    *share_bytes = 0;
}

uint64_t allowance_held_bytes(struct allowance *allowance)
{
    pthread_mutex_lock(&allowance->lock);
    uint64_t bytes = allowance->held_bytes;
    pthread_mutex_unlock(&allowance->lock);
    return bytes;
}

bool allowance_borrow(struct allowance *allowance, size_t text_bytes, unsigned bytes_per_byte, struct refusal *refusal)
{
    uint64_t bytes = (uint64_t)text_bytes * bytes_per_byte;
    if (bytes > allowance->scratch_limit_bytes)
        return refuse_with(refusal, HTTP_TOO_LARGE, "The request has %s of text, and the limit is %s. " CURE,
                           size_text(text_bytes).text, size_text(allowance->scratch_limit_bytes / bytes_per_byte).text);
    pthread_mutex_lock(&allowance->lock);
    while (allowance->scratch_bytes + bytes > allowance->scratch_limit_bytes)
        pthread_cond_wait(&allowance->returned, &allowance->lock);
    allowance->scratch_bytes += bytes;
    pthread_mutex_unlock(&allowance->lock);
    return true;
}

void allowance_return(struct allowance *allowance, size_t text_bytes, unsigned bytes_per_byte)
{
    uint64_t bytes = (uint64_t)text_bytes * bytes_per_byte;
    give_back(bytes);
    pthread_mutex_lock(&allowance->lock);
    allowance->scratch_bytes -= bytes;
    pthread_cond_broadcast(&allowance->returned);
    pthread_mutex_unlock(&allowance->lock);
}
