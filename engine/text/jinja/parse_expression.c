/* Expressions, from the tightest binding to the loosest. */
#include "engine/text/jinja/builtins.h"
#include "engine/text/jinja/parser.h"

static struct node *constant(struct parser *parser, struct value value)
{
    struct node *node = parser_node(parser, NODE_CONSTANT, NULL);
    node->value = value;
    return node;
}

static struct node *parse_name(struct parser *parser)
{
    if (parser_accept(parser, "true") || parser_accept(parser, "True"))
        return constant(parser, boolean_value(true));
    if (parser_accept(parser, "false") || parser_accept(parser, "False"))
        return constant(parser, boolean_value(false));
    if (parser_accept(parser, "none") || parser_accept(parser, "None"))
        return constant(parser, NONE_VALUE);
    parser->uses |= lexeme_is(parser->next, "varargs") * USES_VARARGS |
                    lexeme_is(parser->next, "kwargs") * USES_KWARGS | lexeme_is(parser->next, "caller") * USES_CALLER;
    struct node *node = constant(parser, parser_name(parser));
    node->kind = NODE_NAME;
    return node;
}

static struct node *parse_literal(struct parser *parser)
{
    if (parser->next->value.kind != STRING)
        return constant(parser, parser_advance(parser)->value);
    struct builder joined = {.work = parser->work};
    while (parser->next->kind == LEXEME_LITERAL && parser->next->value.kind == STRING)
        builder_add(&joined, parser_advance(parser)->value.string);
    return constant(parser, built_value(&joined));
}

static struct node *parse_display(struct parser *parser, enum node_kind kind, const char *close)
{
    struct node *node = parser_node(parser, kind, NULL), **tail = &node->items;
    while (parser_has_item(parser, close, tail == &node->items)) {
        tail = chain_add(tail, parser_expression(parser));
        if (kind == NODE_DICT) {
            parser_expect(parser, ":");
            tail = chain_add(tail, parser_expression(parser));
        }
    }
    return node;
}

static struct node *parse_primary(struct parser *parser)
{
    if (parser->next->kind == LEXEME_NAME)
        return parse_name(parser);
    if (parser->next->kind == LEXEME_LITERAL)
        return parse_literal(parser);
    if (parser_accept(parser, "["))
        return parse_display(parser, NODE_LIST, "]");
    if (parser_accept(parser, "{"))
        return parse_display(parser, NODE_DICT, "}");
    if (!parser_accept(parser, "("))
        parser_refuse(parser, "a value");
    struct node *node =
        lexeme_is(parser->next, ")") ? parser_node(parser, NODE_TUPLE, NULL) : parser_items(parser, parser_expression);
    parser_expect(parser, ")");
    return node;
}

static struct node *parse_argument(struct parser *parser)
{
    if (parser_accept(parser, "*"))
        return parser_node(parser, NODE_SPREAD, parser_expression(parser));
    if (parser_accept(parser, "**"))
        return parser_node(parser, NODE_SPREAD_KEYWORDS, parser_expression(parser));
    if (!lexeme_is(parser->next->next, "="))
        return parser_expression(parser);
    struct value name = parser_name(parser);
    parser_advance(parser);
    struct node *node = parser_node(parser, NODE_KEYWORD, parser_expression(parser));
    node->value = name;
    return node;
}

/* What follows a `(`. */
static struct node *parse_arguments(struct parser *parser, struct node *call)
{
    for (struct node **tail = &call->items; parser_has_item(parser, ")", tail == &call->items);)
        tail = chain_add(tail, parse_argument(parser));
    return call;
}

static struct node *parse_bound(struct parser *parser)
{
    bool is_left_out = lexeme_is(parser->next, ":") || lexeme_is(parser->next, "]");
    return is_left_out ? constant(parser, NONE_VALUE) : parser_expression(parser);
}

static struct node *parse_subscript(struct parser *parser, struct node *owner)
{
    struct node *node = parser_node(parser, NODE_ITEM, owner);
    node->right = lexeme_is(parser->next, ":") ? parse_bound(parser) : parser_items(parser, parser_expression);
    if (parser_accept(parser, ":")) {
        node->kind = NODE_SLICE;
        struct node **tail = chain_add(&node->items, node->right);
        tail = chain_add(tail, parse_bound(parser));
        parser_accept(parser, ":");
        chain_add(tail, parse_bound(parser));
    }
    parser_expect(parser, "]");
    return node;
}

static struct node *parse_attribute(struct parser *parser, struct node *owner)
{
    struct node *node = parser_node(parser, parser->next->value.kind == INTEGER ? NODE_ITEM : NODE_ATTRIBUTE, owner);
    if (node->kind == NODE_ITEM)
        node->right = parse_literal(parser);
    else
        node->value = parser_name(parser);
    return node;
}

static struct node *parse_postfixes(struct parser *parser, struct node *node)
{
    for (;;) {
        if (parser_accept(parser, "."))
            node = parse_attribute(parser, node);
        else if (parser_accept(parser, "["))
            node = parse_subscript(parser, node);
        else if (parser_accept(parser, "("))
            node = parse_arguments(parser, parser_node(parser, NODE_CALL, node));
        else
            return node;
    }
}

static struct node *parse_builtin(struct parser *parser, struct node *input,
                                  const struct builtin *(*find)(struct string name))
{
    struct node *node = parser_node(parser, NODE_FILTER, input);
    node->value = parser_name(parser);
    node->builtin = find(node->value.string);
    return node;
}

struct node *parser_filter(struct parser *parser, struct node *input)
{
    struct node *node = parse_builtin(parser, input, builtin_filter);
    return parser_accept(parser, "(") ? parse_arguments(parser, node) : node;
}

/* A test may take one argument without brackets, as in `is divisibleby 3`. */
static bool starts_bare_argument(const struct lexeme *next)
{
    if (next->kind == LEXEME_NAME)
        return !lexeme_is(next, "else") && !lexeme_is(next, "or") && !lexeme_is(next, "and");
    return next->kind == LEXEME_LITERAL || lexeme_is(next, "[") || lexeme_is(next, "{");
}

static struct node *parse_test(struct parser *parser, struct node *input)
{
    bool is_negated = parser_accept(parser, "not");
    struct node *node = parse_builtin(parser, input, builtin_test);
    if (parser_accept(parser, "("))
        parse_arguments(parser, node);
    else if (starts_bare_argument(parser->next))
        node->items = parse_postfixes(parser, parse_primary(parser));
    return is_negated ? parser_node(parser, NODE_NOT, node) : node;
}

static struct node *parse_signed(struct parser *parser)
{
    work_descend(parser->work);
    bool is_minus = parser_accept(parser, "-");
    if (!is_minus && !parser_accept(parser, "+"))
        return parse_postfixes(parser, parse_primary(parser));
    struct node *node = parser_node(parser, NODE_SIGN, parse_signed(parser));
    node->operation = is_minus ? SUBTRACT : ADD;
    return node;
}

static struct node *parse_filtered(struct parser *parser)
{
    for (struct node *node = parse_signed(parser);;) {
        if (parser_accept(parser, "|"))
            node = parser_filter(parser, node);
        else if (parser_accept(parser, "is"))
            node = parse_test(parser, node);
        else if (parser_accept(parser, "("))
            node = parse_arguments(parser, parser_node(parser, NODE_CALL, node));
        else
            return node;
    }
}

enum level { COMPARING, ADDING, CONCATENATING, MULTIPLYING, RAISING };

/* Takes an operator of that level, if one is next. Returns a node that lacks its operands. */
static struct node *accept_operator(struct parser *parser, enum level level)
{
    static const struct {
        const char *word;
        enum level level;
        enum operation operation;
    } operators[] = {
        {"==", COMPARING, EQUAL},   {"!=", COMPARING, UNEQUAL},        {"<", COMPARING, LESS},
        {"<=", COMPARING, AT_MOST}, {">", COMPARING, GREATER},         {">=", COMPARING, AT_LEAST},
        {"in", COMPARING, WITHIN},  {"not", COMPARING, NOT_WITHIN},    {"+", ADDING, ADD},
        {"-", ADDING, SUBTRACT},    {"~", CONCATENATING, CONCATENATE}, {"*", MULTIPLYING, MULTIPLY},
        {"/", MULTIPLYING, DIVIDE}, {"//", MULTIPLYING, FLOOR_DIVIDE}, {"%", MULTIPLYING, MODULO},
        {"**", RAISING, POWER},
    };
    for (size_t i = 0; i < COUNT_OF(operators); i++) {
        if (operators[i].level != level || !parser_accept(parser, operators[i].word))
            continue;
        if (operators[i].operation == NOT_WITHIN)
            parser_expect(parser, "in");
        struct node *node = parser_node(parser, NODE_OPERATION, NULL);
        node->operation = operators[i].operation;
        return node;
    }
    return NULL;
}

static struct node *parse_arithmetic(struct parser *parser, enum level level)
{
    if (level > RAISING)
        return parse_filtered(parser);
    struct node *left = parse_arithmetic(parser, level + 1);
    for (struct node *node; (node = accept_operator(parser, level)); left = node) {
        node->left = left;
        node->right = parse_arithmetic(parser, level + 1);
    }
    return left;
}

static struct node *parse_comparison(struct parser *parser)
{
    struct node *left = parse_arithmetic(parser, ADDING), *links = NULL, **tail = &links;
    for (struct node *link; (link = accept_operator(parser, COMPARING)); tail = chain_add(tail, link))
        link->right = parse_arithmetic(parser, ADDING);
    if (!links)
        return left;
    struct node *node = parser_node(parser, NODE_COMPARISON, left);
    node->items = links;
    return node;
}

static struct node *parse_negation(struct parser *parser)
{
    work_descend(parser->work);
    return parser_accept(parser, "not") ? parser_node(parser, NODE_NOT, parse_negation(parser))
                                        : parse_comparison(parser);
}

static struct node *parse_logic(struct parser *parser, const char *word, enum node_kind kind, parser_rule *operand)
{
    struct node *node = operand(parser);
    while (parser_accept(parser, word)) {
        node = parser_node(parser, kind, node);
        node->right = operand(parser);
    }
    return node;
}

static struct node *parse_conjunction(struct parser *parser)
{
    return parse_logic(parser, "and", NODE_AND, parse_negation);
}

struct node *parser_disjunction(struct parser *parser)
{
    return parse_logic(parser, "or", NODE_OR, parse_conjunction);
}

struct node *parser_expression(struct parser *parser)
{
    struct node *node = parser_disjunction(parser);
    while (parser_accept(parser, "if")) {
        node = parser_node(parser, NODE_CONDITIONAL, node);
        node->test = parser_disjunction(parser);
        node->right = parser_accept(parser, "else") ? parser_expression(parser) : constant(parser, UNDEFINED_VALUE);
    }
    return node;
}

static bool ends_items(const struct lexeme *next)
{
    return next->kind == LEXEME_CLOSE || lexeme_is(next, ")") || lexeme_is(next, "in") || lexeme_is(next, "recursive");
}

struct node *parser_items(struct parser *parser, parser_rule *item)
{
    struct node *first = item(parser);
    if (!lexeme_is(parser->next, ","))
        return first;
    struct node *tuple = parser_node(parser, NODE_TUPLE, NULL), **tail = chain_add(&tuple->items, first);
    while (parser_accept(parser, ",") && !ends_items(parser->next))
        tail = chain_add(tail, item(parser));
    return tuple;
}
