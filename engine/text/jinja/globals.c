/* The global functions of jinja2, and the two that transformers adds. */
#include "engine/text/jinja/access.h"
#include "engine/text/jinja/interpreter.h"
#include "engine/text/jinja/spelling.h"

static struct value make_range(struct call *call)
{
    int64_t first = value_integer(call->work, call->at[0]);
    if (call->at[1].kind == ABSENT)
        return range_value(call->work, (struct range){0, first, 1});
    return range_value(call->work,
                       (struct range){first, value_integer(call->work, call->at[1]), integer_or(call, 2, 1)});
}

static struct value make_dict(struct call *call)
{
    struct value dict = dict_new(call->work, call->variant);
    for (size_t i = 0; i < call->rest.positional.count; i++)
        dict_update(call->work, dict.dict, list_at(&call->rest.positional, i));
    dict_merge(call->work, dict.dict, &call->rest.named);
    return dict;
}

static struct value make_cycler(struct call *call)
{
    if (call->rest.positional.count == 0)
        work_fail(call->work, "cycler() needs something to cycle through.");
    struct value cycler = list_new(call->work, CYCLER);
    list_append(call->work, cycler.list, integer_value(1));
    list_extend(call->work, cycler.list, &call->rest.positional);
    return cycler;
}

static struct value cycler_next(struct call *call)
{
    struct list *list = call->self.list;
    int64_t position = list->items[0].integer;
    list->items[0].integer = position % (int64_t)(list->count - 1) + 1;
    return list->items[position];
}

static struct value cycler_reset(struct call *call)
{
    call->self.list->items[0].integer = 1;
    return NONE_VALUE;
}

/* A joiner is a method of a pair: what it gives next, and what it gives ever after. */
static struct value joiner_next(struct call *call)
{
    struct value *pair = call->self.list->items, next = pair[0];
    pair[0] = pair[1];
    return next;
}

static struct value make_joiner(struct call *call)
{
    static const struct builtin joiner = {"joiner", joiner_next, "", 0};
    struct value separator = value_or(call->at[0], string_value(string_of(call->work, ", ")));
    struct value *pair = work_take(call->work, 1, sizeof *pair);
    *pair = list_pair(call->work, string_value((struct string){0}), separator);
    return (struct value){.kind = FUNCTION, .function = {&joiner, pair}};
}

static struct value raise_exception(struct call *call)
{
    struct work *work = call->work;
    work_end(work, MISUSE(work->error, "%s", string_utf8(work, value_text(work, call->at[0]), 2000)));
}

static struct value strftime_now(struct call *call)
{
    struct work *work = call->work;
    char text[1024];
    struct string format = value_string(work, call->at[0]);
    if (format.size > sizeof text / 4)
        work_fail(work, "the format of a date can have at most %zu characters.", sizeof text / 4);
    struct tm now = {0};
    localtime_r(&CONTAINER_OF(work, struct render, work)->now, &now);
    work_spend(work, sizeof text);
    size_t size = strftime(text, sizeof text, string_utf8(work, format, format.size), &now);
    return string_value(string_decode(work, (struct span){text, size}, string_mark(format)));
}

const struct builtin jinja_cycler_methods[] = {
    {"next", cycler_next, "", 0},
    {"reset", cycler_reset, "", 0},
    {0},
};

const struct builtin jinja_globals[] = {
    {"range", make_range, "start ?stop ?step", 0},
    {"dict", make_dict, "*", DICT},
    {"namespace", make_dict, "*", NAMESPACE},
    {"cycler", make_cycler, "*", 0},
    {"joiner", make_joiner, "?sep", 0},
    {"raise_exception", raise_exception, "message", 0},
    {"strftime_now", strftime_now, "format", 0},
    {0},
};
