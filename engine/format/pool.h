/* Memory for many small things that die together. A zeroed pool is empty. */
#pragma once

#include "io/base.h"

struct pool {
    struct pool_block *newest;
    bool maps; /* its blocks come from the system; malloc() would keep them in the heap of a thread that has ended */
};

/* Uninitialized, and aligned for pointers and doubles. All three return NULL if memory is short. */
void *pool_take(struct pool *pool, size_t bytes);
/* A NUL follows the copy. */
void *pool_copy(struct pool *pool, const void *bytes, size_t size);
char *pool_text(struct pool *pool, const char *text);

/* Takes over all that `other` holds, and leaves it empty. */
void pool_absorb(struct pool *pool, struct pool *other);

void pool_release(struct pool *pool);

/* Returns `items`, an array from malloc() that only this function has sized, with room for one more than `count`.
 * If memory is short it returns NULL and leaves the array as it was. */
void *array_grow(void *items, size_t count, size_t item_bytes);
