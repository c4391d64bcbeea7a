#include "engine/requests/constraint.h"

#include <stdatomic.h>

static rule describe_calls(struct grammar *grammar, const struct brief *brief)
{
    const struct call_syntax *syntax = brief->rules.format.calls;
    rule call = syntax->describe(grammar, brief->named_tool ? brief->named_tool : &brief->toolbox.tools[0]);
    for (size_t i = 1; !brief->named_tool && i < brief->toolbox.count; i++)
        call = grammar_choice(grammar, RULES(call, syntax->describe(grammar, &brief->toolbox.tools[i])));
    if (!brief->rules.single_call && !syntax->ends_reply) {
        rule further = grammar_sequence(grammar, RULES(tag_rule(grammar, syntax->between), call));
        call = grammar_sequence(grammar, RULES(call, grammar_repeat(grammar, further, 0, UNBOUNDED)));
    }
    return grammar_sequence(grammar, RULES(tag_rule(grammar, syntax->before), call, tag_rule(grammar, syntax->after)));
}

static rule describe_answer(struct grammar *grammar, const struct brief *brief)
{
    const struct layout *layout = brief->rules.format.layout;
    rule header = tag_rule(grammar, brief->owes_header ? layout->answer_open : ""), text = header;
    if (brief->schema && !brief->requires_call)
        text = grammar_sequence(grammar, RULES(header, grammar_json(grammar, brief->schema, brief->schema)));
    if (!brief->rules.format.calls)
        return text;
    bool needs_only_header = !brief->rules.is_constrained && layout->aside_open;
    rule calls = needs_only_header ? tag_rule(grammar, layout->aside_open) : describe_calls(grammar, brief);
    if (layout && layout->answer_close)
        calls = grammar_sequence(grammar, RULES(header, tag_rule(grammar, layout->answer_close), calls));
    return brief->requires_call ? calls : grammar_choice(grammar, RULES(text, calls));
}

static rule describe_reply(struct grammar *grammar, const struct brief *brief)
{
    const struct layout *layout = brief->rules.format.layout;
    rule answer = describe_answer(grammar, brief);
    if (!brief->rules.starts_reasoning && !brief->may_open_reasoning)
        return answer;
    rule gap = has_messages(layout) ? tag_rule(grammar, layout->message_open)
                                    : grammar_repeat(grammar, tag_rule(grammar, "\n"), 0, 2);
    rule reasoned =
        grammar_sequence(grammar, RULES(grammar_text_through(grammar, span_of(layout->reasoning_close)), gap, answer));
    if (brief->rules.starts_reasoning)
        return reasoned;
    reasoned = grammar_sequence(grammar, RULES(tag_rule(grammar, layout->reasoning_open), reasoned));
    return grammar_choice(grammar, RULES(reasoned, answer));
}

/* Most models never need one, so the first request that does makes it. Of two that race, one throws its own away. */
static status get_token_tree(sluice_model *model, struct token_tree **tree, struct error *error)
{
    if ((*tree = atomic_load(&model->token_tree)))
        return OK;
    struct token_tree *made;
    TRY(token_tree_create(model->tokenizer, sluice_vocabulary_size(model), &made, error));
    if (atomic_compare_exchange_strong(&model->token_tree, tree, made))
        *tree = made;
    else
        token_tree_free(made);
    return OK;
}

status constraint_create(struct constraint *constraint, sluice_model *model, const struct brief *brief,
                         struct error *error)
{
    if (!brief->rules.is_constrained && !brief->is_steered)
        return OK;
    struct token_tree *tree;
    TRY(get_token_tree(model, &tree, error));
    constraint->grammar = grammar_create();
    if (!constraint->grammar)
        return FAIL_NO_MEMORY(error);
    rule reply = describe_reply(constraint->grammar, brief);
    return matcher_create(constraint->grammar, reply, tree, &constraint->matcher, error);
}

void constraint_free(struct constraint *constraint)
{
    matcher_free(constraint->matcher);
    grammar_free(constraint->grammar);
}
