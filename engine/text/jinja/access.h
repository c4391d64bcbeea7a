/* Reaching into values. What is not there is undefined, and reaching into that is an error. */
#pragma once

#include "engine/text/jinja/value.h"

/* owner.name prefers an attribute to an item, and owner[key] the reverse. */
struct value value_attribute(struct work *work, struct value owner, struct value name);
struct value value_item(struct work *work, struct value owner, struct value key);

/* An attribute only, or ABSENT. */
struct value value_own_attribute(struct work *work, struct value owner, struct value name);

/* Start, stop and step may each be none. */
struct value value_slice(struct work *work, struct value sequence, const struct value bounds[3]);

/* Follows a path such as "calls.0.name". */
struct value value_at_path(struct work *work, struct value owner, struct value path);
/* A step of a path: an integer if it is all digits. */
struct value path_key(struct work *work, struct string step);

struct value range_value(struct work *work, struct range range);
