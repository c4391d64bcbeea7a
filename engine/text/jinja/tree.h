/* A parsed template. Statements that are only another way to say something have no node of their own: a macro is the
 * assignment of a NODE_MACRO, a filter block prints a filtered NODE_CAPTURE, a call block passes a macro as `caller`.
 */
#pragma once

#include "engine/text/jinja/operators.h"

enum node_kind {
    /* Expressions */
    NODE_CONSTANT,    /* value */
    NODE_NAME,        /* value; as a macro's parameter, = right */
    NODE_LIST,        /* [items] */
    NODE_TUPLE,       /* (items) */
    NODE_DICT,        /* {items}, keys and values in turn */
    NODE_ATTRIBUTE,   /* left.value */
    NODE_ITEM,        /* left[right] */
    NODE_SLICE,       /* left[items], which are three */
    NODE_CALL,        /* left(items) */
    NODE_FILTER,      /* left | value(items), or left is value(items) */
    NODE_NOT,         /* not left */
    NODE_SIGN,        /* operation left */
    NODE_AND,         /* left and right */
    NODE_OR,          /* left or right */
    NODE_OPERATION,   /* left operation right */
    NODE_COMPARISON,  /* left, then each of items as: operation right */
    NODE_CONDITIONAL, /* left if test else right */
    NODE_CAPTURE,     /* what body prints */
    NODE_MACRO,       /* value(items) body */

    /* Arguments */
    NODE_KEYWORD,         /* value=left */
    NODE_SPREAD,          /* *left */
    NODE_SPREAD_KEYWORDS, /* **left */

    /* Statements */
    NODE_PRINT, /* left */
    NODE_DO,    /* left */
    NODE_SET,   /* left = right */
    NODE_IF,    /* if test: body, else otherwise */
    NODE_FOR,   /* for left in right if test: body, else otherwise */
    NODE_WITH,  /* with items, each a NODE_SET: body */
    NODE_BREAK,
    NODE_CONTINUE,
};

/* A macro takes these only if its body names them. */
enum { USES_VARARGS = 1, USES_KWARGS = 2, USES_CALLER = 4 };

struct node {
    enum node_kind kind;
    uint32_t line;
    struct value value;
    struct node *left, *right, *test;
    struct node *items, *body, *otherwise; /* chains, through `next` */
    struct node *next;
    union {
        enum operation operation;
        const struct builtin *builtin; /* NULL if unknown, which is an error only once it is reached */
        unsigned uses;
        bool is_recursive;
    };
};

/* The chain of statements, which lies in the work's pool. */
const struct node *jinja_parse(struct work *work, struct span source);
