#include "engine/text/reply/tagged_arguments.h"

static rule describe_words(struct grammar *grammar, const json_t *words)
{
    rule any = grammar_choice(grammar, NULL, 0);
    for (size_t i = 0; i < json_array_size(words); i++)
        if (json_is_string(json_array_get(words, i)))
            any = grammar_choice(grammar, RULES(any, tag_rule(grammar, json_string_value(json_array_get(words, i)))));
    return any;
}

/* With the tag that ends it. */
static rule describe_value(struct grammar *grammar, const struct tool *tool, const char *name, const json_t *schema,
                           const struct argument_tags *tags)
{
    unsigned types = tool_argument_types(tool, span_of(name));
    const json_t *words = json_object_get(tool_resolve(tool, schema), "enum");
    bool is_word = types == VALUE_STRING && json_is_string(json_array_get(words, 0));
    if (types & VALUE_STRING && !is_word)
        return grammar_text_through(grammar, span_of(tags->end));
    rule value = is_word ? describe_words(grammar, words) : grammar_json(grammar, schema, tool->parameters);
    return grammar_sequence(grammar, RULES(value, tag_rule(grammar, tags->padding), tag_rule(grammar, tags->end)));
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
        rule one = grammar_sequence(grammar, RULES(tag_rule(grammar, tags->before_name), tag_rule(grammar, name),
                                                   tag_rule(grammar, tags->before_value),
                                                   describe_value(grammar, tool, name, schema, tags),
                                                   tag_rule(grammar, tags->padding)));
        all = grammar_sequence(grammar, RULES(all, grammar_repeat(grammar, one, is_required(object, name), 1)));
    }
    return all;
}
