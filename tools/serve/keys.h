/* The API keys that the server accepts. Once read, they serve any thread. */
#pragma once

#include "tools/arguments.h"
#include "tools/serve/refusal.h"
#include "tools/serve/spool.h"

struct keys {
    struct spool digests; /* one after another; empty if no key is needed */
};

/* From --api-key and --api-key-file. Call keys_free() in any case. */
status keys_read(const struct arguments *arguments, struct keys *keys, struct error *error);
void keys_free(struct keys *keys);

/* Takes the headers Authorization and x-api-key, either of which may be NULL. The time taken tells nothing of a key. */
bool keys_check(const struct keys *keys, const char *authorization, const char *api_key, struct refusal *refusal);
