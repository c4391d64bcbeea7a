#include "policy/stocking.h"

#include <stdlib.h>

static int hottest_first(const void *left, const void *right)
{
    const struct stock_item *a = left, *b = right;
    if (a->heat != b->heat)
        return a->heat < b->heat ? 1 : -1;
    if (a->expert != b->expert)
        return a->expert > b->expert ? 1 : -1;
    return a->layer > b->layer ? 1 : -1;
}

void rank_for_stocking(const float *prior, uint32_t layer_count, uint32_t expert_count, struct stock_item *items)
{
    size_t count = (size_t)layer_count * expert_count;
    for (size_t i = 0; i < count; i++)
        items[i] =
            (struct stock_item){prior ? prior[i] : 0, (uint32_t)(i / expert_count), (uint32_t)(i % expert_count)};
    qsort(items, count, sizeof *items, hottest_first);
}
