/* How far a weight file's header reaches, told from the file's start. Judging the header is left to engine/format. */
#pragma once

#include "io/base.h"

/* As engine/format reads no longer one. */
#define EXTENT_LIMIT_BYTES (256 * MIB)

/* Each returns how many bytes the header takes at least. That is no more than `size` once they are all there, and also
 * if they make no sense, so that more of them would be of no use. */
uint64_t gguf_extent(const uint8_t *bytes, uint64_t size);
uint64_t safetensors_extent(const uint8_t *bytes, uint64_t size);
