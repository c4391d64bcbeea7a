#include "engine/models/keys.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static const char *next_spelling(const char *spellings)
{
    const char *bar = strchr(spellings, '|');
    return bar ? bar + 1 : NULL;
}

bool spellings_have(const char *spellings, const char *word, size_t size)
{
    for (; spellings; spellings = next_spelling(spellings))
        if (strcspn(spellings, "|") == size && memcmp(spellings, word, size) == 0)
            return true;
    return false;
}

struct key first_spelling(const char *spellings)
{
    struct key first;
    snprintf(first.text, sizeof first.text, "%.*s", (int)strcspn(spellings, "|"), spellings);
    return first;
}

struct key first_key(const struct naming *naming, const char *spellings)
{
    struct key key;
    int size = (int)strcspn(spellings, "|");
    if (naming->format == FORMAT_GGUF)
        snprintf(key.text, sizeof key.text, "%s.%.*s", naming->family->architectures[FORMAT_GGUF], size, spellings);
    else
        snprintf(key.text, sizeof key.text, "%s%.*s", naming->nests_settings ? WRAPPED_SETTINGS : "", size, spellings);
    return key;
}

bool find_key(const struct reading *reading, const char *spellings, struct key *found)
{
    bool any = false;
    for (; spellings; spellings = next_spelling(spellings)) {
        struct key key = first_key(&reading->naming, spellings);
        if (checkpoint_has(reading->checkpoint, key.text)) {
            *found = key;
            any = true;
        }
    }
    return any;
}

double field_value(const struct shape *shape, const struct setting *setting)
{
    const void *field = (const char *)shape + setting->offset;
    switch (setting->type) {
    case FIELD_COUNT:
        return *(const uint32_t *)field;
    case FIELD_FLOAT:
        return *(const float *)field;
    case FIELD_DOUBLE:
        return *(const double *)field;
    default:
        return *(const bool *)field;
    }
}

static void set_field(struct shape *shape, const struct setting *setting, double value)
{
    void *field = (char *)shape + setting->offset;
    if (setting->type == FIELD_COUNT)
        *(uint32_t *)field = (uint32_t)value;
    else if (setting->type == FIELD_FLOAT)
        *(float *)field = (float)value;
    else if (setting->type == FIELD_DOUBLE)
        *(double *)field = value;
    else
        *(bool *)field = (value != 0) != setting->inverted;
}

void take_value(const struct reading *reading, const struct setting *setting, const char *key, double value,
                struct shape *shape)
{
    const double smallest = 1e-30; /* a float holds this and its reciprocal */
    bool is_count = setting->type == FIELD_COUNT;
    if (setting->type == FIELD_FLAG || (setting->optional && value == 0))
        set_field(shape, setting, value);
    else if (value >= smallest && value <= setting->limit && (!is_count || value == floor(value)))
        set_field(shape, setting, setting->inverted ? 1 / value : setting->in_tenths ? 10 * value : value);
    else if (!means_unset(reading, value))
        OBJECT(reading->objections, "The setting %s is %.10g, and must be a %snumber %s 0 and up to %u.", key, value,
               is_count ? "whole " : "", setting->optional ? "from" : "above", setting->limit);
}

void read_setting(const struct reading *reading, const struct setting *setting, struct shape *shape)
{
    struct key key;
    double value = 0;
    if (!find_key(reading, setting->keys[reading->naming.format], &key))
        return;
    if (checkpoint_number(reading->checkpoint, key.text, &value))
        take_value(reading, setting, key.text, value, shape);
    else
        OBJECT(reading->objections, "The setting %s is not a single number.", key.text);
}

void write_setting(struct writer *writer, const struct naming *naming, const struct setting *setting,
                   const struct shape *shape)
{
    static const enum setting_kind kinds[] = {[FIELD_COUNT] = SETTING_COUNT,
                                              [FIELD_FLOAT] = SETTING_REAL,
                                              [FIELD_DOUBLE] = SETTING_REAL,
                                              [FIELD_FLAG] = SETTING_FLAG};
    double value = field_value(shape, setting),
           absent = field_value(&naming->family->defaults[naming->format], setting);
    if (setting->unwritten || (setting->optional && value == 0 && absent == 0))
        return;
    if (setting->inverted)
        value = setting->type == FIELD_FLAG ? value == 0 : (float)(1 / value);
    writer_number(writer, first_key(naming, setting->keys[naming->format]).text, kinds[setting->type],
                  setting->in_tenths ? value / 10 : value);
}
