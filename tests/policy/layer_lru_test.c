#include <criterion/criterion.h>

#include "policy/eviction.h"

static struct eviction *policy;
static unsigned dropped; /* a bit for each expert of layer 0 */

static void note_drop(void *context, uint32_t layer, uint32_t expert)
{
    (void)context;
    dropped |= layer == 0 ? 1u << expert : 0;
}

static void create(uint32_t capacity)
{
    policy = eviction_create("layer-lru", &(struct eviction_setup){2, 8, 2, capacity, .drop = note_drop});
    cr_assert_not_null(policy);
}

static void destroy(void)
{
    policy->ops->destroy(policy);
}

static unsigned kept(uint32_t layer)
{
    unsigned bits = 0;
    for (uint32_t expert = 0; expert < 8; expert++)
        bits |= (unsigned)policy->ops->keeps(policy, layer, expert) << expert;
    return bits;
}

#define ROUTE(layer, ...) \
    policy->ops->route(policy, layer, (uint32_t[]){__VA_ARGS__}, sizeof((uint32_t[]){__VA_ARGS__}) / 8)

TestSuite(layer_lru, .fini = destroy);

Test(layer_lru, drops_what_the_layer_used_longest_ago)
{
    create(6);
    ROUTE(0, 0, 1);
    ROUTE(0, 2, 0);
    ROUTE(1, 4, 5, 6, 7, 0, 1);
    cr_assert_eq(dropped, 0);
    ROUTE(0, 3, 2);
    cr_assert_eq(dropped, 0x02);
    cr_assert_eq(kept(0), 0x0d);
}

Test(layer_lru, a_share_below_one_token_keeps_its_best_choice)
{
    create(2);
    ROUTE(0, 5, 1);
    cr_assert_eq(kept(0), 0x20);
    cr_assert_eq(dropped, 0, "an expert that only passes through was never kept");
}

Test(layer_lru, a_batch_leaves_what_its_last_tokens_used)
{
    create(4);
    ROUTE(0, 0, 1);
    ROUTE(0, 2, 3, 4, 5, 0, 6);
    cr_assert_eq(kept(0), 0x41);
    cr_assert_eq(dropped, 0x02);
}

Test(layer_lru, shrinking_drops_and_forgetting_does_not)
{
    create(8);
    ROUTE(0, 0, 1, 2, 3);
    policy->ops->forget(policy, 0, 2);
    policy->ops->resize(policy, 4);
    cr_assert_eq(kept(0), 0x09);
    cr_assert_eq(dropped, 0x02);
    policy->ops->resize(policy, 0);
    cr_assert_eq(kept(0), 0);
}
