/* What a body asks for, on its way into the exchange's ask. Faults go the way of field.h. */
#pragma once

#include "tools/serve/dialects/field.h"

enum { ORDER_STOP_LIMIT = 64 };

/* It owns what the ask points to. */
struct order {
    struct exchange *exchange;
    sluice_ask *ask;
    struct field body;

    json_t *messages, *tools; /* in the form of OpenAI's chat completions */
    json_t *tools_by_name;
    json_t *variables;       /* merged */
    json_t *schema;          /* the body's */
    json_t *origins;         /* the dialect's notes on tools, by the names that the model sees */
    struct field attachment; /* in the newest user message so far */

    char *dumps[4];
    int32_t *tokens;
    sluice_bias *biases;
    sluice_text stops[ORDER_STOP_LIMIT];
};

/* Has `read` fill the order from the body, adds the settings that all dialects spell alike, and completes the ask. */
bool order_read(struct order *order, struct exchange *exchange, void (*read)(struct order *order, struct field body),
                struct refusal *refusal);
void order_free(struct order *order);

/* These take `value`; NULL stands for a lack of memory. */
void order_append(struct order *order, json_t *list, json_t *value);
void order_set(struct order *order, json_t *object, const char *key, json_t *value);

/* ---- Settings ---- */

void order_max_tokens(struct order *order, struct field count);
void order_effort(struct order *order, struct field effort);
/* The server's budget is a cap. */
void order_reasoning_budget(struct order *order, struct field count);
/* {"type": "text"}, {"type": "json_object"} or {"type": "json_schema"}, whose schema is in it or in "json_schema". */
void order_format(struct order *order, struct field format);
void order_alternatives(struct order *order, struct field count);
/* Refuses a field that is true or not empty, and would be ignored at the cost of a wrong answer. */
void order_forbid(struct field field, const char *cure);

/* ---- The conversation ---- */

/* Starts a message, which the functions below add to. */
void order_message(struct order *order, const char *role);
void order_tool_result(struct order *order, struct field call_id);
/* Starts a message of the assistant unless the last is one. */
void order_assistant(struct order *order);

/* Takes `text`. */
void order_text(struct order *order, json_t *text);
/* A part of a list: text, or else an attachment, which becomes a placeholder. */
void order_part(struct order *order, struct field part);
/* A string, or a list whose parts go to `add_part`. */
void order_content(struct order *order, struct field content, void (*add_part)(struct order *order, struct field part));
/* Makes each message's texts one string, with a blank line between them unless the model wrote them. Otherwise the
 * template joins them, and most do so with nothing. */
void order_join_texts(struct order *order);
/* Takes `text`, which may be empty. order_read() joins the pieces of each message. */
void order_reasoning(struct order *order, json_t *text);
void order_join_reasoning(struct order *order);

/* Of the speaker or the tool, which some templates show. */
void order_name(struct order *order, struct field name);
/* Takes `arguments`: an object, or a string that spells one. */
void order_call(struct order *order, struct field id, const char *name, json_t *arguments);
/* A new reference to a call's arguments; by default there are none. */
json_t *order_arguments(struct field arguments);

/* ---- Tools ---- */

/* A new string of the two, with an empty line between. Either may be NULL. */
json_t *order_paragraphs(const json_t *first, const json_t *second);

/* Takes an entry of `tools`. */
void order_declare(struct order *order, json_t *tool);

/* Declares a function, and returns its entry in `tools`. */
json_t *order_tool(struct order *order, const char *name, json_t *description, json_t *parameters);
/* Its entry, or NULL. */
json_t *order_find_tool(const struct order *order, const char *name);
/* Demands a call of the tool of that name, or with NULL of any. `choice` is the field to blame. */
void order_require_call(struct order *order, struct field choice, const char *name);
/* "auto", "none" or "required". */
void order_tool_mode(struct order *order, struct field mode);
