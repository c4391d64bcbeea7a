/* Text that remembers which of its bytes came from outside, such as a user's message within a rendered template. */
#pragma once

#include "engine/text/buffer.h"

/* Starts zeroed; the owner frees both buffers. */
struct marked_text {
    struct buffer text;
    struct buffer quoted; /* a bool for each byte of the text */
};
