/* Replies that would take quadratic time or more, if each were read afresh wherever it may have ended. */
#include <stdlib.h>

#include "tests/engine/reply/transcript.h"

TestSuite(effort, .init = open_toolbox, .fini = close_toolbox);

enum { REPLY_SIZE = 100000, SLACK = 3 * MIB };

static const struct call_syntax *counted;
static size_t read_size, text_size, arguments_size;

static status count_reading(struct call_reading *reading, struct error *error)
{
    /* The first hundred bytes of a block are read after each one. */
    read_size += reading->text.size > 100 ? reading->text.size : 0;
    insist(read_size < SLACK + 12 * REPLY_SIZE, "read too often", span_part(reading->text, 0, 1));
    return counted->read(reading, error);
}

static status count_part(void *context, const struct reply_part *part, struct error *error)
{
    (void)context, (void)error;
    *(part->kind == PART_CALL ? &arguments_size : &text_size) += part->text.size;
    return OK;
}

/* Feeds the start, the middle until it has come to REPLY_SIZE, and the end. Returns the size of the middles. */
static size_t parse(const struct call_syntax *syntax, const char *start, const char *middle, const char *end, bool ends)
{
    static struct error error;
    struct call_syntax counting = *(counted = syntax);
    counting.read = count_reading;
    struct reply_rules rules = rules_of(&counting);
    struct reply_parser parser;
    reply_parser_init(&parser, &rules, count_part, NULL);
    size_t size = read_size = text_size = arguments_size = 0;
    bool is_fed = reply_parser_feed(&parser, span_of(start), &error) == OK;
    for (; size < REPLY_SIZE; size += strlen(middle))
        is_fed &= reply_parser_feed(&parser, span_of(middle), &error) == OK;
    cr_assert(is_fed && reply_parser_feed(&parser, span_of(end), &error) == OK);
    cr_assert(!ends || reply_parser_finish(&parser, &error) == OK);
    reply_parser_free(&parser);
    return size;
}

#define LIST_START "<|tool_call|>[{\"name\": \"put\", \"arguments\": {\"text\": \""

Test(effort, an_argument_may_be_full_of_what_ends_a_call)
{
    size_t size = parse(&list_call_syntax, LIST_START, "a[i] ", "\"}}]", true);
    cr_assert(arguments_size == size + strlen("{\"text\": \"\"}") && text_size == 0);
}

Test(effort, a_call_whose_end_was_passed_over_comes_before_the_reply_ends)
{
    static char end[REPLY_SIZE / 2];
    memset(end, 'x', sizeof end - 1);
    memcpy(end, (char[]){'"', '}', '}', ']'}, 4);
    parse(&list_call_syntax, LIST_START, "a[i] ", end, false);
    cr_assert(arguments_size > REPLY_SIZE && text_size == sizeof end - 5);
}

Test(effort, calls_that_are_opened_again_and_again_all_come_as_text)
{
    cr_assert_eq(parse(&parameter_call_syntax, "", "<tool_call><function=put><parameter=text>", "", true), text_size);
    cr_assert_eq(parse(&glm_call_syntax, "", "<tool_call>put<arg_key>text</arg_key><arg_value>", "", true), text_size);
}
