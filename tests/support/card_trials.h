/* Whole models on cards, against the CPU. The same trials run on fake cards and on real ones. */
#pragma once

#include "engine/model.h"
#include "tests/support/engine.h"

/* Who computes on the pages that a card lacks. */
enum bus { BUS_AS_RATED, BUS_TAKES_ALL, BUS_TAKES_SOME, BUS_TAKES_NONE };

struct card_layout {
    sluice_options options; /* without `gpu`, on card 0 */
    enum bus bus;
    bool trunk_stays_on_cpu;
    bool lacks_trunk; /* --vram leaves room for only some of it */
};

sluice_model *load_on_cards(const char *path, struct card_layout layout);

/* A prompt, a fork in the middle of a block, a short follow-up, and some steps of decoding. */
struct logits converse(sluice_model *model);
struct logits converse_on_cpu(const char *path, const char *kv);

/* Asserts the CPU's bits in each of several layouts, on those cards. */
void check_layouts(const char *family, const char *type, const char *extension, const char *cards);

/* The same for each family, and for each kind of quantized safetensors. */
void check_families(const char *cards);
void check_safetensors(const char *cards);
