#include "policy/eviction.h"

#include <string.h>

#include "policy/policies.h"

static const struct {
    const char *name;
    policy_maker *make;
} policies[] = {{"reuse", reuse_create}, {"layer-lru", layer_lru_create}, {"lru", lru_create}};

const char *eviction_name(size_t index)
{
    return index < sizeof policies / sizeof *policies ? policies[index].name : NULL;
}

policy_maker *policy_named(const char *name)
{
    for (size_t i = 0; eviction_name(i); i++)
        if (!name || strcmp(name, policies[i].name) == 0)
            return policies[i].make;
    return NULL;
}

bool eviction_exists(const char *name)
{
    return policy_named(name) != NULL;
}

struct eviction *eviction_create(const char *name, const struct eviction_setup *setup)
{
    policy_maker *make = policy_named(name);
    return make ? pinning_create(make, &(struct policy_setup){.cache = *setup}) : NULL;
}

uint64_t eviction_bytes(uint32_t layer_count, uint32_t expert_count)
{
    return reuse_bytes(layer_count, expert_count) + pinning_bytes(layer_count, expert_count);
}
