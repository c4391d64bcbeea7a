/* What the parsers of expressions and of statements share. */
#pragma once

#include "engine/text/jinja/lexer.h"
#include "engine/text/jinja/tree.h"

struct parser {
    struct work *work;
    const struct lexeme *next;
    unsigned uses; /* by the macro so far */
    bool is_in_loop;
};

/* A word is a name or a symbol. */
static inline bool lexeme_is(const struct lexeme *lexeme, const char *word)
{
    return (lexeme->kind == LEXEME_NAME || lexeme->kind == LEXEME_SYMBOL) && string_is(lexeme->source, word);
}

const struct lexeme *parser_advance(struct parser *parser);
bool parser_accept(struct parser *parser, const char *word);
void parser_expect(struct parser *parser, const char *word);
struct value parser_name(struct parser *parser);
_Noreturn void parser_refuse(struct parser *parser, const char *expected);

/* For loops over what commas separate: whether another item comes before `close`, which it takes. */
bool parser_has_item(struct parser *parser, const char *close, bool is_first);

struct node *parser_node(struct parser *parser, enum node_kind kind, struct node *left);

/* Adds to the end of a chain, and returns its new end. */
static inline struct node **chain_add(struct node **tail, struct node *node)
{
    *tail = node;
    return &node->next;
}

typedef struct node *parser_rule(struct parser *parser);

struct node *parser_expression(struct parser *parser);
/* Leaves a following `if` alone. */
struct node *parser_disjunction(struct parser *parser);
/* One item, or a tuple of several without brackets. */
struct node *parser_items(struct parser *parser, parser_rule *item);
/* What follows a `|`. */
struct node *parser_filter(struct parser *parser, struct node *input);
