/* Statements, and the calling of macros. */
#include "engine/text/jinja/interpreter.h"
#include "engine/text/jinja/spelling.h"

static void unpack(struct render *render, struct scope *scope, const struct node *targets, struct value value)
{
    work_descend(&render->work);
    const struct list *items = value_items(&render->work, value);
    size_t count = 0;
    for (const struct node *target = targets; target; target = target->next, count++)
        if (count < items->count)
            render_assign(render, scope, target, list_at(items, count));
    if (count != items->count)
        work_fail(&render->work, "%zu values cannot be unpacked into %zu names.", items->count, count);
}

void render_assign(struct render *render, struct scope *scope, const struct node *target, struct value value)
{
    work_spend(&render->work, 1);
    if (target->kind == NODE_NAME) {
        dict_set(&render->work, &scope->names, target->value, value);
    } else if (target->kind == NODE_TUPLE) {
        unpack(render, scope, target->items, value);
    } else {
        struct value owner = render_evaluate(render, scope, target->left);
        if (owner.kind != NAMESPACE)
            value_refuse(&render->work, owner, "a namespace");
        dict_set(&render->work, owner.dict, target->value, value);
    }
}

static void execute_if(struct render *render, struct scope *scope, const struct node *branch)
{
    bool holds = value_is_true(render_evaluate(render, scope, branch->test));
    render_execute(render, scope, holds ? branch->body : branch->otherwise);
}

static void execute_with(struct render *render, struct scope *scope, const struct node *node)
{
    struct scope *inner = scope_within(render, scope);
    for (const struct node *binding = node->items; binding; binding = binding->next)
        render_assign(render, inner, binding->left, render_evaluate(render, scope, binding->right));
    render_execute(render, inner, node->body);
}

/* A break within a set or filter block abandons the block's statement too. */
static void execute_simple(struct render *render, struct scope *scope, const struct node *node)
{
    struct value value = render_evaluate(render, scope, node->kind == NODE_SET ? node->right : node->left);
    if (render->flow != FLOWING)
        return;
    if (node->kind == NODE_SET)
        render_assign(render, scope, node->left, value);
    else if (node->kind == NODE_PRINT)
        builder_add(render->out, value_text(&render->work, value));
}

void render_execute(struct render *render, struct scope *scope, const struct node *statements)
{
    work_descend(&render->work);
    for (const struct node *node = statements; node && render->flow == FLOWING; node = node->next) {
        if (node->kind == NODE_IF)
            execute_if(render, scope, node);
        else if (node->kind == NODE_FOR)
            loop_run(render, scope, node, render_evaluate(render, scope, node->right), 0);
        else if (node->kind == NODE_WITH)
            execute_with(render, scope, node);
        else if (node->kind == NODE_BREAK || node->kind == NODE_CONTINUE)
            render->flow = node->kind == NODE_BREAK ? BREAKING : CONTINUING;
        else
            execute_simple(render, scope, node);
    }
}

struct value render_capture(struct render *render, struct scope *scope, const struct node *statements)
{
    struct builder captured = {.work = &render->work}, *outer = render->out;
    render->out = &captured;
    render_execute(render, scope, statements);
    render->out = outer;
    return built_value(&captured);
}

/* Takes the named arguments that it uses. Returns the number of parameters. */
static size_t bind_parameters(struct render *render, struct scope *scope, const struct node *parameters,
                              struct arguments *arguments)
{
    struct work *work = &render->work;
    size_t count = 0;
    for (const struct node *parameter = parameters; parameter; parameter = parameter->next, count++) {
        struct value value = count < arguments->positional.count
                                 ? list_at(&arguments->positional, count)
                                 : dict_remove(work, &arguments->named, parameter->value);
        if (value.kind == ABSENT)
            value = parameter->right ? render_evaluate(render, scope, parameter->right)
                                     : undefined_value(parameter->value.string);
        render_assign(render, scope, parameter, value);
    }
    return count;
}

/* A parameter of the same name goes first. */
static void bind_special(struct work *work, struct scope *scope, const char *name, struct value value)
{
    struct value key = string_value(string_of(work, name));
    if (dict_get(work, &scope->names, key).kind == ABSENT)
        dict_set(work, &scope->names, key, value);
}

struct value macro_call(struct render *render, struct value macro, struct arguments *arguments)
{
    struct work *work = &render->work;
    const struct node *definition = macro.macro.definition;
    struct scope *scope = scope_within(render, macro.macro.scope);
    struct list further =
        arguments_after(arguments, bind_parameters(render, scope, definition->items, arguments)).positional;

    if (definition->uses & USES_CALLER) {
        struct string name = string_of(work, "caller");
        struct value caller = dict_remove(work, &arguments->named, string_value(name));
        bind_special(work, scope, "caller", caller.kind == ABSENT ? undefined_value(name) : caller);
    }
    if (definition->uses & USES_VARARGS)
        bind_special(work, scope, "varargs", list_copy(work, TUPLE, &further));
    else if (further.count > 0)
        work_fail(work, "'%s' got too many arguments.", SHOWN(work, definition->value.string));
    if (definition->uses & USES_KWARGS)
        bind_special(work, scope, "kwargs", arguments_dict(work, arguments));
    else if (arguments->named.count > 0)
        work_fail(work, "'%s' has no use for the argument '%s'.", SHOWN(work, definition->value.string),
                  SHOWN(work, value_text(work, arguments->named.entries[0].key)));
    return render_capture(render, scope, definition->body);
}
