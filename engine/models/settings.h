/* Hyperparameters, from a checkpoint's settings to a shape and back. */
#pragma once

#include "engine/models/keys.h"

/* Objects to each setting that is missing, out of range or asks for maths that sluice lacks. Returns whether the shape
 * is sound all the same, so that tensors can be checked against it. */
bool settings_read(const struct reading *reading, struct shape *shape);

/* Whether the embedding serves as the output matrix. */
bool settings_tied(const struct reading *reading);

/* Declares the architecture and a complete shape. */
void settings_write(struct writer *writer, const struct naming *naming, const struct shape *shape, bool tied);

/* Sets what the family fixes, and derives each field that is 0 and follows from others. */
void shape_complete(const struct family *family, enum format format, struct shape *shape);

/* Objects where the fields of a complete shape contradict each other, or exceed what the kernels take. */
void shape_check(const struct shape *shape, struct objections *objections);
