/* Python's binary operators. */
#pragma once

#include "engine/text/jinja/value.h"

enum operation {
    ADD,
    SUBTRACT,
    MULTIPLY,
    DIVIDE,
    FLOOR_DIVIDE,
    MODULO,
    POWER,
    CONCATENATE,
    EQUAL,
    UNEQUAL,
    LESS,
    AT_MOST,
    GREATER,
    AT_LEAST,
    WITHIN,
    NOT_WITHIN,
};

struct value value_operate(struct work *work, enum operation operation, struct value left, struct value right);
struct value value_negate(struct work *work, struct value number);
