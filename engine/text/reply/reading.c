/* The steps by which a syntax reads a call that may still be growing. */
#include "engine/text/reply/calls.h"

bool goes_on(struct call_reading *reading, enum sighting next)
{
    if (next != SIGHTING_WHOLE)
        reading->verdict = next == SIGHTING_PART ? CALLS_UNFINISHED : CALLS_FAULTY;
    return next == SIGHTING_WHOLE;
}

bool expect_tag(struct call_reading *reading, const char *tag)
{
    reading->text = skip_blanks(reading->text);
    return goes_on(reading, skip_tag(&reading->text, tag));
}

bool allow_tag(struct call_reading *reading, const char *tag)
{
    return !sight(skip_blanks(reading->text), tag) || expect_tag(reading, tag);
}

bool expect_tool(struct call_reading *reading, const struct tool **tool)
{
    *tool = NULL;
    reading->text = skip_blanks(reading->text);
    for (size_t i = 0; i < reading->toolbox->count; i++) {
        const struct tool *candidate = &reading->toolbox->tools[i];
        enum sighting sighting = sight(reading->text, candidate->name);
        if (sighting == SIGHTING_PART)
            return goes_on(reading, sighting);
        if (sighting == SIGHTING_WHOLE && (!*tool || strlen(candidate->name) > strlen((*tool)->name)))
            *tool = candidate;
    }
    return *tool ? expect_tag(reading, (*tool)->name) : goes_on(reading, SIGHTING_NONE);
}

bool expect_value(struct call_reading *reading, const char *end, const char *next, const char *closer,
                  struct span *value)
{
    *value = span_part(reading->text, 0, 0);
    for (struct span part; skip_through(&reading->text, end, &part);) {
        struct span rest = skip_blanks(reading->text);
        value->size = (size_t)(part.bytes + part.size - value->bytes);
        if (sight(rest, next) == SIGHTING_WHOLE || sight(rest, closer) == SIGHTING_WHOLE)
            return true;
    }
    return goes_on(reading, SIGHTING_PART);
}
