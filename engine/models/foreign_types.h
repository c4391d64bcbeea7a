/* Refuses the tensors whose type can be no part of any weight, even in a model of no known family. */
#pragma once

#include "engine/models/quantization.h"

/* Whether its dtype has a use in a quantized folder, beside the floats. */
bool is_part_dtype(const struct tensor *tensor);

/* sluice rounds activations, keys and values by rules of its own. */
bool is_activation_scale(const struct tensor *tensor);

/* One objection for them all, with the cure. */
void refuse_types(const struct checkpoint *checkpoint, const struct quantization *quantization,
                  struct objections *objections);
