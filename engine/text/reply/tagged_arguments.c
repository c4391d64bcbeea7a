#include "engine/text/reply/tagged_arguments.h"

/* What stands between the name and a value of one of the `types`. */
static rule describe_label(struct grammar *grammar, unsigned types, const struct argument_tags *tags)
{
    rule any = grammar_choice(grammar, NULL, 0);
    for (unsigned type = 1; type <= types; type *= 2)
        if (types & type)
            any =
                grammar_choice(grammar, RULES(any, tag_rule(grammar, tags->type_label ? tags->type_label(type) : "")));
    return grammar_sequence(grammar, RULES(any, tag_rule(grammar, tags->before_value)));
}

/* From after the name to the tag that ends it. */
static rule describe_value(struct grammar *grammar, const struct tool *tool, const char *name, const json_t *schema,
                           const struct argument_tags *tags)
{
    bool is_let_through = grammar_is_spent(grammar);
    unsigned types = is_let_through ? VALUE_ANY : tool_argument_types(tool, span_of(name));
    schema = is_let_through ? NULL : schema;
    const json_t *words = json_object_get(tool_resolve(tool, schema), "enum");
    rule end = grammar_sequence(grammar, RULES(tag_rule(grammar, tags->padding), tag_rule(grammar, tags->end)));
    rule text = types == VALUE_STRING && json_is_string(json_array_get(words, 0))
                    ? grammar_sequence(grammar, RULES(grammar_word(grammar, words), end))
                    : grammar_text_through(grammar, span_of(tags->end));
    rule string = grammar_sequence(grammar, RULES(describe_label(grammar, types & VALUE_STRING, tags), text));
    /* Without a label, free text covers the other types. */
    if (types == VALUE_STRING || (types & VALUE_STRING && !tags->type_label))
        return string;
    rule other = grammar_sequence(grammar, RULES(describe_label(grammar, types & ~VALUE_STRING, tags),
                                                 grammar_json(grammar, schema, tool->parameters), end));
    return grammar_choice(grammar, RULES(string, other));
}

/* A new object with the required names as its keys; NULL if memory is short. */
static json_t *required_names(const json_t *object)
{
    const json_t *list = json_object_get(object, "required");
    json_t *names = json_object();
    for (size_t i = 0; names && i < json_array_size(list); i++) {
        const char *name = json_string_value(json_array_get(list, i));
        if (name && json_object_set(names, name, json_true()) != 0) {
            json_decref(names);
            names = NULL;
        }
    }
    return names;
}

rule describe_tagged_arguments(struct grammar *grammar, const struct tool *tool, const struct argument_tags *tags)
{
    const json_t *object = tool_resolve(tool, tool->parameters);
    json_t *required = required_names(object);
    rule all = required ? tag_rule(grammar, "") : grammar_fail(grammar);
    const char *name;
    json_t *schema;
    json_object_foreach (json_object_get(object, "properties"), name, schema) {
        rule spelled = (tags->describe_name ? tags->describe_name : tag_rule)(grammar, name);
        rule one = grammar_sequence(grammar, RULES(tag_rule(grammar, tags->before_name), spelled,
                                                   describe_value(grammar, tool, name, schema, tags),
                                                   tag_rule(grammar, tags->padding)));
        bool is_required = json_object_get(required, name);
        all = grammar_sequence(grammar, RULES(all, grammar_repeat(grammar, one, is_required, 1)));
    }
    json_decref(required);
    return all;
}
