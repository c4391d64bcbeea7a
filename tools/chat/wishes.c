#include "tools/chat/wishes.h"

#include <string.h>

#include "io/log.h"
#include "tools/options.h"

/* The flags that apply to a server, with the field of those that are passed on as they are. */
static const struct wish {
    const char *flag, *field;
} wishes[] = {
    {"temp", "temperature"},
    {"top-k", "top_k"},
    {"top-p", "top_p"},
    {"min-p", "min_p"},
    {"repeat-penalty", "repeat_penalty"},
    {"presence-penalty", "presence_penalty"},
    {"frequency-penalty", "frequency_penalty"},
    {"tokens", "max_tokens"},
    {"reasoning-budget", "reasoning_budget"},
    {"seed", NULL},
    {"reasoning", NULL},
    {"chat-template-kwargs", NULL},
    {"system", NULL},
    {"model", NULL},
    {"host", NULL},
    {"port", NULL},
    {"api-key", NULL},
    {"api-key-file", NULL},
    {"state-dir", NULL},
    {"config", NULL},
};

static const struct wish *wish_of(const struct flag *flag)
{
    for (size_t i = 0; i < COUNT_OF(wishes); i++)
        if (strcmp(wishes[i].flag, flag->name) == 0)
            return &wishes[i];
    return NULL;
}

void wishes_report_skipped(const struct arguments *arguments)
{
    for (size_t row = 0; row < flag_count; row++)
        if (arguments->given[row] && !wish_of(&flag_table[row]))
            log_line("--%s is skipped: the running server has its own setting.", flag_table[row].name);
}

static void add_numbers(json_t *body, const struct arguments *arguments, unsigned attempt)
{
    for (size_t row = 0; row < flag_count; row++) {
        const struct flag *flag = &flag_table[row];
        const struct wish *wish = arguments->given[row] ? wish_of(flag) : NULL;
        const void *value = (const char *)arguments + flag->offset;
        if (wish && wish->field)
            json_object_set_new(body, wish->field,
                                flag->kind == VALUE_REAL ? json_real(*(const double *)value)
                                                         : json_integer(*(const int64_t *)value));
    }
    if (arguments->top_p == 0) /* which as a flag keeps all, and in the API only the best */
        json_object_set_new(body, "top_p", json_real(1));
    if (arguments->seed != UNSET)
        json_object_set_new(body, "seed",
                            json_integer((json_int_t)(((uint64_t)arguments->seed + attempt) & INT64_MAX)));
}

static void add_reasoning(json_t *body, const struct arguments *arguments)
{
    const char *reasoning = arguments->reasoning;
    json_t *variables =
        json_loads(arguments->template_variables ? arguments->template_variables : "{}", JSON_ALLOW_NUL, NULL);
    if (strcmp(reasoning, "on") == 0) /* the API has no word for it */
        json_object_set_new(variables, "enable_thinking", json_true());
    else if (strcmp(reasoning, "auto") != 0)
        json_object_set_new(body, "reasoning_effort", json_string(strcmp(reasoning, "off") == 0 ? "none" : reasoning));
    if (json_object_size(variables) > 0)
        json_object_set(body, "chat_template_kwargs", variables);
    json_decref(variables);
}

json_t *wishes_body(const struct arguments *arguments, json_t *messages, unsigned attempt)
{
    json_t *body =
        json_pack("{sO sb s{sb}}", "messages", messages, "stream", true, "stream_options", "include_usage", true);
    add_numbers(body, arguments, attempt);
    add_reasoning(body, arguments);
    return body;
}
