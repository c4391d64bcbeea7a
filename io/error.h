/* Errors as values. A function that can fail returns a status and leaves its message in the caller's `struct error`.
 * The message names the thing, the cause and the cure, in whole sentences; only the tool prints it. */
#pragma once

#include "io/base.h"

typedef enum status {
    OK,
    FAILED,
    MISUSED,   /* the caller asked for something that makes no sense */
    CANCELLED, /* the caller asked to stop */
    BUSY,      /* there is no room for the work now */
} status;

struct error {
    char message[16384]; /* room to list every shard of the largest models */
};

/* Replaces the message. Its own text may be among the arguments, to put context around it. */
void error_set(struct error *error, const char *format, ...) PRINTF_LIKE(2);

/* Extends the message. What does not fit is cut, and the message then ends in "...". */
void error_append(struct error *error, const char *format, ...) PRINTF_LIKE(2);

/* `return FAIL(error, ...)` sets the message and yields the status. */
#define FAIL(error, ...) (error_set(error, __VA_ARGS__), FAILED)
#define MISUSE(error, ...) (error_set(error, __VA_ARGS__), MISUSED)
#define FAIL_NO_MEMORY(error) FAIL(error, "The system is out of memory. Close other programs, or lower --ram.")

/* Returns from the calling function unless `call` succeeds. */
#define TRY(call)               \
    do {                        \
        status tried_ = (call); \
        if (tried_ != OK)       \
            return tried_;      \
    } while (0)
