/* Reads and writes single settings, by the rows of a family's tables. */
#pragma once

#include "engine/models/names.h"
#include "engine/models/objections.h"

#define WRAPPED_SETTINGS "text_config."

struct key {
    char text[128];
};

/* Whether `size` bytes of `word` are one of some spellings, which may be NULL. */
bool spellings_have(const char *spellings, const char *word, size_t size);
struct key first_spelling(const char *spellings);

/* The whole key for the first of some spellings. */
struct key first_key(const struct naming *naming, const char *spellings);

double field_value(const struct shape *shape, const struct setting *setting);

struct reading {
    const struct checkpoint *checkpoint;
    struct naming naming;
    struct objections *objections;
};

/* Finds the last of some spellings that the checkpoint has. */
bool find_key(const struct reading *reading, const char *spellings, struct key *found);

/* GGUF writers put 0 for a number that is not set. */
static inline bool means_unset(const struct reading *reading, double value)
{
    return reading->naming.format == FORMAT_GGUF && value == 0;
}

/* Sets a field to the `value` found under `key`, or objects to it. */
void take_value(const struct reading *reading, const struct setting *setting, const char *key, double value,
                struct shape *shape);

/* The same from the setting's own key, if that is there. */
void read_setting(const struct reading *reading, const struct setting *setting, struct shape *shape);

void write_setting(struct writer *writer, const struct naming *naming, const struct setting *setting,
                   const struct shape *shape);

static inline void write_count(struct writer *writer, const struct naming *naming, const char *key, uint32_t count)
{
    writer_number(writer, first_key(naming, key).text, SETTING_COUNT, count);
}
