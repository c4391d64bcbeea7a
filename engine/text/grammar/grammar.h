/* Holds output to a grammar over bytes. A grammar is built from rules and never changes after that; a matcher follows
 * one text through it. Each belongs to one thread at a time. */
#pragma once

#include <jansson.h>

#include "engine/text/buffer.h"
#include "engine/text/tokenizer.h"

struct grammar;

typedef uint32_t rule;

#define UNBOUNDED UINT32_MAX

/* NULL if memory is short. A failure while building rules is remembered, and reported by matcher_create(). */
struct grammar *grammar_create(void);
void grammar_free(struct grammar *grammar);

/* Notes that memory was short. */
rule grammar_fail(struct grammar *grammar);

/* These copy what they are given. */
rule grammar_literal(struct grammar *grammar, struct span text);
rule grammar_sequence(struct grammar *grammar, const rule *parts, size_t count);
rule grammar_choice(struct grammar *grammar, const rule *options, size_t count);
rule grammar_repeat(struct grammar *grammar, rule part, uint32_t least, uint32_t most);

/* `grammar_sequence(grammar, RULES(a, b, c))` */
#define RULES(...) (const rule[]){__VA_ARGS__}, sizeof((const rule[]){__VA_ARGS__}) / sizeof(rule)

/* Any UTF-8 text up to and including the first `end`. */
rule grammar_text_through(struct grammar *grammar, struct span end);

/* Any of the strings in a list, as bare text. */
rule grammar_word(struct grammar *grammar, const json_t *words);

/* Whether schemas have taken all the work and memory that they may. Further ones are to be let through. */
bool grammar_is_spent(const struct grammar *grammar);

/* A JSON value that fits `schema`, with no white space around it; NULL allows any value. `root` is what "$ref" points
 * into. Keywords that cannot be enforced are let through, and so is a schema that nothing fits. The only white space
 * is one space after each comma and colon. docs/schemas.md has the details. */
rule grammar_json(struct grammar *grammar, const json_t *schema, const json_t *root);

/* The same for values that are written in another way. gemma-4's has no white space, keys that are bare and in
 * alphabetical order, and strings of any length that stand unescaped between two GEMMA_QUOTE. The compact one
 * is JSON with no white space and its keys in that order. */
struct notation;
extern const struct notation gemma_notation, compact_notation;
#define GEMMA_QUOTE "<|\"|>"
rule grammar_value(struct grammar *grammar, const struct notation *notation, const json_t *schema, const json_t *root);

/* A tokenizer's pieces, arranged for matching. It never changes, and serves all threads. */
struct token_tree;

/* `token_count` is the number of logits. The tokenizer outlives the tree. */
status token_tree_create(const struct tokenizer *tokenizer, uint32_t token_count, struct token_tree **tree,
                         struct error *error);
void token_tree_free(struct token_tree *tree);

struct matcher;

/* The grammar and the tree outlive the matcher. MISUSED if no text fits `start`, as with a choice among none. */
status matcher_create(const struct grammar *grammar, rule start, const struct token_tree *tree,
                      struct matcher **matcher, struct error *error);
void matcher_free(struct matcher *matcher);

/* Sets the logit of every token that may not come next to minus infinity; at least one stays. End tokens may come only
 * once the text is complete, and other control tokens only where a literal spells them. */
void matcher_mask(struct matcher *matcher, float *logits);

/* Moves on over the bytes. Returns false, and stays where it was, if the grammar does not allow them. */
bool matcher_accept(struct matcher *matcher, struct span bytes);

/* The bytes that every continuation starts with, up to 4 KiB; none if the text may end here. They may stop inside a
 * character, and last until the next call. */
struct span matcher_forced(struct matcher *matcher);

/* Whether the text is complete and nothing can follow it. */
bool matcher_is_finished(const struct matcher *matcher);
