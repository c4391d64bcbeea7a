#include "engine/text/jinja/access.h"

#include "engine/text/jinja/builtins.h"
#include "engine/text/jinja/interpreter.h"
#include "engine/text/jinja/letters.h"
#include "engine/text/jinja/numbers.h"

enum { RANGE_LIMIT = 100000 }; /* that of jinja2's sandbox */

struct value value_own_attribute(struct work *work, struct value owner, struct value name)
{
    if (owner.kind == UNDEFINED)
        value_refuse(work, owner, "something with attributes or items");
    if (name.kind != STRING)
        return ABSENT_VALUE;
    if (owner.kind == NAMESPACE)
        return dict_get(work, owner.dict, name);
    const struct builtin *method = builtin_method(owner.kind, name.string);
    if (method) {
        struct value *self = work_take(work, 1, sizeof *self);
        *self = owner;
        return (struct value){.kind = FUNCTION, .function = {method, self}};
    }
    if (owner.kind == LOOP)
        return loop_attribute(owner.loop, name.string);
    if (owner.kind == CYCLER && string_is(name.string, "current"))
        return list_at(owner.list, list_at(owner.list, 0).integer);
    if (owner.kind == MACRO && string_is(name.string, "name"))
        return owner.macro.definition->value;
    size_t field =
        owner.kind == TUPLE && owner.list->field_names ? list_find(work, owner.list->field_names, name) : NOWHERE;
    return field == NOWHERE ? ABSENT_VALUE : list_at(owner.list, field);
}

static struct value own_item(struct work *work, struct value owner, struct value key)
{
    if (owner.kind == DICT && key.kind != LIST && key.kind != DICT)
        return dict_get(work, owner.dict, key);
    if (!is_indexed(owner) || !is_whole(key))
        return ABSENT_VALUE;
    size_t length = value_length(work, owner), index = (size_t)key.integer + (key.integer < 0 ? length : 0);
    if (index >= length)
        return ABSENT_VALUE;
    return owner.kind == STRING ? string_value(string_part(owner.string, index, index + 1))
                                : list_at(owner.list, index);
}

static struct value or_undefined(struct value found, struct value key)
{
    if (found.kind != ABSENT)
        return found;
    return key.kind == STRING ? undefined_value(key.string) : UNDEFINED_VALUE;
}

struct value value_attribute(struct work *work, struct value owner, struct value name)
{
    struct value found = value_own_attribute(work, owner, name);
    return or_undefined(found.kind == ABSENT ? own_item(work, owner, name) : found, name);
}

struct value value_item(struct work *work, struct value owner, struct value key)
{
    struct value found = own_item(work, owner, key);
    return or_undefined(found.kind == ABSENT ? value_own_attribute(work, owner, key) : found, key);
}

struct value path_key(struct work *work, struct string step)
{
    struct value index = code_digit(string_at(step, 0)) < 10 ? number_read_integer(work, step, 10) : ABSENT_VALUE;
    return index.kind == ABSENT ? string_value(step) : index;
}

struct value value_at_path(struct work *work, struct value owner, struct value path)
{
    if (path.kind != STRING)
        return is_given(path) ? value_item(work, owner, path) : owner;
    work_spend(work, 1 + path.string.size / 2);
    for (size_t start = 0, end = 0; end <= path.string.size; end++) {
        if (end < path.string.size && string_at(path.string, end) != '.')
            continue;
        owner = value_item(work, owner, path_key(work, string_part(path.string, start, end)));
        start = end + 1;
    }
    return owner;
}

static size_t range_count(struct work *work, struct range range)
{
    int64_t distance;
    if (range.step == 0)
        work_fail(work, "a step cannot be zero.");
    if (__builtin_sub_overflow(range.stop, range.start, &distance))
        number_overflow(work);
    if (distance == 0 || (distance < 0) != (range.step < 0))
        return 0;
    return (size_t)((distance + (distance < 0 ? 1 : -1)) / range.step) + 1;
}

struct value range_value(struct work *work, struct range range)
{
    struct value value = list_new(work, RANGE);
    value.list->count = range_count(work, range);
    if (value.list->count > RANGE_LIMIT)
        work_fail(work, "a range can have at most %d numbers.", RANGE_LIMIT);
    value.list->range = WORK_NEW(work, struct range, range.start, range.stop, range.step);
    return value;
}

/* Counts a negative bound from the end, and keeps any within one place of the sequence. */
static int64_t resolve_bound(struct work *work, struct value bound, int64_t length, int64_t step, bool is_start)
{
    int64_t lowest = step < 0 ? -1 : 0, highest = lowest + length;
    if (!is_given(bound))
        return is_start == (step > 0) ? lowest : highest;
    int64_t index = value_integer(work, bound);
    return index < 0 ? MAX(index + length, lowest) : MIN(index, highest);
}

struct value value_slice(struct work *work, struct value sequence, const struct value bounds[3])
{
    if (!is_indexed(sequence))
        value_refuse(work, sequence, "a string or a list");
    int64_t length = (int64_t)value_length(work, sequence);
    struct range range = {.step = is_given(bounds[2]) ? value_integer(work, bounds[2]) : 1};
    range.start = resolve_bound(work, bounds[0], length, range.step, true);
    range.stop = resolve_bound(work, bounds[1], length, range.step, false);
    size_t count = range_count(work, range);

    if (sequence.kind == STRING) {
        if (range.step == 1)
            return string_value(string_part(sequence.string, range.start, range.stop));
        struct builder out = {.work = work};
        for (size_t i = 0; i < count; i++)
            builder_put(&out, sequence.string.runes[range.start + (int64_t)i * range.step]);
        return built_value(&out);
    }
    if (range.step == 1 && sequence.kind != RANGE)
        return list_part(work, sequence, range.start, count);
    struct value part = list_new(work, sequence.kind == TUPLE ? TUPLE : LIST);
    list_reserve(work, part.list, count);
    for (size_t i = 0; i < count; i++)
        list_append(work, part.list, list_at(sequence.list, range.start + (int64_t)i * range.step));
    return part;
}
