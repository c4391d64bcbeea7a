#include "engine/text/grammar/rules.h"

#include <stdlib.h>

#include "engine/text/unicode.h"

rule grammar_fail(struct grammar *grammar)
{
    grammar->failed = true;
    return NO_TEXT;
}

static bool allows_empty_text(const struct grammar *grammar, const struct rule_body *body)
{
    if (body->kind == RULE_REPEAT)
        return ((const struct repeat *)body->data)->least == 0;
    if (body->kind != RULE_CHOICE && body->kind != RULE_SEQUENCE)
        return false;
    size_t count = body->size / sizeof(rule), empty_count = 0;
    for (size_t i = 0; i < count; i++)
        empty_count += may_be_empty(grammar, body->data[i]);
    return body->kind == RULE_CHOICE ? empty_count > 0 : empty_count == count;
}

/* An empty body with room for `size` bytes; NULL if memory is short. */
static struct rule_body *begin_draft(struct grammar *grammar, enum rule_kind kind, size_t size)
{
    if (!grammar->draft || size > grammar->draft_capacity) {
        free(grammar->draft);
        grammar->draft = malloc(sizeof *grammar->draft + size);
        grammar->draft_capacity = size;
    }
    if (grammar->draft)
        *grammar->draft = (struct rule_body){.kind = kind};
    return grammar->draft;
}

static rule add_draft(struct grammar *grammar)
{
    rule id = intern(&grammar->bodies, grammar->draft, sizeof *grammar->draft + grammar->draft->size);
    if (id == NO_ID)
        return grammar_fail(grammar);
    grammar->bodies.entries[id].note = allows_empty_text(grammar, grammar->draft);
    return id;
}

static rule add_rule(struct grammar *grammar, enum rule_kind kind, const void *data, size_t size)
{
    struct rule_body *body = begin_draft(grammar, kind, size);
    if (!body)
        return grammar_fail(grammar);
    if (size)
        memcpy(body->data, data, size);
    body->size = size;
    return add_draft(grammar);
}

struct grammar *grammar_create(void)
{
    struct grammar *grammar = calloc(1, sizeof *grammar);
    if (!grammar)
        return NULL;
    add_rule(grammar, RULE_CHOICE, NULL, 0);   /* NO_TEXT */
    add_rule(grammar, RULE_SEQUENCE, NULL, 0); /* EMPTY_TEXT */
    return grammar;
}

void grammar_free(struct grammar *grammar)
{
    if (!grammar)
        return;
    interner_destroy(&grammar->bodies);
    free(grammar->draft);
    free(grammar);
}

rule grammar_literal(struct grammar *grammar, struct span text)
{
    return text.size ? add_rule(grammar, RULE_LITERAL, text.bytes, text.size) : EMPTY_TEXT;
}

rule grammar_text_through(struct grammar *grammar, struct span end)
{
    if (!end.size)
        return EMPTY_TEXT;
    return unicode_valid_size(end) == end.size ? add_rule(grammar, RULE_TEXT_THROUGH, end.bytes, end.size) : NO_TEXT;
}

rule grammar_byte(struct grammar *grammar, const struct byte_set *set)
{
    static const struct byte_set none;
    return memcmp(set, &none, sizeof none) == 0 ? NO_TEXT : add_rule(grammar, RULE_BYTE, set, sizeof *set);
}

/* `neutral` is the rule that makes no difference among the parts. */
static rule combine(struct grammar *grammar, enum rule_kind kind, rule neutral, const rule *parts, size_t count)
{
    struct rule_body *body = begin_draft(grammar, kind, count * sizeof(rule));
    if (!body)
        return grammar_fail(grammar);
    size_t kept_count = 0;
    for (size_t i = 0; i < count; i++)
        if (parts[i] != neutral)
            body->data[kept_count++] = parts[i];
    body->size = kept_count * sizeof(rule);
    return kept_count == 1 ? body->data[0] : add_draft(grammar);
}

rule grammar_sequence(struct grammar *grammar, const rule *parts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (parts[i] == NO_TEXT)
            return NO_TEXT;
    return combine(grammar, RULE_SEQUENCE, EMPTY_TEXT, parts, count);
}

rule grammar_choice(struct grammar *grammar, const rule *options, size_t count)
{
    return combine(grammar, RULE_CHOICE, NO_TEXT, options, count);
}

rule grammar_choice_of(struct grammar *grammar, struct id_list *options)
{
    rule choice = options->failed ? grammar_fail(grammar) : grammar_choice(grammar, options->ids, options->count);
    free(options->ids);
    return choice;
}

rule grammar_repeat(struct grammar *grammar, rule part, uint32_t least, uint32_t most)
{
    if (least > most || (part == NO_TEXT && least))
        return NO_TEXT;
    if (!most || part == NO_TEXT || part == EMPTY_TEXT)
        return EMPTY_TEXT;
    struct repeat repeat = {part, may_be_empty(grammar, part) ? 0 : least, most};
    return add_rule(grammar, RULE_REPEAT, &repeat, sizeof repeat);
}

rule grammar_optional(struct grammar *grammar, rule part)
{
    return grammar_repeat(grammar, part, 0, 1);
}

/* Reads a byte or a class, and moves past it. */
static rule read_pattern_byte(struct grammar *grammar, const char **pattern)
{
    const char *at = (*pattern)++;
    if (*at != '[')
        return grammar_literal(grammar, (struct span){at, 1});
    struct byte_set set = {0};
    for (at++; *at != ']'; at++) {
        uint8_t first = *at;
        if (at[1] == '-' && at[2] != ']')
            at += 2;
        byte_set_add(&set, first, *at);
    }
    *pattern = at + 1;
    return grammar_byte(grammar, &set);
}

rule grammar_pattern(struct grammar *grammar, const char *pattern)
{
    rule parts[16];
    size_t count = 0;
    while (*pattern && *pattern != '|' && count < COUNT_OF(parts))
        parts[count++] = read_pattern_byte(grammar, &pattern);
    rule first = grammar_sequence(grammar, parts, count);
    return *pattern ? grammar_choice(grammar, RULES(first, grammar_pattern(grammar, pattern + 1))) : first;
}

int compare_spans(const void *left, const void *right)
{
    const struct span *a = left, *b = right;
    int order = memcmp(a->bytes, b->bytes, MIN(a->size, b->size));
    return order ? order : (a->size > b->size) - (a->size < b->size);
}

size_t shared_start_size(struct span left, struct span right)
{
    size_t size = 0;
    while (size < left.size && size < right.size && left.bytes[size] == right.bytes[size])
        size++;
    return size;
}
