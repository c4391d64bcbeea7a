/* Turns a schema into rules. Recursion is unrolled down to the nesting limit, where no array or object fits. That
 * bounds the output's depth, and since what cannot be finished there is NO_TEXT, it is never begun. */
#include <stdlib.h>

#include "engine/text/grammar/demands.h"
#include "engine/text/grammar/json_scalars.h"

enum {
    /* Past these, any value is let through. */
    CALL_LIMIT = 160,
    STEP_LIMIT = 1 << 19,
    GRAMMAR_BYTES_LIMIT = 16 * MIB,
};

struct compiler {
    struct grammar *grammar;
    const struct notation *notation;
    const json_t *root;
    struct interner compiled; /* the note is the rule plus one */
    rule character, comma, colon;
    unsigned call_count;
    bool is_lenient; /* a required property of the outermost object that nothing fits may have any value */
};

static rule compile(struct compiler *compiler, const struct demands *demands, uint32_t depth);
static rule any_value(struct compiler *compiler, uint32_t depth);

bool grammar_is_spent(const struct grammar *grammar)
{
    return grammar->schema_steps > STEP_LIMIT || interner_bytes(&grammar->bodies) > GRAMMAR_BYTES_LIMIT;
}

static rule enclosed(struct grammar *grammar, const char *brackets, rule content)
{
    return grammar_sequence(grammar, RULES(grammar_literal(grammar, (struct span){brackets, 1}), content,
                                           grammar_literal(grammar, (struct span){brackets + 1, 1})));
}

static rule compile_item(struct compiler *compiler, const struct demands *array, size_t index, uint32_t depth)
{
    struct demands item;
    demands_of_item(array, index, compiler->root, &item);
    rule value = compile(compiler, &item, depth + 1);
    return index ? grammar_sequence(compiler->grammar, RULES(compiler->comma, value)) : value;
}

static rule compile_array(struct compiler *compiler, const struct demands *demands, uint32_t depth)
{
    struct grammar *grammar = compiler->grammar;
    struct bounds count = demanded_count(demands, "minItems", "maxItems");
    if (count.least > count.most)
        return NO_TEXT;
    /* The first item always stands apart, as it has no comma. */
    int64_t apart = MIN(MAX((int64_t)demanded_prefix_size(demands), 1), count.most);
    rule rest = grammar_repeat(grammar, compile_item(compiler, demands, apart, depth), left_after(count.least, apart),
                               count.most == UNBOUNDED ? UNBOUNDED : count.most - apart);
    for (int64_t i = apart; i-- > 0;) {
        rest = grammar_sequence(grammar, RULES(compile_item(compiler, demands, i, depth), rest));
        if (i >= count.least)
            rest = grammar_optional(grammar, rest);
    }
    return enclosed(grammar, "[]", rest);
}

/* The members from some property to the end of an object: if none came before, and if some did. */
struct members {
    rule opening, following;
};

static struct members other_members(struct compiler *compiler, const struct demands *demands, const json_t *names,
                                    uint32_t depth)
{
    struct grammar *grammar = compiler->grammar;
    struct demands other;
    demands_of_property(demands, NULL, compiler->root, &other);
    if (other.is_impossible || !demands_invite_others(demands))
        return (struct members){EMPTY_TEXT, EMPTY_TEXT};
    rule value = compile(compiler, &other, depth + 1);
    rule key =
        compiler->notation->other_key(grammar, compiler->character, grammar_is_spent(compiler->grammar) ? NULL : names);
    rule member = grammar_sequence(grammar, RULES(key, compiler->colon, value));
    rule more = grammar_repeat(grammar, grammar_sequence(grammar, RULES(compiler->comma, member)), 0, UNBOUNDED);
    return (struct members){grammar_optional(grammar, grammar_sequence(grammar, RULES(member, more))), more};
}

static struct members prepend_member(struct compiler *compiler, rule member, bool is_required, struct members rest)
{
    struct grammar *grammar = compiler->grammar;
    rule opening = grammar_sequence(grammar, RULES(member, rest.following));
    rule following = grammar_sequence(grammar, RULES(compiler->comma, opening));
    if (is_required)
        return (struct members){opening, following};
    return (struct members){grammar_choice(grammar, RULES(opening, rest.opening)),
                            grammar_choice(grammar, RULES(following, rest.following))};
}

static rule compile_member(struct compiler *compiler, const struct demands *object, const char *name, bool is_required,
                           uint32_t depth)
{
    struct demands property;
    demands_of_property(object, name, compiler->root, &property);
    rule value = compile(compiler, &property, depth + 1);
    if (value == NO_TEXT && is_required && compiler->is_lenient && depth == 0)
        value = any_value(compiler, depth + 1);
    compiler->grammar->schema_steps += strlen(name) / 16;
    return grammar_sequence(compiler->grammar,
                            RULES(compiler->notation->key(compiler->grammar, name), compiler->colon, value));
}

static int compare_names(const void *left, const void *right)
{
    const char *a = *(const char *const *)left, *b = *(const char *const *)right;
    return strcasecmp(a, b) ? strcasecmp(a, b) : strcmp(a, b);
}

/* Takes over an object, and gives one with the keys in order; NULL if memory is short. */
static json_t *sorted(json_t *object)
{
    const char **keys = object ? calloc(json_object_size(object) + 1, sizeof *keys) : NULL;
    json_t *ordered = keys ? json_object() : NULL;
    size_t count = 0;
    for (void *at = json_object_iter(object); keys && at; at = json_object_iter_next(object, at))
        keys[count++] = json_object_iter_key(at);
    if (count)
        qsort((void *)keys, count, sizeof *keys, compare_names);
    for (size_t i = 0; i < count && ordered; i++) {
        if (json_object_set(ordered, keys[i], json_object_get(object, keys[i])) != 0) {
            json_decref(ordered);
            ordered = NULL;
        }
    }
    free((void *)keys);
    json_decref(object);
    return ordered;
}

static rule compile_object(struct compiler *compiler, const struct demands *demands, uint32_t depth)
{
    json_t *names = compiler->notation->sorts_keys ? sorted(demanded_names(demands)) : demanded_names(demands);
    struct id_list listed = {.failed = !names}; /* in pairs: a member, and whether it is required */
    const char *name;
    const json_t *is_required;
    compiler->grammar->schema_steps += json_object_size(names);
    json_object_foreach (names, name, is_required) {
        id_list_add(&listed, compile_member(compiler, demands, name, json_is_true(is_required), depth));
        id_list_add(&listed, json_is_true(is_required));
    }
    struct members members = other_members(compiler, demands, names, depth);
    for (uint32_t i = listed.count; i >= 2 && !listed.failed; i -= 2)
        members = prepend_member(compiler, listed.ids[i - 2], listed.ids[i - 1], members);
    free(listed.ids);
    json_decref(names);
    return listed.failed ? grammar_fail(compiler->grammar) : enclosed(compiler->grammar, "{}", members.opening);
}

static rule compile_string(struct compiler *compiler, const struct demands *demands)
{
    rule formatted;
    if (string_in_format(compiler->grammar, compiler->notation->quote,
                         json_string_value(demands_find(demands, "format")), &formatted))
        return formatted;
    struct bounds length = demanded_count(demands, "minLength", "maxLength");
    return compiler->notation->string(compiler->grammar, compiler->character, length.least, length.most);
}

static rule compile_number(struct compiler *compiler, const struct demands *demands, bool is_integer)
{
    struct grammar *grammar = compiler->grammar;
    struct bounds range = demanded_range(demands, is_integer);
    rule (*between)(struct grammar *, int64_t, int64_t) = is_integer ? integer_between : number_between;
    if (range.least != -INT64_MAX || range.most != INT64_MAX) {
        grammar->schema_steps += 64;
        return between(grammar, range.least, range.most);
    }
    rule *any = is_integer ? &grammar->stock.integer : &grammar->stock.number;
    if (*any == NO_TEXT)
        *any = between(grammar, range.least, range.most);
    return *any;
}

static rule compile_kinds(struct compiler *compiler, const struct demands *demands, uint32_t depth)
{
    struct grammar *grammar = compiler->grammar;
    unsigned kinds = demanded_kinds(demands);
    if (depth == NESTING_LIMIT)
        kinds &= ~(KIND_ARRAY | KIND_OBJECT);
    return grammar_choice(
        grammar, RULES(kinds & KIND_OBJECT ? compile_object(compiler, demands, depth) : NO_TEXT,
                       kinds & KIND_ARRAY ? compile_array(compiler, demands, depth) : NO_TEXT,
                       kinds & KIND_STRING ? compile_string(compiler, demands) : NO_TEXT,
                       kinds & KIND_INTEGER ? compile_number(compiler, demands, !(kinds & KIND_FRACTION)) : NO_TEXT,
                       kinds & KIND_BOOLEAN ? grammar_pattern(grammar, "true|false") : NO_TEXT,
                       kinds & KIND_NULL ? grammar_literal(grammar, span_of("null")) : NO_TEXT));
}

static rule any_value(struct compiler *compiler, uint32_t depth)
{
    static const struct demands none;
    struct stock *stock = &compiler->grammar->stock;
    if (stock->notation != compiler->notation)
        *stock = (struct stock){stock->integer, stock->number, .notation = compiler->notation};
    if (stock->any[depth] == NO_TEXT && !compiler->grammar->failed)
        stock->any[depth] = compile_kinds(compiler, &none, depth);
    return stock->any[depth];
}

/* Takes over the values. */
static rule compile_values(struct grammar *grammar, value_speller *spell, json_t *values)
{
    rule choice = values ? value_among(grammar, spell, values) : grammar_fail(grammar);
    json_decref(values);
    return choice;
}

static char *spell_bare(const json_t *word)
{
    return strdup(json_string_value(word));
}

rule grammar_word(struct grammar *grammar, const json_t *words)
{
    grammar->schema_steps += weight_of_values(words);
    json_t *strings = json_array();
    for (size_t i = 0; i < json_array_size(words); i++)
        if (json_is_string(json_array_get(words, i)) && json_array_append(strings, json_array_get(words, i)) != 0)
            grammar_fail(grammar);
    return compile_values(grammar, spell_bare, strings);
}

/* For demands with no branches left. Each is compiled once for each depth. */
static rule compile_decided(struct compiler *compiler, struct demands *demands, uint32_t depth)
{
    demands_condense(demands);
    if (!demands->count)
        return any_value(compiler, depth);
    uintptr_t key[DEMAND_LIMIT + 1] = {depth};
    memcpy(key + 1, demands->schemas, demands->count * sizeof *key);
    uint32_t id = intern(&compiler->compiled, key, (demands->count + 1) * sizeof *key);
    if (id == NO_ID)
        return grammar_fail(compiler->grammar);
    if (!compiler->compiled.entries[id].note) {
        compiler->grammar->schema_steps += demands_weight(demands);
        json_t *values;
        rule value = demanded_values(demands, &values)
                         ? compile_values(compiler->grammar, compiler->notation->spell, values)
                         : compile_kinds(compiler, demands, depth);
        if (json_is_true(demands_find(demands, "nullable")))
            value =
                grammar_choice(compiler->grammar, RULES(value, grammar_literal(compiler->grammar, span_of("null"))));
        compiler->compiled.entries[id].note = value + 1;
    }
    return compiler->compiled.entries[id].note - 1;
}

static rule compile_branches(struct compiler *compiler, const struct demands *demands, const json_t *branches,
                             uint32_t depth)
{
    struct id_list options = {0};
    for (size_t i = 0; i < json_array_size(branches); i++) {
        struct demands chosen = *demands;
        demands_add(&chosen, json_array_get(branches, i), compiler->root);
        id_list_add(&options, compile(compiler, &chosen, depth));
        if (grammar_is_spent(compiler->grammar)) {
            id_list_add(&options, any_value(compiler, depth));
            break;
        }
    }
    return grammar_choice_of(compiler->grammar, &options);
}

static rule compile(struct compiler *compiler, const struct demands *demands, uint32_t depth)
{
    if (demands->is_impossible)
        return NO_TEXT;
    compiler->grammar->schema_steps += demands->count;
    /* The outermost value keeps its type whatever came before, for the arguments of a call must be an object. */
    bool is_outermost = compiler->call_count == 0;
    if (!demands->count || compiler->call_count == CALL_LIMIT || (grammar_is_spent(compiler->grammar) && !is_outermost))
        return any_value(compiler, depth);
    struct demands rest = *demands;
    const json_t *branches = demands_next_branches(&rest);
    compiler->call_count++;
    rule value =
        branches ? compile_branches(compiler, &rest, branches, depth) : compile_decided(compiler, &rest, depth);
    compiler->call_count--;
    return value;
}

static rule compile_outermost(struct compiler *compiler, const json_t *schema)
{
    struct demands demands = {0};
    demands_add(&demands, schema, compiler->root);
    compiler->compiled = (struct interner){0};
    rule value = compile(compiler, &demands, 0);
    interner_destroy(&compiler->compiled);
    return value;
}

rule grammar_value(struct grammar *grammar, const struct notation *notation, const json_t *schema, const json_t *root)
{
    struct compiler compiler = {
        .grammar = grammar,
        .notation = notation,
        .root = root ? root : schema,
        .character = notation->character(grammar),
        .comma = grammar_literal(grammar, span_of(notation->comma)),
        .colon = grammar_literal(grammar, span_of(notation->colon)),
    };
    rule value = compile_outermost(&compiler, schema);
    compiler.is_lenient = true;
    if (value == NO_TEXT)
        value = compile_outermost(&compiler, schema);
    return value == NO_TEXT ? any_value(&compiler, 0) : value;
}

rule grammar_json(struct grammar *grammar, const json_t *schema, const json_t *root)
{
    return grammar_value(grammar, &json_notation, schema, root);
}
