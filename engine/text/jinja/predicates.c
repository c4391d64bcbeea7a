/* The tests that follow `is`. */
#include "engine/text/jinja/builtins.h"
#include "engine/text/jinja/operators.h"
#include "engine/text/jinja/spelling.h"

#define KIND(kind) (1 << (kind))

enum {
    SEQUENCES = KIND(UNDEFINED) | KIND(STRING) | KIND(LIST) | KIND(TUPLE) | KIND(RANGE) | KIND(DICT),
    ITERABLES = SEQUENCES | KIND(VIEW) | KIND(ITERATOR) | KIND(LOOP),
    CALLABLES = KIND(UNDEFINED) | KIND(LOOP) | KIND(MACRO) | KIND(FUNCTION),
    NUMBERS = KIND(BOOLEAN) | KIND(INTEGER) | KIND(REAL),
};

static struct value is_of_kind(struct call *call)
{
    return boolean_value(KIND(call->self.kind) & call->variant);
}

static struct value is_boolean(struct call *call)
{
    return boolean_value(call->self.kind == BOOLEAN && call->self.integer == call->variant);
}

static struct value leaves_remainder(struct call *call)
{
    struct value rest = value_operate(call->work, MODULO, call->self, value_or(call->at[0], integer_value(2)));
    return boolean_value(value_equals(call->work, rest, integer_value(call->variant)));
}

static struct value compares(struct call *call)
{
    return value_operate(call->work, call->variant, call->self, call->at[0]);
}

static struct value is_same(struct call *call)
{
    struct value a = call->self, b = call->at[0];
    if (a.kind != b.kind || a.kind == UNDEFINED)
        return boolean_value(false);
    if (has_list(a) || a.kind == DICT)
        return boolean_value(a.kind == DICT ? a.dict == b.dict : a.list == b.list);
    return boolean_value(value_equals(call->work, a, b));
}

static struct value is_in_case(struct call *call)
{
    return string_method(call->work, call->variant ? "isupper" : "islower", value_text(call->work, call->self), NULL,
                         0);
}

static struct value is_escaped(struct call *call)
{
    return boolean_value(call->self.is_markup);
}

static struct value names_builtin(struct call *call)
{
    return boolean_value(call->self.kind == STRING &&
                         (call->variant ? builtin_test : builtin_filter)(call->self.string));
}

const struct builtin jinja_tests[] = {
    {"defined", is_of_kind, "", ~KIND(UNDEFINED)},
    {"undefined", is_of_kind, "", KIND(UNDEFINED)},
    {"none", is_of_kind, "", KIND(NONE)},
    {"boolean", is_of_kind, "", KIND(BOOLEAN)},
    {"integer", is_of_kind, "", KIND(INTEGER)},
    {"float", is_of_kind, "", KIND(REAL)},
    {"number", is_of_kind, "", NUMBERS},
    {"string", is_of_kind, "", KIND(STRING)},
    {"mapping", is_of_kind, "", KIND(DICT)},
    {"sequence", is_of_kind, "", SEQUENCES},
    {"iterable", is_of_kind, "", ITERABLES},
    {"callable", is_of_kind, "", CALLABLES},
    {"true", is_boolean, "", true},
    {"false", is_boolean, "", false},
    {"odd", leaves_remainder, "", 1},
    {"even", leaves_remainder, "", 0},
    {"divisibleby", leaves_remainder, "num", 0},
    {"==", compares, "other", EQUAL},
    {"eq", compares, "other", EQUAL},
    {"equalto", compares, "other", EQUAL},
    {"!=", compares, "other", UNEQUAL},
    {"ne", compares, "other", UNEQUAL},
    {"<", compares, "other", LESS},
    {"lt", compares, "other", LESS},
    {"lessthan", compares, "other", LESS},
    {"<=", compares, "other", AT_MOST},
    {"le", compares, "other", AT_MOST},
    {">", compares, "other", GREATER},
    {"gt", compares, "other", GREATER},
    {"greaterthan", compares, "other", GREATER},
    {">=", compares, "other", AT_LEAST},
    {"ge", compares, "other", AT_LEAST},
    {"in", compares, "seq", WITHIN},
    {"sameas", is_same, "other", 0},
    {"lower", is_in_case, "", false},
    {"upper", is_in_case, "", true},
    {"escaped", is_escaped, "", 0},
    {"filter", names_builtin, "", false},
    {"test", names_builtin, "", true},
    {0},
};
