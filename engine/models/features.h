/* Settings that ask for maths which sluice, or the family at hand, lacks. */
#pragma once

#include "engine/models/keys.h"

void features_refuse(const struct reading *reading);

/* Declares the harmless values of the family's own. */
void features_write(struct writer *writer, const struct naming *naming);
