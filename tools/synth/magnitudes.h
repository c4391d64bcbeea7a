/* How large a random model's weights are, role by role. */
#pragma once

#include "engine/models/roles.h"

/* Weights scatter about their mean by `rms`. Only vectors have a mean. */
struct magnitude {
    float rms, mean;
};

struct character {
    const struct shape *shape;
    bool tied;
    bool local_routing; /* the layers add little to the embedding, and nothing else sways the routers */
};

struct magnitude magnitude_of(const struct character *model, enum role role, uint32_t layer);

/* What a role adds to its weights' seed. It stays the same when roles are added, and so do all earlier models. */
unsigned role_seed(enum role role);
