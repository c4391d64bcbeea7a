/* Reads a request of Anthropic's Messages. */
#include <stdlib.h>
#include <string.h>

#include "tools/serve/dialects/readers.h"
#include "tools/serve/dialects/seal.h"

/* A new string: the heading, and the value on the next line. */
static json_t *shown_after(const char *heading, const json_t *value)
{
    char *spelling = json_dumps(value, JSON_REAL_PRECISION(15));
    json_t *text = spelling ? json_sprintf("%s\n%s", heading, spelling) : NULL;
    free(spelling);
    return text;
}

/* A new string, or NULL if the tool has neither a description nor examples. */
static json_t *description_of(struct field tool)
{
    json_t *description = field_text(field_member(tool, "description"));
    struct field examples = field_member(tool, "input_examples");
    if (field_count(examples) == 0)
        return json_incref(description);
    json_t *shown = shown_after("Examples of its input:", examples.value);
    description = shown ? order_paragraphs(description, shown) : NULL;
    json_decref(shown);
    if (!description)
        field_lack_memory(tool);
    return description;
}

/* Skips the tools that have a type and no schema: Anthropic runs those, or only its own models know them. */
static void read_tool(struct order *order, struct field tool)
{
    struct field type = field_member(tool, "type");
    if (field_text(type) && !field_is(type, "custom") && !field_member(tool, "input_schema").value)
        return;
    const char *name = field_name(field_needed(tool, "name"));
    json_t *description = description_of(tool);
    json_t *entry = order_tool(order, name, description, field_object(field_member(tool, "input_schema")));
    json_decref(description);
    /* Such a tool joins the list in mid-conversation. It can be called, but the prompt's start stays as it was. */
    if (field_flag(field_member(tool, "defer_loading"), false))
        order_set(order, entry, "defer_loading", json_true());
}

static void read_tools(struct order *order, struct field body)
{
    struct field tools = field_member(body, "tools"), choice = field_member(body, "tool_choice");
    for (size_t i = 0; i < field_count(tools); i++)
        read_tool(order, field_item(tools, i));
    if (!choice.value)
        return;
    enum { AUTO, NONE, ANY, NAMED };
    int type = field_choice(field_needed(choice, "type"), CHOICES("auto", "none", "any", "tool"));
    if (type == NONE)
        order->ask->tool_choice = SLUICE_TOOLS_NONE;
    if (type == ANY || type == NAMED)
        order_require_call(order, choice, type == NAMED ? field_name(field_needed(choice, "name")) : NULL);
    order->ask->single_call = field_flag(field_member(choice, "disable_parallel_tool_use"), false);
}

/* A definition is shown once, or a few bytes of a request could stand for gigabytes. `origins` notes which were. */
static void read_reference(struct order *order, struct field reference)
{
    const char *name = field_name(field_needed(reference, "tool_name"));
    if (!name)
        return;
    const json_t *tool = order_find_tool(order, name);
    if (!tool) {
        order_text(order, json_sprintf("The tool %s is not available.", name));
    } else if (json_object_get(order->origins, name)) {
        order_text(order, json_sprintf("You may call the tool %s, as shown before.", name));
    } else {
        order_text(order, shown_after("You may now call this tool:", json_object_get(tool, "function")));
        order_set(order, order->origins, name, json_true());
    }
}

static bool is_block(struct field block, const char *type)
{
    return json_is_object(block.value) && field_is(field_member(block, "type"), type);
}

static void read_caption(struct order *order, struct field caption)
{
    if (field_text(caption))
        order_text(order, json_incref(caption.value));
}

static void read_document(struct order *order, struct field document)
{
    struct field source = field_member(document, "source");
    read_caption(order, field_member(document, "title"));
    read_caption(order, field_member(document, "context"));
    if (is_block(source, "text"))
        order_text(order, json_incref(field_text(field_needed(source, "data"))));
    else if (is_block(source, "content"))
        order_content(order, field_needed(source, "content"), order_part);
    else
        order_part(order, document);
}

static void read_search_result(struct order *order, struct field result)
{
    read_caption(order, field_member(result, "title"));
    read_caption(order, field_member(result, "source"));
    order_content(order, field_member(result, "content"), order_part);
}

/* A block that may stand in any message or tool result. */
static void read_plain_block(struct order *order, struct field block)
{
    if (is_block(block, "tool_reference"))
        read_reference(order, block);
    else if (is_block(block, "document"))
        read_document(order, block);
    else if (is_block(block, "search_result"))
        read_search_result(order, block);
    else
        order_part(order, block);
}

static void read_user_block(struct order *order, struct field block)
{
    if (!is_block(block, "tool_result"))
        read_plain_block(order, block);
}

/* Tool results are messages of their own, ahead of what else the user says. */
static void read_user(struct order *order, struct field content)
{
    size_t result_count = 0, count = json_array_size(content.value);
    for (size_t i = 0; i < count; i++) {
        struct field block = field_item(content, i);
        if (!is_block(block, "tool_result"))
            continue;
        result_count++;
        order_tool_result(order, field_needed(block, "tool_use_id"));
        if (field_flag(field_member(block, "is_error"), false))
            order_text(order, json_string("The call failed."));
        order_content(order, field_member(block, "content"), read_plain_block);
    }
    if (result_count > 0 && result_count == count)
        return;
    order_message(order, "user");
    order_content(order, content, read_user_block);
}

/* Blocks of other types record what hosted tools did, or hold another model's secrets. */
static void read_assistant_block(struct order *order, struct field block)
{
    if (is_block(block, "thinking")) {
        json_t *text = field_text(field_member(block, "thinking"));
        order_reasoning(order,
                        json_string_length(text) ? json_incref(text) : unseal(field_member(block, "signature").value));
    } else if (is_block(block, "tool_use")) {
        const char *name = field_name(field_needed(block, "name"));
        order_call(order, field_member(block, "id"), name, order_arguments(field_member(block, "input")));
    } else if (json_is_string(block.value) || field_is(field_needed(block, "type"), "text")) {
        order_part(order, block);
    }
}

static void read_message(struct order *order, struct field message)
{
    enum { USER, ASSISTANT, SYSTEM };
    int role = field_choice(field_needed(message, "role"), CHOICES("user", "assistant", "system"));
    struct field content = field_needed(message, "content");
    if (role == USER) {
        read_user(order, content);
    } else if (role == ASSISTANT) {
        order_assistant(order);
        order_content(order, content, read_assistant_block);
    } else {
        order_message(order, "system");
        order_content(order, content, read_plain_block);
    }
}

/* Claude Code's billing line differs between conversations, and would stand at the very start of the prompt. */
static void read_system_text(struct order *order, const json_t *text)
{
    static const char billing[] = "x-anthropic-billing-header:";
    const char *start = json_string_value(text);
    if (!start)
        return;
    const char *end = start + json_string_length(text);
    if (strncmp(start, billing, sizeof billing - 1) == 0) {
        start += strcspn(start, "\n");
        start += strspn(start, "\n");
    }
    if (start == end)
        return;
    if (json_array_size(order->messages) == 0)
        order_message(order, "system");
    order_text(order, json_stringn(start, (size_t)(end - start)));
}

static void read_system(struct order *order, struct field system)
{
    if (json_is_string(system.value))
        read_system_text(order, system.value);
    else
        for (size_t i = 0; i < field_count(system); i++)
            read_system_text(order, field_text(field_needed(field_item(system, i), "text")));
}

/* Without `thinking` there is none, unless the server has a setting. "adaptive" leaves a server's "none" alone. */
static void read_thinking(struct order *order, struct field thinking, struct field effort)
{
    enum { ABSENT = -1, DISABLED, ENABLED, ADAPTIVE, BETWEEN_TOOLS };
    sluice_ask *ask = order->ask;
    struct field type_field = (thinking.value ? field_needed : field_member)(thinking, "type");
    int type = field_choice(type_field, CHOICES("disabled", "enabled", "adaptive", "between_tools"));
    bool is_off = ask->reasoning && strcmp(ask->reasoning, "none") == 0;
    if (type == ENABLED && (is_off || !ask->reasoning))
        ask->reasoning = "on";
    order_effort(order, effort);
    order_reasoning_budget(order, field_member(thinking, "budget_tokens"));
    if (type == DISABLED || type == BETWEEN_TOOLS || (type != ENABLED && is_off) || (type == ABSENT && !ask->reasoning))
        ask->reasoning = "none";
}

void messages_read(struct order *order, struct field body)
{
    read_tools(order, body);
    read_system(order, field_member(body, "system"));
    struct field messages = field_needed(body, "messages"), output = field_member(body, "output_config");
    if (field_count(messages) == 0)
        field_refuse(messages, "must not be empty.");
    for (size_t i = 0; i < field_count(messages); i++)
        read_message(order, field_item(messages, i));
    order_join_texts(order);

    struct field limit = (order->exchange->counts_only ? field_member : field_needed)(body, "max_tokens");
    field_integer(limit, 0, INT64_MAX, 0);
    order_max_tokens(order, limit);
    read_thinking(order, field_member(body, "thinking"), field_member(output, "effort"));
    order_format(order, field_member(body, "output_format"));
    order_format(order, field_member(output, "format"));
}
