/* Expressions. */
#include "engine/text/jinja/access.h"
#include "engine/text/jinja/interpreter.h"

/* Keeps a function's locals out of the frame that every level of every expression pays for. */
#define OUT_OF_LINE __attribute__((noinline))

OUT_OF_LINE static struct value look_up(struct work *work, const struct scope *scope, struct value name)
{
    for (uint64_t hash = dict_hash(work, name); scope; scope = scope->outer) {
        work_spend(work, 1);
        const struct dict_entry *entry = dict_find(work, &scope->names, name, hash);
        if (entry)
            return entry->value;
    }
    const struct builtin *global = builtin_global(name.string);
    return global ? (struct value){.kind = FUNCTION, .function.builtin = global} : undefined_value(name.string);
}

OUT_OF_LINE static struct value evaluate_display(struct render *render, struct scope *scope, const struct node *node)
{
    struct work *work = &render->work;
    struct value list = list_new(work, node->kind == NODE_TUPLE ? TUPLE : LIST);
    for (const struct node *item = node->items; item; item = item->next)
        list_append(work, list.list, render_evaluate(render, scope, item));
    if (node->kind != NODE_DICT)
        return list;
    struct value dict = dict_new(work, DICT);
    for (size_t i = 0; i < list.list->count; i += 2)
        dict_set(work, dict.dict, list_at(list.list, i), list_at(list.list, i + 1));
    return dict;
}

OUT_OF_LINE static struct value evaluate_slice(struct render *render, struct scope *scope, const struct node *node,
                                               struct value sequence)
{
    struct value bounds[3];
    const struct node *bound = node->items;
    for (size_t i = 0; i < COUNT_OF(bounds); i++, bound = bound->next)
        bounds[i] = render_evaluate(render, scope, bound);
    return value_slice(&render->work, sequence, bounds);
}

static void add_argument(struct render *render, struct scope *scope, const struct node *item,
                         struct arguments *arguments)
{
    struct work *work = &render->work;
    bool is_plain = item->kind < NODE_KEYWORD;
    struct value value = render_evaluate(render, scope, is_plain ? item : item->left);
    if (is_plain)
        list_append(work, &arguments->positional, value);
    else if (item->kind == NODE_KEYWORD)
        dict_set(work, &arguments->named, item->value, value);
    else if (item->kind == NODE_SPREAD)
        list_extend(work, &arguments->positional, value_items(work, value));
    else
        dict_update(work, &arguments->named, value);
}

/* `left` is what is called, or the input of a filter. */
OUT_OF_LINE static struct value evaluate_call(struct render *render, struct scope *scope, const struct node *node,
                                              struct value left)
{
    struct work *work = &render->work;
    struct value few[3];
    struct arguments arguments = {.positional = {.items = few, .capacity = COUNT_OF(few)}};
    for (const struct node *item = node->items; item; item = item->next)
        add_argument(render, scope, item, &arguments);
    work->line = node->line;
    if (node->kind == NODE_FILTER)
        return builtin_call(work, builtin_known(work, node->builtin, node->value.string), left, &arguments);
    if (left.kind == MACRO)
        return macro_call(render, left, &arguments);
    if (left.kind == LOOP)
        return loop_recurse(left.loop, &arguments);
    if (left.kind != FUNCTION)
        value_refuse(work, left, "something to call");
    return builtin_call(work, left.function.builtin, left.function.self ? *left.function.self : NONE_VALUE, &arguments);
}

OUT_OF_LINE static struct value evaluate_comparison(struct render *render, struct scope *scope, const struct node *node,
                                                    struct value left)
{
    for (const struct node *link = node->items; link; link = link->next) {
        struct value right = render_evaluate(render, scope, link->right);
        if (!value_operate(&render->work, link->operation, left, right).integer)
            return boolean_value(false);
        left = right;
    }
    return boolean_value(true);
}

/* The expressions that start by evaluating their left side. */
static struct value evaluate_onward(struct render *render, struct scope *scope, const struct node *node,
                                    struct value left)
{
    struct work *work = &render->work;
    work->line = node->line;
    switch (node->kind) {
    case NODE_ATTRIBUTE:
        return value_attribute(work, left, node->value);
    case NODE_ITEM:
        return value_item(work, left, render_evaluate(render, scope, node->right));
    case NODE_SLICE:
        return evaluate_slice(render, scope, node, left);
    case NODE_CALL:
    case NODE_FILTER:
        return evaluate_call(render, scope, node, left);
    case NODE_NOT:
        return boolean_value(!value_is_true(left));
    case NODE_SIGN:
        left = value_negate(work, left);
        return node->operation == SUBTRACT ? left : value_negate(work, left);
    case NODE_AND:
    case NODE_OR:
        return value_is_true(left) == (node->kind == NODE_OR) ? left : render_evaluate(render, scope, node->right);
    case NODE_COMPARISON:
        return evaluate_comparison(render, scope, node, left);
    default:
        return value_operate(work, node->operation, left, render_evaluate(render, scope, node->right));
    }
}

struct value render_evaluate(struct render *render, struct scope *scope, const struct node *expression)
{
    render->work.line = expression->line;
    work_descend(&render->work);
    switch (expression->kind) {
    case NODE_CONSTANT:
        return expression->value;
    case NODE_NAME:
        return look_up(&render->work, scope, expression->value);
    case NODE_LIST:
    case NODE_TUPLE:
    case NODE_DICT:
        return evaluate_display(render, scope, expression);
    case NODE_CONDITIONAL:
        expression =
            value_is_true(render_evaluate(render, scope, expression->test)) ? expression->left : expression->right;
        return render_evaluate(render, scope, expression);
    case NODE_CAPTURE:
        return render_capture(render, scope_within(render, scope), expression->body);
    case NODE_MACRO:
        return (struct value){.kind = MACRO, .macro = {expression, scope}};
    default:
        return evaluate_onward(render, scope, expression, render_evaluate(render, scope, expression->left));
    }
}
