/* Walks the tree. As in jinja2, a turn of a loop, a macro and every block but `if` keep what they set to themselves. */
#pragma once

#include <time.h>

#include "engine/text/jinja/builtins.h"
#include "engine/text/jinja/tree.h"

struct scope {
    struct scope *outer;
    struct dict names;
};

struct render {
    struct work work;
    struct builder *out;
    enum { FLOWING, BREAKING, CONTINUING } flow;
    struct value loop_name;
    time_t now;
};

/* In the pool, since a macro may outlive the block that defined it. */
static inline struct scope *scope_within(struct render *render, struct scope *outer)
{
    return WORK_NEW(&render->work, struct scope, .outer = outer);
}

struct value render_evaluate(struct render *render, struct scope *scope, const struct node *expression);
void render_execute(struct render *render, struct scope *scope, const struct node *statements);
/* Returns what they print. */
struct value render_capture(struct render *render, struct scope *scope, const struct node *statements);
void render_assign(struct render *render, struct scope *scope, const struct node *target, struct value value);

struct value macro_call(struct render *render, struct value macro, struct arguments *arguments);

void loop_run(struct render *render, struct scope *scope, const struct node *statement, struct value items,
              int64_t depth);
/* loop(items) */
struct value loop_recurse(struct loop *loop, const struct arguments *arguments);
/* May be ABSENT. */
struct value loop_attribute(struct loop *loop, struct string name);
