/* The for statement and its `loop`. */
#include "engine/text/jinja/interpreter.h"

struct loop {
    struct render *render;
    const struct node *statement;
    struct scope *outer, *test_scope;
    const struct list *source, *items; /* the same, unless a test picks the items */
    struct list picked;
    size_t tested_count, index;
    int64_t depth;
    struct value last_seen; /* by changed() */
};

/* Tests no more items than it must, since the body may change what the test says of the later ones. */
static bool has_item(struct loop *loop, size_t index)
{
    const struct node *statement = loop->statement;
    while (statement->test && index >= loop->picked.count && loop->tested_count < loop->source->count) {
        struct value item = list_at(loop->source, loop->tested_count++);
        render_assign(loop->render, loop->test_scope, statement->left, item);
        if (value_is_true(render_evaluate(loop->render, loop->test_scope, statement->test)))
            list_append(&loop->render->work, &loop->picked, item);
    }
    return index < loop->items->count;
}

void loop_run(struct render *render, struct scope *scope, const struct node *statement, struct value items,
              int64_t depth)
{
    struct work *work = &render->work;
    struct loop *loop =
        WORK_NEW(work, struct loop, .render = render, .statement = statement, .outer = scope, .depth = depth);
    loop->source = value_items(work, items);
    loop->items = statement->test ? &loop->picked : loop->source;
    loop->test_scope = statement->test ? scope_within(render, scope) : NULL;

    struct scope *turn = scope_within(render, scope);
    bool has_finished_a_turn = false, is_broken = false; /* jinja2 runs `else` unless a turn reached its end */
    for (size_t index = 0; !is_broken && has_item(loop, index); index++) {
        loop->index = index;
        dict_clear(&turn->names);
        dict_set(work, &turn->names, render->loop_name, (struct value){.kind = LOOP, .loop = loop});
        render_assign(render, turn, statement->left, list_at(loop->items, index));
        render_execute(render, turn, statement->body);
        has_finished_a_turn |= render->flow == FLOWING;
        is_broken = render->flow == BREAKING;
        render->flow = FLOWING;
    }
    if (!has_finished_a_turn && statement->otherwise)
        render_execute(render, scope_within(render, scope), statement->otherwise);
}

struct value loop_recurse(struct loop *loop, const struct arguments *arguments)
{
    struct render *render = loop->render;
    if (!loop->statement->is_recursive || arguments->positional.count != 1)
        work_fail(&render->work, "loop() takes one list, in a loop that is marked recursive.");
    struct builder captured = {.work = &render->work}, *outer = render->out;
    render->out = &captured;
    loop_run(render, loop->outer, loop->statement, list_at(&arguments->positional, 0), loop->depth + 1);
    render->out = outer;
    return built_value(&captured);
}

static int64_t length_of(struct loop *loop)
{
    has_item(loop, SIZE_MAX);
    return (int64_t)loop->items->count;
}

struct value loop_attribute(struct loop *loop, struct string name)
{
    int64_t index = (int64_t)loop->index;
    if (string_is(name, "index0") || string_is(name, "index"))
        return integer_value(index + string_is(name, "index"));
    if (string_is(name, "first"))
        return boolean_value(index == 0);
    if (string_is(name, "last"))
        return boolean_value(!has_item(loop, index + 1));
    if (string_is(name, "length"))
        return integer_value(length_of(loop));
    if (string_is(name, "revindex0") || string_is(name, "revindex"))
        return integer_value(length_of(loop) - index - string_is(name, "revindex0"));
    if (string_is(name, "depth0") || string_is(name, "depth"))
        return integer_value(loop->depth + string_is(name, "depth"));
    if (string_is(name, "previtem") && index > 0 && has_item(loop, index - 1))
        return list_at(loop->items, index - 1);
    if (string_is(name, "nextitem") && has_item(loop, index + 1))
        return list_at(loop->items, index + 1);
    return ABSENT_VALUE;
}

static struct value cycle(struct call *call)
{
    const struct list *choices = &call->rest.positional;
    if (choices->count == 0)
        work_fail(call->work, "loop.cycle() needs something to cycle through.");
    return list_at(choices, call->self.loop->index % choices->count);
}

static struct value changed(struct call *call)
{
    struct value before = call->self.loop->last_seen;
    call->self.loop->last_seen = list_copy(call->work, TUPLE, &call->rest.positional);
    return boolean_value(!value_equals(call->work, before, call->self.loop->last_seen));
}

const struct builtin jinja_loop_methods[] = {
    {"cycle", cycle, "*", 0},
    {"changed", changed, "*", 0},
    {0},
};
