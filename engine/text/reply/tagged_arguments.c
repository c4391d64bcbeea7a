#include "engine/text/reply/tagged_arguments.h"

static rule describe_words(struct grammar *grammar, const json_t *words)
{
    rule any = grammar_choice(grammar, NULL, 0);
    for (size_t i = 0; i < json_array_size(words); i++)
        if (json_is_string(json_array_get(words, i)))
            any = grammar_choice(grammar, RULES(any, tag_rule(grammar, json_string_value(json_array_get(words, i)))));
    return any;
}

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
    unsigned types = tool_argument_types(tool, span_of(name));
    const json_t *words = json_object_get(tool_resolve(tool, schema), "enum");
    rule end = grammar_sequence(grammar, RULES(tag_rule(grammar, tags->padding), tag_rule(grammar, tags->end)));
    rule text = types == VALUE_STRING && json_is_string(json_array_get(words, 0))
                    ? grammar_sequence(grammar, RULES(describe_words(grammar, words), end))
                    : grammar_text_through(grammar, span_of(tags->end));
    rule string = grammar_sequence(grammar, RULES(describe_label(grammar, types & VALUE_STRING, tags), text));
    /* Without a label, free text covers the other types. */
    if (types == VALUE_STRING || (types & VALUE_STRING && !tags->type_label))
        return string;
    rule other = grammar_sequence(grammar, RULES(describe_label(grammar, types & ~VALUE_STRING, tags),
                                                 grammar_json(grammar, schema, tool->parameters), end));
    return grammar_choice(grammar, RULES(string, other));
}

static bool is_required(const json_t *object, const char *name)
{
    const json_t *names = json_object_get(object, "required");
    for (size_t i = 0; i < json_array_size(names); i++)
        if (is_tag(span_of(name), json_string_value(json_array_get(names, i))))
            return true;
    return false;
}

rule describe_tagged_arguments(struct grammar *grammar, const struct tool *tool, const struct argument_tags *tags)
{
    const json_t *object = tool_resolve(tool, tool->parameters);
    rule all = tag_rule(grammar, "");
    const char *name;
    json_t *schema;
    json_object_foreach (json_object_get(object, "properties"), name, schema) {
        rule spelled = (tags->describe_name ? tags->describe_name : tag_rule)(grammar, name);
        rule one = grammar_sequence(grammar, RULES(tag_rule(grammar, tags->before_name), spelled,
                                                   describe_value(grammar, tool, name, schema, tags),
                                                   tag_rule(grammar, tags->padding)));
        all = grammar_sequence(grammar, RULES(all, grammar_repeat(grammar, one, is_required(object, name), 1)));
    }
    return all;
}
