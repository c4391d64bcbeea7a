/* An order's settings, and its way into the ask. */
#include "tools/serve/dialects/order.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { BANNING_BIAS = -100 };

void order_append(struct order *order, json_t *list, json_t *value)
{
    if (json_array_append_new(list, value) != 0)
        field_lack_memory(order->body);
}

void order_set(struct order *order, json_t *object, const char *key, json_t *value)
{
    if (json_object_set_new(object, key, value) != 0)
        field_lack_memory(order->body);
}

void order_max_tokens(struct order *order, struct field count)
{
    int64_t limit = field_integer(count, -1, sluice_context_tokens(order->exchange->model), -1);
    order->ask->prompt_only = limit == 0;
    if (limit >= 0)
        order->ask->max_tokens = (uint32_t)limit;
}

void order_effort(struct order *order, struct field effort)
{
    if (field_choice(effort, CHOICES("none", "minimal", "low", "medium", "high", "xhigh", "max")) >= 0)
        order->ask->reasoning = json_string_value(effort.value);
}

void order_reasoning_budget(struct order *order, struct field count)
{
    sluice_ask *ask = order->ask;
    int64_t budget = field_integer(count, -1, ask->reasoning_budget ? ask->reasoning_budget : UINT32_MAX, -1);
    if (budget == 0)
        ask->reasoning = "none";
    else if (budget > 0)
        ask->reasoning_budget = (uint32_t)budget;
}

void order_format(struct order *order, struct field format)
{
    if (!format.value)
        return;
    enum { TEXT, ANY_OBJECT, SCHEMA };
    int type = field_choice(field_needed(format, "type"), CHOICES("text", "json_object", "json_schema"));
    struct field nested = field_member(format, "json_schema"), holder = nested.value ? nested : format;
    if (type == SCHEMA)
        order->schema = field_object(field_needed(holder, "schema"));
    if (type == ANY_OBJECT) {
        order->ask->schema = "{\"type\":\"object\"}";
        order->schema = field_object(field_member(holder, "schema"));
    }
}

void order_alternatives(struct order *order, struct field count)
{
    field_number(count, 0, SLUICE_ALTERNATIVE_LIMIT, 0);
    order->ask->alternative_count = (uint32_t)field_integer(count, 0, SLUICE_ALTERNATIVE_LIMIT, 0);
}

void order_forbid(struct field field, const char *cure)
{
    const json_t *value = field.value;
    if (json_is_true(value) || json_string_length(value) || json_array_size(value) || json_object_size(value))
        field_refuse(field, "is not supported. %s", cure);
}

static void read_float(struct field field, double low, double high, float *setting)
{
    *setting = (float)field_number(field, low, high, *setting);
}

/* One of 64 bits without a sign may have been read as a real. Capping those would make them all one seed. */
static void read_seed(struct field field, uint64_t *seed)
{
    double real = json_real_value(field.value);
    if (fabs(real) >= 0x1p63) {
        memcpy(seed, &real, sizeof *seed);
        return;
    }
    int64_t given = field_integer(field, INT64_MIN, INT64_MAX, -1);
    if (given != -1)
        *seed = (uint64_t)given;
}

static void read_sampling(sluice_sampling *sampling, struct field body)
{
    read_float(field_member(body, "temperature"), 0, 100, &sampling->temperature);
    read_float(field_member(body, "min_p"), 0, 1, &sampling->min_p);
    read_float(field_member(body, "presence_penalty"), -100, 100, &sampling->presence_penalty);
    read_float(field_member(body, "frequency_penalty"), -100, 100, &sampling->frequency_penalty);
    read_float(field_either(body, "repeat_penalty", "repetition_penalty"), 0, 100, &sampling->repeat_penalty);

    /* In the API 0 leaves only the best token; in the sampler it leaves all. */
    double top_p = field_number(field_member(body, "top_p"), 0, 1, -1);
    if (top_p >= 0)
        sampling->top_p = fmaxf((float)top_p, FLT_MIN);
    int64_t top_k = field_integer(field_member(body, "top_k"), -1, UINT32_MAX, sampling->top_k);
    sampling->top_k = (uint32_t)MAX(top_k, 0);
    read_seed(field_member(body, "seed"), &sampling->seed);
}

static void read_stops(struct order *order, struct field stops)
{
    bool is_single = json_is_string(stops.value);
    size_t count = is_single ? 1 : field_count(stops), kept = 0;
    if (count > ORDER_STOP_LIMIT)
        field_refuse(stops, "has more than %d strings.", ORDER_STOP_LIMIT);
    for (size_t i = 0; i < count; i++) {
        const json_t *stop = field_text(is_single ? stops : field_item(stops, i));
        if (json_string_length(stop) > 0)
            order->stops[kept++] = (sluice_text){json_string_value(stop), json_string_length(stop)};
    }
    order->ask->stops = order->stops;
    order->ask->stop_count = kept;
}

static void add_bias(struct order *order, int64_t token, struct field bias)
{
    uint32_t token_count = sluice_vocabulary_size(order->exchange->model);
    if (token < 0 || token >= token_count)
        field_refuse(bias, "must be for a token id from 0 to %u.", token_count - 1);
    if (!bias.value)
        field_refuse(bias, "must be a finite number. -100 bans a token.");
    double logit = json_is_false(bias.value) ? BANNING_BIAS : field_number(bias, -1e9, 1e9, 0);
    order->biases[order->ask->bias_count++] =
        (sluice_bias){(int32_t)token, logit <= BANNING_BIAS ? -INFINITY : (float)logit};
}

/* OpenAI's {"id": bias}, or llama-server's [[id, bias]]. */
static void read_biases(struct order *order, struct field biases)
{
    size_t pair_count = json_array_size(biases.value);
    size_t count = json_is_array(biases.value) ? pair_count : json_object_size(field_object(biases));
    if (count == 0)
        return;
    order->ask->biases = order->biases = calloc(count, sizeof *order->biases);
    order->ask->bias_count = 0;
    if (!order->biases) {
        field_lack_memory(biases);
        return;
    }
    for (size_t i = 0; i < pair_count; i++) {
        struct field pair = field_item(biases, i);
        add_bias(order, field_integer(field_item(pair, 0), 0, INT32_MAX, 0), field_item(pair, 1));
    }
    for (void *at = json_object_iter(biases.value); at; at = json_object_iter_next(biases.value, at)) {
        const char *key = json_object_iter_key(at);
        char *end;
        int64_t token = strtoll(key, &end, 10);
        add_bias(order, end == key || *end ? -1 : token, field_member(biases, key));
    }
}

static void read_variables(struct order *order, struct field variables)
{
    if (!field_object(variables))
        return;
    const char *defaults = order->ask->variables;
    order->variables = defaults ? json_loads(defaults, JSON_ALLOW_NUL, NULL) : json_object();
    if (json_object_update(order->variables, variables.value) != 0)
        field_lack_memory(variables);

    /* The request's own word on thinking beats the server's --reasoning. */
    struct field thinks = field_member(variables, "enable_thinking");
    if (thinks.value)
        order->ask->reasoning = field_flag(thinks, true) ? "on" : "none";
}

static void read_common(struct order *order, struct field body)
{
    order->exchange->streams = field_flag(field_member(body, "stream"), false);
    order->ask->ignore_end = field_flag(field_member(body, "ignore_eos"), order->ask->ignore_end);
    field_text(field_member(body, "model"));
    read_sampling(&order->ask->sampling, body);
    read_stops(order, field_either(body, "stop", "stop_sequences"));
    read_biases(order, field_member(body, "logit_bias"));
    read_variables(order, field_member(body, "chat_template_kwargs"));
    order_forbid(field_member(body, "grammar"), "Give a JSON schema.");
}

static void complete_ask(struct order *order)
{
    sluice_ask *ask = order->ask;
    const json_t *values[] = {ask->tokens ? NULL : order->messages, json_array_size(order->tools) ? order->tools : NULL,
                              order->variables, order->schema};
    const char **texts[] = {&ask->messages, &ask->tools, &ask->variables, &ask->schema};
    for (size_t i = 0; i < COUNT_OF(order->dumps); i++) {
        if (values[i] && !(*texts[i] = order->dumps[i] = json_dumps(values[i], JSON_COMPACT)))
            field_lack_memory(order->body);
    }
}

bool order_read(struct order *order, struct exchange *exchange, void (*read)(struct order *order, struct field body),
                struct refusal *refusal)
{
    *order = (struct order){
        .exchange = exchange,
        .ask = &exchange->ask,
        .body = field_root(exchange->body, refusal),
        .messages = json_array(),
        .tools = json_array(),
        .origins = json_object(),
        .tools_by_name = json_object(),
    };
    read_common(order, order->body);
    read(order, order->body);
    if (order->attachment.value && !exchange->counts_only)
        field_refuse(order->attachment, "is an image or another attachment, but this server reads only text. "
                                        "Send the message without it.");
    order_join_reasoning(order);
    if (!field_has_failed(order->body))
        complete_ask(order);
    return !field_has_failed(order->body);
}

void order_free(struct order *order)
{
    json_decref(order->messages);
    json_decref(order->tools);
    json_decref(order->variables);
    json_decref(order->origins);
    json_decref(order->tools_by_name);
    for (size_t i = 0; i < COUNT_OF(order->dumps); i++)
        free(order->dumps[i]);
    free(order->tokens);
    free(order->biases);
}
