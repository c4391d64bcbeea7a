/* The lists in which files say which layers are local. */
#pragma once

#include "engine/models/keys.h"

/* If there is a list, sets the shape's local layers and clears its period. */
void layer_kinds_read(const struct reading *reading, struct shape *shape);

/* Only transformers gets one, as llama.cpp takes a list for few families. */
void layer_kinds_write(struct writer *writer, const struct naming *naming, const struct shape *shape);
