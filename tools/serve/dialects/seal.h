/* Reasoning inside the opaque field that clients hand back: a thinking block's signature, a reasoning item's encrypted
 * content. It brings back reasoning that the client does not show or keep, so that the next prompt starts with the same
 * tokens. It is encoded, and no secret. Clients store it in their sessions. */
#pragma once

#include <jansson.h>

/* NULL if memory is short. */
json_t *seal(const char *bytes, size_t size);

/* The text, as a new string; NULL if `sealed` is absent or not of this making. */
json_t *unseal(const json_t *sealed);
