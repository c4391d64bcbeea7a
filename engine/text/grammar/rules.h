/* How a grammar is stored, and the rules that only this folder builds. A rule is made of earlier rules, so there are no
 * cycles. NO_TEXT never lies inside another rule, so whatever a rule begins can be finished. */
#pragma once

#include "engine/text/grammar/grammar.h"
#include "engine/text/grammar/interner.h"

enum { NO_TEXT, EMPTY_TEXT }; /* the first two rules */

enum rule_kind { RULE_CHOICE, RULE_SEQUENCE, RULE_REPEAT, RULE_BYTE, RULE_LITERAL, RULE_TEXT_THROUGH };

struct repeat {
    rule part;
    uint32_t least, most;
};

struct byte_set {
    uint32_t words[8];
};

struct rule_body {
    uint32_t kind;
    uint32_t size;   /* of `data`, in bytes */
    uint32_t data[]; /* rules, a repeat, a byte set or text */
};

enum { NESTING_LIMIT = 32 };

/* The large rules that many schemas need. Each is NO_TEXT until one does. */
struct stock {
    rule integer, number;
    const struct notation *notation; /* of the following */
    rule any[NESTING_LIMIT + 1];     /* value, by depth */
};

struct grammar {
    struct interner bodies; /* the note says whether the rule may be empty */
    uint64_t schema_steps;  /* the work that schemas have cost */
    struct stock stock;
    struct rule_body *draft; /* of the rule that is being added */
    size_t draft_capacity;
    bool failed;
};

static inline const struct rule_body *body_of(const struct grammar *grammar, rule id)
{
    return interned_key(&grammar->bodies, id);
}

static inline bool may_be_empty(const struct grammar *grammar, rule id)
{
    return id < grammar->bodies.count && grammar->bodies.entries[id].note;
}

static inline struct span body_text(const struct rule_body *body)
{
    return (struct span){(const char *)body->data, body->size};
}

static inline bool byte_set_has(const struct byte_set *set, uint8_t byte)
{
    return set->words[byte / 32] >> byte % 32 & 1;
}

static inline void byte_set_add(struct byte_set *set, uint8_t first, uint8_t last)
{
    for (unsigned byte = first; byte <= last; byte++)
        set->words[byte / 32] |= 1U << byte % 32;
}

rule grammar_byte(struct grammar *grammar, const struct byte_set *set);
rule grammar_optional(struct grammar *grammar, rule part);

/* Frees the list. */
rule grammar_choice_of(struct grammar *grammar, struct id_list *options);

/* For constants such as "0x[0-9a-f]|none": bytes, classes of bytes and alternatives, and no other notation. */
rule grammar_pattern(struct grammar *grammar, const char *pattern);

/* Byte order, for qsort(). */
int compare_spans(const void *left, const void *right);
size_t shared_start_size(struct span left, struct span right);
