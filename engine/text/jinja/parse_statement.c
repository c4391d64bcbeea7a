/* Statements. Each rule starts after its keyword, and stops before the close of its last tag. */
#include "engine/text/jinja/parser.h"

static struct node *parse_statements(struct parser *parser);

static void expect_close(struct parser *parser)
{
    if (parser->next->kind != LEXEME_CLOSE)
        parser_refuse(parser, "the end of the tag");
    parser_advance(parser);
}

/* From the close of a tag up to the keyword that ends or divides its block. */
static struct node *parse_body(struct parser *parser)
{
    parser_accept(parser, ":");
    expect_close(parser);
    struct node *body = parse_statements(parser);
    parser_advance(parser);
    return body;
}

static struct node *parse_block(struct parser *parser, const char *end)
{
    struct node *body = parse_body(parser);
    parser_expect(parser, end);
    return body;
}

static struct node *parse_target(struct parser *parser)
{
    work_descend(parser->work);
    if (parser_accept(parser, "(")) {
        struct node *targets = parser_items(parser, parse_target);
        parser_expect(parser, ")");
        return targets;
    }
    struct node *node = parser_node(parser, NODE_NAME, NULL);
    node->value = parser_name(parser);
    if (parser_accept(parser, ".")) {
        node = parser_node(parser, NODE_ATTRIBUTE, node);
        node->value = parser_name(parser);
    }
    return node;
}

static struct node *parse_if(struct parser *parser)
{
    struct node *first = NULL, **rest = &first;
    do {
        struct node *branch = *rest = parser_node(parser, NODE_IF, NULL);
        branch->test = parser_items(parser, parser_expression);
        branch->body = parse_body(parser);
        rest = &branch->otherwise;
    } while (parser_accept(parser, "elif"));
    if (parser_accept(parser, "else"))
        *rest = parse_body(parser);
    parser_expect(parser, "endif");
    return first;
}

static struct node *parse_for(struct parser *parser)
{
    struct node *node = parser_node(parser, NODE_FOR, parser_items(parser, parse_target));
    parser_expect(parser, "in");
    node->right = parser_items(parser, parser_disjunction);
    if (parser_accept(parser, "if"))
        node->test = parser_expression(parser);
    node->is_recursive = parser_accept(parser, "recursive");
    bool was_in_loop = parser->is_in_loop;
    parser->is_in_loop = true;
    node->body = parse_body(parser);
    parser->is_in_loop = was_in_loop && !node->is_recursive;
    if (parser_accept(parser, "else"))
        node->otherwise = parse_body(parser);
    parser->is_in_loop = was_in_loop;
    parser_expect(parser, "endfor");
    return node;
}

/* Any further filters for `filtered`, then the block that is the input to them all. */
static struct node *parse_capture(struct parser *parser, struct node *capture, struct node *filtered, const char *end)
{
    while (parser_accept(parser, "|"))
        filtered = parser_filter(parser, filtered);
    capture->body = parse_block(parser, end);
    return filtered;
}

static struct node *parse_set(struct parser *parser)
{
    struct node *node = parser_node(parser, NODE_SET, parser_items(parser, parse_target));
    if (parser_accept(parser, "=")) {
        node->right = parser_items(parser, parser_expression);
    } else {
        struct node *capture = parser_node(parser, NODE_CAPTURE, NULL);
        node->right = parse_capture(parser, capture, capture, "endset");
    }
    return node;
}

static struct node *parse_filter(struct parser *parser)
{
    struct node *capture = parser_node(parser, NODE_CAPTURE, NULL);
    return parser_node(parser, NODE_PRINT, parse_capture(parser, capture, parser_filter(parser, capture), "endfilter"));
}

/* What follows a `(`. */
static void parse_parameters(struct parser *parser, struct node *macro)
{
    for (struct node **tail = &macro->items; parser_has_item(parser, ")", !macro->items);) {
        struct node *parameter = parser_node(parser, NODE_NAME, NULL);
        parameter->value = parser_name(parser);
        if (parser_accept(parser, "="))
            parameter->right = parser_expression(parser);
        tail = chain_add(tail, parameter);
    }
}

static void parse_macro_body(struct parser *parser, struct node *macro, const char *end)
{
    struct parser inner = {.work = parser->work, .next = parser->next};
    macro->body = parse_block(&inner, end);
    macro->uses = inner.uses;
    parser->uses |= inner.uses;
    parser->next = inner.next;
}

static struct node *parse_macro(struct parser *parser)
{
    struct node *node = parser_node(parser, NODE_SET, parser_node(parser, NODE_NAME, NULL));
    node->right = parser_node(parser, NODE_MACRO, NULL);
    node->left->value = node->right->value = parser_name(parser);
    parser_expect(parser, "(");
    parse_parameters(parser, node->right);
    parse_macro_body(parser, node->right, "endmacro");
    return node;
}

static struct node *parse_call(struct parser *parser)
{
    struct node *macro = parser_node(parser, NODE_MACRO, NULL), *keyword = parser_node(parser, NODE_KEYWORD, macro);
    macro->value = keyword->value = string_value(string_of(parser->work, "caller"));
    if (parser_accept(parser, "("))
        parse_parameters(parser, macro);
    struct node *node = parser_node(parser, NODE_PRINT, parser_expression(parser));
    if (node->left->kind != NODE_CALL)
        work_fail(parser->work, "a call block needs a call.");
    keyword->next = node->left->items;
    node->left->items = keyword;
    parse_macro_body(parser, macro, "endcall");
    return node;
}

static struct node *parse_with(struct parser *parser)
{
    struct node *node = parser_node(parser, NODE_WITH, NULL), **tail = &node->items;
    while (parser->next->kind != LEXEME_CLOSE) {
        if (node->items)
            parser_expect(parser, ",");
        struct node *binding = parser_node(parser, NODE_SET, parser_items(parser, parse_target));
        parser_expect(parser, "=");
        binding->right = parser_expression(parser);
        tail = chain_add(tail, binding);
    }
    node->body = parse_block(parser, "endwith");
    return node;
}

/* transformers marks the assistant's text with this, for training. All that remains of it is a scope. */
static struct node *parse_generation(struct parser *parser)
{
    struct node *node = parser_node(parser, NODE_WITH, NULL);
    node->body = parse_block(parser, "endgeneration");
    return node;
}

static struct node *parse_print(struct parser *parser)
{
    return parser_node(parser, NODE_PRINT, parser_items(parser, parser_expression));
}

static struct node *parse_do(struct parser *parser)
{
    return parser_node(parser, NODE_DO, parser_items(parser, parser_expression));
}

static struct node *parse_jump(struct parser *parser, enum node_kind kind)
{
    if (!parser->is_in_loop)
        work_fail(parser->work, "break and continue belong in a loop.");
    return parser_node(parser, kind, NULL);
}

static struct node *parse_statement(struct parser *parser)
{
    static const struct {
        const char *keyword;
        parser_rule *parse;
    } rules[] = {
        {"if", parse_if},         {"for", parse_for},
        {"set", parse_set},       {"macro", parse_macro},
        {"call", parse_call},     {"with", parse_with},
        {"filter", parse_filter}, {"print", parse_print},
        {"do", parse_do},         {"generation", parse_generation},
    };
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        if (parser_accept(parser, rules[i].keyword))
            return rules[i].parse(parser);
    if (parser_accept(parser, "break"))
        return parse_jump(parser, NODE_BREAK);
    if (parser_accept(parser, "continue"))
        return parse_jump(parser, NODE_CONTINUE);
    parser_refuse(parser, "a statement that chat templates can use");
}

static bool ends_body(const struct lexeme *lexeme)
{
    const struct lexeme *keyword = lexeme->next;
    if (lexeme->kind != LEXEME_STATEMENT)
        return lexeme->kind == LEXEME_END;
    return string_has_ascii_at(keyword->source, 0, "end") || lexeme_is(keyword, "else") || lexeme_is(keyword, "elif");
}

static struct node *parse_statements(struct parser *parser)
{
    work_descend(parser->work);
    struct node *first = NULL, **tail = &first;
    while (!ends_body(parser->next)) {
        const struct lexeme *start = parser_advance(parser);
        if (start->kind == LEXEME_TEXT) {
            struct node *text = parser_node(parser, NODE_CONSTANT, NULL);
            text->value = start->value;
            tail = chain_add(tail, parser_node(parser, NODE_PRINT, text));
        } else {
            tail = chain_add(tail, start->kind == LEXEME_PRINT ? parse_print(parser) : parse_statement(parser));
            expect_close(parser);
        }
    }
    return first;
}

const struct node *jinja_parse(struct work *work, struct span source)
{
    struct parser parser = {.work = work, .next = jinja_lex(work, source)};
    const struct node *body = parse_statements(&parser);
    if (parser_advance(&parser)->kind != LEXEME_END)
        work_fail(work, "'%s' belongs to no open block.", SHOWN(work, parser.next->source));
    return body;
}
