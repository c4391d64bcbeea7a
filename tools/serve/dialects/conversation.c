/* An order's messages and tools. */
#include <stdlib.h>
#include <string.h>

#include "engine/text/buffer.h"
#include "tools/serve/dialects/order.h"

static json_t *last_message(const struct order *order)
{
    return json_array_get(order->messages, json_array_size(order->messages) - 1);
}

static bool is_from(const json_t *message, const char *role)
{
    return field_is((struct field){.value = json_object_get(message, "role")}, role);
}

/* Takes `item` into a list of the last message. */
static void add_to_message(struct order *order, const char *key, json_t *item)
{
    json_t *message = last_message(order);
    if (!json_is_array(json_object_get(message, key)))
        order_set(order, message, key, json_array());
    order_append(order, json_object_get(message, key), item);
}

void order_message(struct order *order, const char *role)
{
    if (strcmp(role, "user") == 0 || strcmp(role, "tool") == 0)
        order->attachment.value = NULL;
    order_append(order, order->messages, json_pack("{ss ss}", "role", role, "content", ""));
}

void order_tool_result(struct order *order, struct field call_id)
{
    order_message(order, "tool");
    if (field_text(call_id))
        order_set(order, last_message(order), "tool_call_id", json_incref(call_id.value));
}

void order_assistant(struct order *order)
{
    if (!is_from(last_message(order), "assistant"))
        order_message(order, "assistant");
}

void order_text(struct order *order, json_t *text)
{
    if (text && json_string_length(text) == 0)
        json_decref(text);
    else
        add_to_message(order, "content", json_pack("{ss so}", "type", "text", "text", text));
}

void order_part(struct order *order, struct field part)
{
    if (json_is_string(part.value)) {
        order_text(order, json_incref(part.value));
        return;
    }
    struct field type = field_needed(part, "type");
    const char *name = field_name(type);
    if (field_is(type, "text") || field_is(type, "input_text") || field_is(type, "output_text")) {
        order_text(order, json_incref(field_text(field_needed(part, "text"))));
    } else if (field_is(type, "refusal")) {
        order_text(order, json_incref(field_text(field_needed(part, "refusal"))));
    } else if (name) {
        order->exchange->image_count++;
        if (is_from(last_message(order), "user"))
            order->attachment = part;
        const char *what = strstr(name, "image") ? "image" : "attachment";
        order_text(order, json_sprintf("[An %s was left out here: this model reads only text.]", what));
    }
}

void order_content(struct order *order, struct field content, void (*add_part)(struct order *order, struct field part))
{
    if (json_is_string(content.value))
        order_text(order, json_incref(content.value));
    else if (content.value && !json_is_array(content.value))
        field_refuse(content, "must be a string or a list.");
    else
        for (size_t i = 0; i < field_count(content); i++)
            add_part(order, field_item(content, i));
}

static json_t *joined(const json_t *parts, const char *gap)
{
    struct buffer all = {0};
    struct error error;
    bool fits = true;
    for (size_t i = 0; fits && i < json_array_size(parts); i++) {
        const json_t *text = json_object_get(json_array_get(parts, i), "text");
        fits = (i == 0 || buffer_append(&all, gap, strlen(gap), &error) == OK) &&
               buffer_append(&all, json_string_value(text), json_string_length(text), &error) == OK;
    }
    json_t *text = fits ? json_stringn_nocheck(all.bytes, all.size) : NULL;
    free(all.bytes);
    return text;
}

void order_join_texts(struct order *order)
{
    for (size_t i = 0; i < json_array_size(order->messages); i++) {
        json_t *message = json_array_get(order->messages, i), *content = json_object_get(message, "content");
        if (json_is_array(content))
            order_set(order, message, "content", joined(content, is_from(message, "assistant") ? "" : "\n\n"));
    }
}

void order_reasoning(struct order *order, json_t *text)
{
    if (json_string_length(text) > 0)
        add_to_message(order, "reasoning_content", json_pack("{sO}", "text", text));
    json_decref(text);
}

void order_join_reasoning(struct order *order)
{
    for (size_t i = 0; i < json_array_size(order->messages); i++) {
        json_t *message = json_array_get(order->messages, i), *pieces = json_object_get(message, "reasoning_content");
        if (json_array_size(pieces))
            order_set(order, message, "reasoning_content", joined(pieces, ""));
    }
}

void order_name(struct order *order, struct field name)
{
    if (json_string_length(field_text(name)))
        order_set(order, last_message(order), "name", json_incref(name.value));
}

json_t *order_paragraphs(const json_t *first, const json_t *second)
{
    size_t first_size = json_string_length(first), second_size = json_string_length(second);
    return json_pack("s%++%", first_size ? json_string_value(first) : "", first_size,
                     first_size && second_size ? "\n\n" : "", second_size ? json_string_value(second) : "",
                     second_size);
}

json_t *order_arguments(struct field arguments)
{
    if (arguments.value && !json_is_string(arguments.value) && !json_is_object(arguments.value))
        field_refuse(arguments, "must be a string or an object.");
    return arguments.value ? json_incref(arguments.value) : json_object();
}

void order_call(struct order *order, struct field id, const char *name, json_t *arguments)
{
    add_to_message(order, "tool_calls",
                   json_pack("{sO* ss s{ss so}}", "id", field_text(id), "type", "function", "function", "name", name,
                             "arguments", arguments));
}

void order_declare(struct order *order, json_t *tool)
{
    const char *name = json_string_value(json_object_get(json_object_get(tool, "function"), "name"));
    if (!order_find_tool(order, name))
        order_set(order, order->tools_by_name, name, json_incref(tool));
    order_append(order, order->tools, tool);
}

json_t *order_tool(struct order *order, const char *name, json_t *description, json_t *parameters)
{
    order_declare(order, json_pack("{ss s{ss sO* sO*}}", "type", "function", "function", "name", name, "description",
                                   description, "parameters", parameters));
    return json_array_get(order->tools, json_array_size(order->tools) - 1);
}

json_t *order_find_tool(const struct order *order, const char *name)
{
    return json_object_get(order->tools_by_name, name);
}

void order_require_call(struct order *order, struct field choice, const char *name)
{
    const json_t *tool = order_find_tool(order, name);
    if (name && !tool)
        field_refuse(choice, "names \"%.200s\", which is not among 'tools'.", name);
    if (json_array_size(order->tools) == 0)
        field_refuse(choice, "demands a call, but 'tools' has no function to call.");
    order->ask->tool_choice = SLUICE_TOOLS_REQUIRED;
    order->ask->tool_name = json_string_value(json_object_get(json_object_get(tool, "function"), "name"));
}

void order_tool_mode(struct order *order, struct field mode)
{
    field_choice(mode, CHOICES("auto", "none", "required"));
    if (field_is(mode, "none"))
        order->ask->tool_choice = SLUICE_TOOLS_NONE;
    if (field_is(mode, "required"))
        order_require_call(order, mode, NULL);
}
