/* Takes a file from a Hugging Face cache in place of downloading it. The blob's bytes are never changed. */
#pragma once

#include "tools/pull/part.h"
#include "tools/pull/placing.h"

/* Gives the placement's blob the part's name, and closes the part. If the blob fails its checksum, that is logged and
 * the part stays open. */
status reuse_blob(const struct placement *placement, struct part *part, struct error *error);
