/* A JSON list after one tag, as Granite 3 writes it:
 *
 *     <|tool_call|>[{"name": "read", "arguments": {"path": "a.c"}}] */
#include "engine/text/reply/calls.h"

#define OPENER "<|tool_call|>"
#define PLAIN_OPENER "<tool_call>" /* what Granite 3.1 writes, whatever its template says */

static status read_block(struct call_reading *reading, struct error *error)
{
    if (skip_tag(&reading->text, OPENER) != SIGHTING_WHOLE)
        skip_tag(&reading->text, PLAIN_OPENER);
    return calls_read_json(reading, "", error);
}

const struct call_syntax list_call_syntax = {
    .openers = {OPENER, PLAIN_OPENER},
    .closer = "",
    .cue = "]",
    .read = read_block,
    .describe = call_describe_json,
    .before = OPENER "[",
    .between = ", ",
    .after = "]",
};
