/* A byte-level BPE tokenizer of any size: the 256 bytes, then ever longer runs of letters with or without a space
 * before them, the tags <think>, <tool_call> and <tool_response> with their ends if there is room, and last
 * <|im_start|>,
 * <|im_end|> and <|endoftext|>. A chat template comes with it. */
#pragma once

#include "engine/format/writer.h"

/* The bytes, one merge and the control tokens. */
enum { VOCABULARY_LEAST = 260 };

status vocabulary_declare(struct writer *writer, enum format format, uint32_t size, struct error *error);
