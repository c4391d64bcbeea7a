/* The lists in which files say what kind each layer is. */
#pragma once

#include "engine/models/keys.h"

/* If there is a list, sets the shape's local layers and clears its period. */
void layer_kinds_read(const struct reading *reading, struct shape *shape);

/* Only transformers gets one, as llama.cpp takes a list for few families. */
void layer_kinds_write(struct writer *writer, const struct naming *naming, const struct shape *shape);

/* ---- For families with lists of their own. A list that is too short or of another kind is objected to. ---- */

/* A number for each layer, or NULL. */
const double *layer_numbers(const struct reading *reading, const char *key_spellings, const struct shape *shape);

/* One of two words or numbers for each layer: the second for those in the set. Returns whether the key is there. */
bool read_layer_words(const struct reading *reading, const char *key_spellings, const char *const words[2],
                      const struct shape *shape, struct layer_set *set);
void write_layer_words(struct writer *writer, const struct naming *naming, const char *key, const char *const words[2],
                       const struct shape *shape, const struct layer_set *set);
void write_layer_numbers(struct writer *writer, const struct naming *naming, const char *key, const int32_t numbers[2],
                         const struct shape *shape, const struct layer_set *set);

/* The layers of one kind, counted from `first`. */
void read_local_numbers(const struct reading *reading, const char *key_spellings, uint32_t first, struct shape *shape);
void write_numbers_of_layers(struct writer *writer, const struct naming *naming, const char *key, uint32_t first,
                             const struct shape *shape, bool are_local);

/* GGUF's, where windows have KV heads of their own. If layers of one kind differ, their tensors are found misshapen. */
void read_kv_head_list(const struct reading *reading, struct shape *shape);
void write_window_lists(struct writer *writer, const struct naming *naming, const struct shape *shape);
