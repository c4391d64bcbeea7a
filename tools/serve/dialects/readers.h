/* The reading halves of the two larger dialects; each is a `read` for order_read(). */
#pragma once

#include "tools/serve/dialects/order.h"

void messages_read(struct order *order, struct field body);

/* Leaves {"name", "namespace" if any, "is_custom"} in `origins` for each tool. */
void responses_read(struct order *order, struct field body);
/* Whether the body's "include" has that. */
bool responses_includes(const json_t *body, const char *what);
