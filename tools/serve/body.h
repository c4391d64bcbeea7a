/* A request's body, from the pieces that arrive to a JSON object, within the allowance. */
#pragma once

#include "tools/serve/allowance.h"
#include "tools/serve/spool.h"

struct body {
    struct allowance *allowance; /* the owner sets this, and zeroes the rest */
    uint64_t share_bytes;
    struct z_stream_s *inflater;
    bool is_cut;       /* the compressed stream has not ended */
    struct spool text; /* inflated; gone after body_parse() */
    json_t *object;
};

bool body_check_size(const struct body *body, uint64_t bytes, struct refusal *refusal);

/* Takes the headers Content-Length and Content-Encoding, either of which may be NULL. */
bool body_begin(struct body *body, const char *length, const char *encoding, struct refusal *refusal);
bool body_add(struct body *body, const char *bytes, size_t size, struct refusal *refusal);
bool body_parse(struct body *body, struct refusal *refusal);

/* It may be called again. */
void body_free(struct body *body);
