/* Reads a request of OpenAI's Responses. The model knows only plain functions: one in a namespace gets a joined name,
 * and a custom tool becomes a function of one string. */
#include <string.h>

#include "tools/serve/dialects/readers.h"
#include "tools/serve/dialects/seal.h"

enum { NAME_LIMIT = 250 };

struct joined_name {
    char text[2 * NAME_LIMIT + 3];
};

static struct joined_name join_name(struct field space, struct field name)
{
    struct joined_name joined;
    const char *first = json_string_length(field_text(space)) ? field_name(space) : NULL, *last = field_name(name);
    if (json_string_length(space.value) > NAME_LIMIT || json_string_length(name.value) > NAME_LIMIT)
        field_refuse(name, "and its namespace may each have at most %d bytes.", NAME_LIMIT);
    bool needs_gap = first && first[strlen(first) - 1] != '_';
    snprintf(joined.text, sizeof joined.text, "%s%s%s", first ? first : "", needs_gap ? "__" : "", last ? last : "");
    return joined;
}

/* Of a call or a choice. */
static struct joined_name name_of(struct field item)
{
    return join_name(field_member(item, "namespace"), field_needed(item, "name"));
}

static json_t *custom_parameters(struct field tool)
{
    const json_t *grammar = field_text(field_member(field_member(tool, "format"), "definition"));
    json_t *description =
        json_pack("s++%", "The tool's input, as plain text.", grammar ? " It follows this grammar:\n" : "",
                  grammar ? json_string_value(grammar) : "", json_string_length(grammar));
    return json_pack("{ss s{s{ss so}} s[s]}", "type", "object", "properties", "input", "type", "string", "description",
                     description, "required", "input");
}

/* Skips the tools that OpenAI itself would run. `preface` is a description to put before the tool's own. */
static void read_tool(struct order *order, struct field tool, struct field space, const json_t *preface)
{
    struct field type = field_needed(tool, "type");
    bool is_custom = field_is(type, "custom");
    if (!field_name(type) || !(is_custom || field_is(type, "function")))
        return;
    struct field name = field_needed(tool, "name");
    struct joined_name joined = join_name(space, name);
    json_t *description = field_text(field_member(tool, "description"));
    description = preface ? order_paragraphs(preface, description) : json_incref(description);
    json_t *parameters =
        is_custom ? custom_parameters(tool) : json_incref(field_object(field_member(tool, "parameters")));
    order_tool(order, joined.text, description, parameters);
    json_decref(description);
    json_decref(parameters);
    order_set(order, order->origins, joined.text,
              json_pack("{sO sO* sb}", "name", name.value, "namespace", space.value, "is_custom", is_custom));
}

static void read_namespace(struct order *order, struct field group)
{
    struct field tools = field_member(group, "tools"), space = field_needed(group, "name");
    const json_t *description = field_text(field_member(group, "description"));
    for (size_t i = 0; i < field_count(tools); i++)
        read_tool(order, field_item(tools, i), space, i == 0 ? description : NULL);
}

static void read_tools(struct order *order, struct field tools)
{
    for (size_t i = 0; i < field_count(tools); i++) {
        struct field tool = field_item(tools, i);
        if (field_is(field_member(tool, "type"), "namespace"))
            read_namespace(order, tool);
        else
            read_tool(order, tool, (struct field){.refusal = tools.refusal}, NULL);
    }
}

static void read_tool_choice(struct order *order, struct field body)
{
    struct field choice = field_member(body, "tool_choice");
    if (json_is_object(choice.value)) {
        field_choice(field_member(choice, "type"), CHOICES("function", "custom"));
        struct joined_name name = name_of(choice);
        order_require_call(order, choice, name.text);
    } else {
        order_tool_mode(order, choice);
    }
    order->ask->single_call = !field_flag(field_member(body, "parallel_tool_calls"), true);
}

static void read_message(struct order *order, struct field message)
{
    struct field role = field_needed(message, "role");
    if (field_choice(role, CHOICES("system", "developer", "user", "assistant")) < 0)
        return;
    if (field_is(role, "assistant"))
        order_assistant(order);
    else
        order_message(order, json_string_value(role.value));
    order_content(order, field_needed(message, "content"), order_part);
}

static void read_reasoning(struct order *order, struct field item)
{
    struct field content = field_member(item, "content");
    json_t *sealed = field_count(content) ? NULL : unseal(field_member(item, "encrypted_content").value);
    struct field parts = sealed || field_count(content) ? content : field_member(item, "summary");
    order_assistant(order);
    order_reasoning(order, sealed);
    for (size_t i = 0; i < field_count(parts); i++)
        order_reasoning(order, json_incref(field_text(field_member(field_item(parts, i), "text"))));
}

/* Takes `arguments`. */
static void read_call(struct order *order, struct field call, json_t *arguments)
{
    struct joined_name name = name_of(call);
    order_assistant(order);
    order_call(order, field_member(call, "call_id"), name.text, arguments);
}

/* Items of other types record what hosted tools did, and are skipped with those. */
static void read_item(struct order *order, struct field item)
{
    struct field type = field_member(item, "type");
    if (!field_text(type) || field_is(type, "message")) {
        read_message(order, item);
    } else if (field_is(type, "reasoning")) {
        read_reasoning(order, item);
    } else if (field_is(type, "function_call")) {
        read_call(order, item, order_arguments(field_member(item, "arguments")));
    } else if (field_is(type, "custom_tool_call")) {
        read_call(order, item, json_pack("{sO}", "input", field_text(field_needed(item, "input"))));
    } else if (field_is(type, "function_call_output") || field_is(type, "custom_tool_call_output")) {
        order_tool_result(order, field_member(item, "call_id"));
        order_content(order, field_member(item, "output"), order_part);
    } else if (field_is(type, "additional_tools")) {
        read_tools(order, field_member(item, "tools"));
    } else if (field_is(type, "item_reference")) {
        field_refuse(item, "refers to a stored item, but this server stores none. Send the item itself.");
    }
}

static void read_input(struct order *order, struct field body)
{
    json_t *instructions = field_text(field_member(body, "instructions"));
    if (json_string_length(instructions) > 0) {
        order_message(order, "system");
        order_text(order, json_incref(instructions));
    }
    struct field input = field_needed(body, "input");
    if (json_is_string(input.value))
        order_message(order, "user");
    order_content(order, input, read_item);
    order_join_texts(order);
    if (json_array_size(order->messages) == 0)
        field_refuse(input, "must hold a message.");
}

bool responses_includes(const json_t *body, const char *what)
{
    const json_t *list = json_object_get(body, "include");
    for (size_t i = 0; i < json_array_size(list); i++)
        if (field_is((struct field){.value = json_array_get(list, i)}, what))
            return true;
    return false;
}

void responses_read(struct order *order, struct field body)
{
    order_forbid(field_either(body, "previous_response_id", "conversation"),
                 "This server stores no responses. Send the whole history in 'input'; it is not computed twice.");
    order_forbid(field_member(body, "prompt"), "This server stores no prompts. Use 'instructions' and 'input'.");
    order_forbid(field_member(body, "background"), "Use 'stream'.");
    read_tools(order, field_member(body, "tools"));
    read_input(order, body);
    read_tool_choice(order, body);
    order_max_tokens(order, field_member(body, "max_output_tokens"));
    order->ask->prompt_only |= field_flag(field_member(field_member(body, "prompt_cache_options"), "prewarm"), false);
    order_effort(order, field_member(field_member(body, "reasoning"), "effort"));
    order_format(order, field_member(field_member(body, "text"), "format"));
    order_alternatives(order, field_member(body, "top_logprobs"));
    order->ask->wants_logprobs =
        order->ask->alternative_count > 0 || responses_includes(body.value, "message.output_text.logprobs");
}
