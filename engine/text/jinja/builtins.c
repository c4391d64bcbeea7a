#include "engine/text/jinja/builtins.h"

static const struct builtin *find_in(const struct builtin *table, struct string name)
{
    for (int32_t first = string_at(name, 0); table->name; table++)
        if (table->name[0] == first && string_is(name, table->name))
            return table;
    return NULL;
}

const struct builtin *builtin_filter(struct string name)
{
    const struct builtin *found = find_in(jinja_value_filters, name);
    found = found ? found : find_in(jinja_text_filters, name);
    found = found ? found : find_in(jinja_layout_filters, name);
    return found ? found : find_in(jinja_sequence_filters, name);
}

const struct builtin *builtin_test(struct string name)
{
    return find_in(jinja_tests, name);
}

const struct builtin *builtin_global(struct string name)
{
    return find_in(jinja_globals, name);
}

const struct builtin *builtin_method(enum value_kind owner, struct string name)
{
    const struct builtin *found;
    switch (owner) {
    case STRING:
        found = find_in(jinja_search_methods, name);
        return found ? found : find_in(jinja_string_methods, name);
    case TUPLE:
    case RANGE:
        return string_is(name, "count") || string_is(name, "index") ? find_in(jinja_list_methods, name) : NULL;
    case LIST:
        return find_in(jinja_list_methods, name);
    case DICT:
        return find_in(jinja_dict_methods, name);
    case LOOP:
        return find_in(jinja_loop_methods, name);
    case CYCLER:
        return find_in(jinja_cycler_methods, name);
    default:
        return NULL;
    }
}

const struct builtin *builtin_known(struct work *work, const struct builtin *found, struct string name)
{
    if (!found)
        work_fail(work, "there is no filter or test named '%s'.", SHOWN(work, name));
    return found;
}

struct arguments arguments_after(const struct arguments *arguments, size_t count)
{
    struct arguments rest = {.named = arguments->named};
    if (count < arguments->positional.count) {
        rest.positional.items = arguments->positional.items + count;
        rest.positional.count = arguments->positional.count - count;
    }
    return rest;
}

struct value arguments_dict(struct work *work, const struct arguments *arguments)
{
    struct value dict = dict_new(work, DICT);
    dict_merge(work, dict.dict, &arguments->named);
    return dict;
}

static struct value named_argument(struct work *work, const struct arguments *arguments, struct span name)
{
    if (arguments->named.count == 0)
        return ABSENT_VALUE;
    return dict_get(work, &arguments->named, string_value(string_decode(work, name, 0)));
}

struct value builtin_call(struct work *work, const struct builtin *builtin, struct value self,
                          const struct arguments *arguments)
{
    work_descend(work);
    struct call call = {.work = work, .self = self, .variant = builtin->variant};
    const char *next = builtin->parameters;
    size_t count = 0, named_count = 0;
    for (; *next && *next != '*'; count++) {
        bool is_optional = *next == '?';
        struct span name = {next + is_optional, strcspn(next + is_optional, " ")};
        next = name.bytes + name.size + (name.bytes[name.size] == ' ');
        bool is_positional = count < arguments->positional.count;
        call.at[count] = is_positional ? list_at(&arguments->positional, count) : named_argument(work, arguments, name);
        named_count += !is_positional && call.at[count].kind != ABSENT;
        if (call.at[count].kind == ABSENT && !is_optional)
            work_fail(work, "'%s' needs the argument '%.*s'.", builtin->name, SPAN_SHOWN(name));
    }
    call.rest = arguments_after(arguments, count);
    if (*next != '*' && (call.rest.positional.count > 0 || named_count < arguments->named.count))
        work_fail(work, "'%s' got an argument too many; it takes (%s).", builtin->name, builtin->parameters);
    return builtin->run(&call);
}

struct value string_method(struct work *work, const char *name, struct string self, const struct value *arguments,
                           size_t count)
{
    struct arguments all = {.positional = {.items = (struct value *)arguments, .count = count}};
    return builtin_call(work, builtin_method(STRING, string_of(work, name)), string_value(self), &all);
}
