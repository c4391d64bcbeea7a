#include "engine/text/jinja/operators.h"

#include <math.h>

#include "engine/text/jinja/numbers.h"
#include "engine/text/jinja/spelling.h"

static int64_t product(struct work *work, int64_t a, int64_t b)
{
    int64_t result;
    if (__builtin_mul_overflow(a, b, &result))
        number_overflow(work);
    return result;
}

static int64_t integer_power(struct work *work, int64_t base, int64_t exponent)
{
    int64_t result = exponent % 2 ? base : 1;
    while ((exponent /= 2) > 0) {
        base = product(work, base, base);
        result = exponent % 2 ? product(work, result, base) : result;
    }
    return result;
}

static int64_t integer_arithmetic(struct work *work, enum operation operation, int64_t a, int64_t b)
{
    int64_t result;
    if (operation == ADD || operation == SUBTRACT) {
        if (operation == ADD ? __builtin_add_overflow(a, b, &result) : __builtin_sub_overflow(a, b, &result))
            number_overflow(work);
        return result;
    }
    if (operation == MULTIPLY)
        return product(work, a, b);
    if (operation == POWER)
        return integer_power(work, a, b);
    if (b == 0)
        work_fail(work, "it divides by zero.");
    if (b == -1) /* the processor traps on the lowest integer */
        return operation == MODULO ? 0 : product(work, a, b);
    bool rounds_down = a % b != 0 && (a < 0) != (b < 0);
    return operation == MODULO ? a % b + (rounds_down ? b : 0) : a / b - rounds_down;
}

static double real_arithmetic(struct work *work, enum operation operation, double a, double b)
{
    if (operation == ADD || operation == SUBTRACT)
        return operation == ADD ? a + b : a - b;
    if (operation == MULTIPLY)
        return a * b;
    if (operation == POWER ? a == 0 && b < 0 : b == 0)
        work_fail(work, "it divides by zero.");
    if (operation == POWER || operation == DIVIDE)
        return operation == POWER ? pow(a, b) : a / b;
    double rest = fmod(a, b);
    bool rounds_down = rest != 0 && (rest < 0) != (b < 0);
    if (operation == MODULO)
        return copysign(rounds_down ? rest + b : rest, b);
    return copysign(round((a - rest) / b) - rounds_down, a / b);
}

static struct value arithmetic(struct work *work, enum operation operation, struct value left, struct value right)
{
    if (is_whole(left) && is_whole(right) && operation != DIVIDE && (operation != POWER || right.integer >= 0))
        return integer_value(integer_arithmetic(work, operation, left.integer, right.integer));
    double a = value_real(work, left), b = value_real(work, right);
    return real_value(real_arithmetic(work, operation, a, b));
}

struct value value_negate(struct work *work, struct value number)
{
    return arithmetic(work, MULTIPLY, number, integer_value(-1));
}

static struct value add(struct work *work, struct value left, struct value right)
{
    if (!is_indexed(left) && !is_indexed(right))
        return arithmetic(work, ADD, left, right);
    if (left.kind != right.kind || left.kind == RANGE)
        value_refuse(work, is_indexed(left) ? right : left, value_kind_name(is_indexed(left) ? left : right));
    if (left.kind == STRING) {
        if (left.is_markup || right.is_markup) {
            left = value_escape(work, left);
            right = value_escape(work, right);
        }
        left.string = string_join(work, left.string, right.string);
        return left;
    }
    struct value sum = list_new(work, left.kind);
    list_reserve(work, sum.list, left.list->count + right.list->count);
    list_extend(work, sum.list, left.list);
    list_extend(work, sum.list, right.list);
    return sum;
}

static struct value repeat(struct work *work, struct value sequence, struct value times)
{
    int64_t count = value_integer(work, times) * (value_length(work, sequence) > 0);
    if (sequence.kind == STRING) {
        struct builder out = {.work = work};
        for (int64_t i = 0; i < count; i++)
            builder_add(&out, sequence.string);
        return built_value(&out);
    }
    struct value result = list_new(work, sequence.kind == TUPLE ? TUPLE : LIST);
    list_reserve(work, result.list, product(work, MAX(count, 0), (int64_t)sequence.list->count));
    for (int64_t i = 0; i < count; i++)
        list_extend(work, result.list, sequence.list);
    return result;
}

struct value value_operate(struct work *work, enum operation operation, struct value left, struct value right)
{
    switch (operation) {
    case ADD:
        return add(work, left, right);
    case MULTIPLY:
        if (is_indexed(left) || is_indexed(right))
            return is_indexed(left) ? repeat(work, left, right) : repeat(work, right, left);
        break;
    case MODULO:
        if (left.kind == STRING)
            return format_with_percent(work, left.string, right);
        break;
    case CONCATENATE:
        return string_value(string_join(work, value_text(work, left), value_text(work, right)));
    case EQUAL:
    case UNEQUAL:
        return boolean_value(value_equals(work, left, right) == (operation == EQUAL));
    case LESS:
    case AT_MOST:
        return boolean_value(value_is_less(work, left, right) ||
                             (operation == AT_MOST && value_equals(work, left, right)));
    case GREATER:
    case AT_LEAST:
        return value_operate(work, operation == GREATER ? LESS : AT_MOST, right, left);
    case WITHIN:
    case NOT_WITHIN:
        return boolean_value(value_contains(work, right, left) == (operation == WITHIN));
    default:
        break;
    }
    return arithmetic(work, operation, left, right);
}
