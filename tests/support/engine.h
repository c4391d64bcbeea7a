/* The public interface with assertions around it. Failures end the test. */
#pragma once

#include "engine/sluice.h"

/* The tiny models have this many logits. */
enum { TINY_VOCABULARY = 512 };

struct logits {
    float values[TINY_VOCABULARY];
};

/* Without a census; on the CPU, unless the options name a GPU. */
sluice_model *loaded_model(const char *path, sluice_options options);
sluice_sequence *new_sequence(sluice_model *model);

/* Feeds `count` tokens of an endless random text, the one named by `seed`, from the sequence's length on. */
struct logits feed_text(sluice_sequence *sequence, uint64_t seed, size_t count);

bool same_bits(struct logits a, struct logits b);

#define ASSERT_SAME_LOGITS(a, b) cr_assert(same_bits(a, b))
