#include "engine/text/jinja/parser.h"

const struct lexeme *parser_advance(struct parser *parser)
{
    const struct lexeme *lexeme = parser->next;
    parser->next = lexeme->next;
    parser->work->line = lexeme->line;
    return lexeme;
}

bool parser_accept(struct parser *parser, const char *word)
{
    bool is_next = lexeme_is(parser->next, word);
    if (is_next)
        parser_advance(parser);
    return is_next;
}

void parser_refuse(struct parser *parser, const char *expected)
{
    const struct lexeme *found = parser_advance(parser);
    if (found->kind == LEXEME_END)
        work_fail(parser->work, "the template ends where it needs %s.", expected);
    work_fail(parser->work, "'%s' stands where the template needs %s.", SHOWN(parser->work, found->source), expected);
}

void parser_expect(struct parser *parser, const char *word)
{
    if (parser_accept(parser, word))
        return;
    struct builder quoted = {.work = parser->work};
    builder_print(&quoted, 0, "'%s'", word);
    parser_refuse(parser, SHOWN(parser->work, builder_finish(&quoted)));
}

struct value parser_name(struct parser *parser)
{
    if (parser->next->kind != LEXEME_NAME)
        parser_refuse(parser, "a name");
    return parser_advance(parser)->value;
}

bool parser_has_item(struct parser *parser, const char *close, bool is_first)
{
    if (is_first || parser_accept(parser, ","))
        return !parser_accept(parser, close);
    parser_expect(parser, close);
    return false;
}

struct node *parser_node(struct parser *parser, enum node_kind kind, struct node *left)
{
    return WORK_NEW(parser->work, struct node, .kind = kind, .line = parser->work->line, .left = left);
}
