/* Hyperparameters, from a checkpoint's settings to a shape and back. */
#pragma once

#include "engine/format/writer.h"
#include "engine/models/family.h"
#include "engine/models/objections.h"

/* Objects to each setting that is missing, out of range or asks for maths that sluice lacks. Returns whether the shape
 * is sound all the same, so that tensors can be checked against it. */
bool settings_read(const struct checkpoint *checkpoint, const struct family *family, struct shape *shape,
                   struct objections *objections);

/* Whether the embedding serves as the output matrix. */
bool settings_tied(const struct checkpoint *checkpoint);

/* Declares the architecture and a complete shape. */
void settings_write(struct writer *writer, enum format format, const struct family *family, const struct shape *shape,
                    bool tied);

/* Sets what the family fixes, and derives each field that is 0 and follows from others. */
void shape_complete(const struct family *family, enum format format, struct shape *shape);

/* Objects where the fields of a complete shape contradict each other, or exceed what the kernels take. */
void shape_check(const struct shape *shape, struct objections *objections);
