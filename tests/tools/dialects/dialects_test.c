/* What the SDKs of tests/clients cannot see: the ask that a body becomes, and the events of a silence or a failure. */
#include <criterion/criterion.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "engine/format/json.h"
#include "engine/text/buffer.h"
#include "tests/support/models.h"
#include "tools/serve/agents.h"
#include "tools/serve/body.h"

#define HELLO "'messages':[{'role':'user','content':'Hi'}]"
#define IMAGE "{'type':'image','source':{}}"
#define EIGHT(text) text text text text text text text text
#define PLACEHOLDER "'[An image was left out here: this model reads only text.]'"

static const struct dialect *dialect;
static struct exchange exchange;
static struct refusal refusal;
static sluice_model *model;
static sluice_ask defaults;
static json_t *sent;

/* Texts here have ' for ". */
static json_t *parse(const char *text)
{
    char *copy = strdup(text);
    for (char *at = copy; (at = strchr(at, '\''));)
        *at = '"';
    static struct error error;
    json_t *value;
    ASSERT_OK(json_parse(copy, strlen(copy), text, &value, &error));
    free(copy);
    return value;
}

static void assert_json(const char *actual, const char *expected)
{
    json_t *left = json_loads(actual, JSON_ALLOW_NUL | JSON_DECODE_ANY, NULL), *right = parse(expected);
    cr_assert(json_equal(left, right), "%s", actual);
    json_decref(left);
    json_decref(right);
}

static void keep(struct exchange *from, const char *name, json_t *data)
{
    (void)from;
    cr_assert(!name || strcmp(name, json_string_value(json_object_get(data, "type"))) == 0);
    json_array_append_new(sent, data);
}

static void assert_last_sent_says(const char *part)
{
    char *text = json_dumps(json_array_get(sent, json_array_size(sent) - 1), JSON_COMPACT);
    ASSERT_SAYS(text, part);
    free(text);
}

static void end_exchange(void)
{
    if (dialect)
        dialect->end(&exchange);
    json_decref(exchange.body);
    json_decref(sent);
}

static bool reads(const struct dialect *by, const char *body)
{
    end_exchange();
    dialect = by;
    sent = json_array();
    exchange = (struct exchange){.model = model, .model_name = "m", .body = parse(body), .send = keep, .ask = defaults};
    return dialect->read(&exchange, &refusal);
}

static void set_up(void)
{
    sluice_error error;
    struct path path = synth_model("llama", NULL, "model.gguf", 1);
    cr_assert(sluice_open(path.text, &(sluice_options){.gpu = "off"}, &model, &error) == SLUICE_OK, "%s",
              error.message);
}

static void tear_down(void)
{
    end_exchange();
    sluice_close(model);
}

TestSuite(dialects, .init = set_up, .fini = tear_down);

Test(dialects, fault_names_its_field)
{
    static const struct {
        const struct dialect *by;
        const char *body, *field;
    } cases[] = {
        {&chat_dialect, "{'messages':null}", "messages"},
        {&chat_dialect, "{'messages':[{'role':'bot','content':''}]}", "messages[0].role"},
        {&chat_dialect, "{'messages':[{'role':'user','content':[{'type':'image_url'}]}]}", "messages[0].content[0]"},
        {&chat_dialect, "{" HELLO ",'n':2}", "n"},
        {&chat_dialect, "{" HELLO ",'top_p':1.5}", "top_p"},
        {&chat_dialect, "{" HELLO ",'max_tokens':1.5}", "max_tokens"},
        {&chat_dialect, "{" HELLO ",'top_logprobs':21}", "top_logprobs"},
        {&chat_dialect, "{" HELLO ",'stop':['a',1]}", "stop[1]"},
        {&chat_dialect, "{" HELLO ",'logit_bias':{'512':1}}", "logit_bias.512"},
        {&chat_dialect, "{" HELLO ",'tool_choice':'required'}", "tool_choice"},
        {&chat_dialect, "{" HELLO ",'tools':[{'function':{'name':'a\\u0000'}}]}", "tools[0].function.name"},
        {&chat_dialect, "{" HELLO ",'logit_bias':{'7':-Infinity}}", "logit_bias.7"},
        {&chat_dialect, "{" HELLO ",'tools':[{'type':'custom'}]}", "tools[0].type"},
        {&chat_dialect, "{" HELLO ",'stop':[" EIGHT(EIGHT("'a',")) "'b']}", "stop"},
        {&chat_dialect, "{'messages':[{'role':'assistant','function_call':{'name':'f'}}]}",
         "messages[0].function_call"},
        {&completions_dialect, "{'prompt':'a','n':1,'best_of':3}", "best_of"},
        {&completions_dialect, "{'prompt':[1.5]}", "prompt[0]"},
        {&completions_dialect, "{'prompt':[]}", "prompt"},
        {&completions_dialect, "{'prompt':1}", "prompt"},
        {&responses_dialect, "{'input':[]}", "input"},
        {&responses_dialect, "{'input':[{'type':'item_reference'}]}", "input[0]"},
        {&responses_dialect, "{'input':[{'type':'function_call','name':'" EIGHT(EIGHT("name")) "'}]}", "input[0].name"},
        {&completions_dialect, "{'prompt':[1,512]}", "prompt[1]"},
        {&completions_dialect, "{'prompt':['a','b']}", "prompt"},
        {&completions_dialect, "{'prompt':'a','echo':true}", "echo"},
        {&responses_dialect, "{'input':'a','previous_response_id':'r'}", "previous_response_id"},
        {&responses_dialect, "{'input':[{'type':'function_call'}]}", "input[0].name"},
        {&responses_dialect, "{'input':'a','reasoning':{'effort':'lots'}}", "reasoning.effort"},
        {&messages_dialect, "{" HELLO "}", "max_tokens"},
        {&messages_dialect, "{" HELLO ",'max_tokens':1,'tool_choice':{'type':'tool','name':'a'}}", "tool_choice"},
        {&messages_dialect, "{'max_tokens':1,'messages':[{'role':'user','content':[" IMAGE "]}]}",
         "messages[0].content[0]"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        cr_assert_not(reads(cases[i].by, cases[i].body), "%s", cases[i].body);
        cr_assert_eq(refusal.http_status, 400);
        cr_assert_str_eq(refusal.field, cases[i].field);
        ASSERT_SAYS(refusal.message, cases[i].field);
    }
}

/* Gives each value inside `value` every other type in turn. */
static void vary(json_t *body, json_t *value, const json_t *others)
{
    void *at = json_object_iter(value);
    for (size_t i = 0; at || i < json_array_size(value); i++, at = json_object_iter_next(value, at)) {
        json_t *original = json_incref(at ? json_object_iter_value(at) : json_array_get(value, i));
        for (size_t k = 0; k <= json_array_size(others); k++) {
            json_t *other = k < json_array_size(others) ? json_array_get(others, k) : original;
            cr_assert_eq(at ? json_object_iter_set(value, at, other) : json_array_set(value, i, other), 0);
            struct exchange varied = {.model = model, .body = body};
            if (!dialect->read(&varied, &refusal))
                cr_assert(refusal.http_status == 400 && refusal.field[0], "%s", refusal.message);
            dialect->end(&varied);
        }
        vary(body, original, others);
        json_decref(original);
    }
}

static void assert_any_types_are_served_or_refused(void)
{
    json_t *others = parse("[null,true,-2,1e300,'','x',[],[null],{}]"), *body = json_deep_copy(exchange.body);
    vary(body, body, others);
    json_decref(others);
    json_decref(body);
}

Test(dialects, request_overrides_the_defaults_but_not_with_null)
{
    defaults = (sluice_ask){.variables = "{\"a\":1,\"b\":2}", .sampling = {.temperature = 0.5f, .top_k = 40}};
    cr_assert(reads(&chat_dialect, "{" HELLO ",'temperature':null,'top_k':7.0,'min_p':0.25,'n_predict':9,'what':1,"
                                   "'repeat_penalty':1.5,'logit_bias':[[3,false]],'chat_template_kwargs':{'b':3},"
                                   "'tools':[{'type':'function','function':{'name':'f'}}],'stop':['','x'],"
                                   "'tool_choice':{'type':'function','function':{'name':'f'}}}"));
    sluice_sampling sampling = exchange.ask.sampling;
    cr_assert(sampling.temperature == 0.5f && sampling.top_k == 7 && sampling.min_p == 0.25f);
    cr_assert(sampling.repeat_penalty == 1.5f && exchange.ask.max_tokens == 9 && exchange.ask.stop_count == 1);
    cr_assert(exchange.ask.bias_count == 1 && isinf(exchange.ask.biases[0].logit));
    assert_json(exchange.ask.variables, "{'a':1,'b':3}");
    assert_any_types_are_served_or_refused();
}

Test(dialects, messages_become_a_chat_with_placeholders)
{
    cr_assert(reads(&messages_dialect,
                    "{'max_tokens':1,'system':[{'text':'x-anthropic-billing-header: 1'},{'text':'A'},{'text':'B'}],"
                    "'tools':[{'type':'web_search_1','name':'w'},{'name':'f','defer_loading':true}],"
                    "'thinking':{'type':'enabled','budget_tokens':9},"
                    "'output_format':{'type':'json_schema','schema':{}},"
                    "'messages':[{'role':'user','content':[" IMAGE "]},{'role':'assistant','content':["
                    "{'type':'thinking','thinking':'','signature':'c2x1aWNlLTE6SG0='},"
                    "{'type':'tool_use','id':'1','name':'f','input':{}}]},{'role':'user','content':["
                    "{'type':'text','text':'C'},{'type':'tool_result','tool_use_id':'1','content':[" IMAGE "]}]}]}"));
    assert_json(exchange.ask.messages,
                "[{'role':'system','content':'A\\n\\nB'},{'role':'user','content':" PLACEHOLDER "},"
                "{'role':'assistant','content':'','reasoning_content':'Hm','tool_calls':["
                "{'id':'1','type':'function','function':{'name':'f','arguments':{}}}]},"
                "{'role':'tool','tool_call_id':'1','content':" PLACEHOLDER "},{'role':'user','content':'C'}]");
    assert_json(exchange.ask.tools, "[{'type':'function','function':{'name':'f'},'defer_loading':true}]");
    assert_json(exchange.ask.schema, "{}");
    cr_assert(exchange.image_count == 2 && exchange.ask.reasoning_budget == 9);
    assert_any_types_are_served_or_refused();
}

Test(dialects, items_of_one_turn_become_one_message)
{
    cr_assert(reads(&responses_dialect,
                    "{'instructions':'A','tools':[{'type':'custom','name':'c','format':{'definition':'g'}},"
                    "{'type':'namespace','name':'n','description':'N','tools':[{'type':'function','name':'f'}]}],"
                    "'tool_choice':{'type':'custom','name':'c'},"
                    "'input':[{'type':'reasoning','summary':[{'text':'Hm'}]},"
                    "{'role':'assistant','content':[{'type':'output_text','text':'B'}]},{'type':'web_search_call'},"
                    "{'type':'function_call','call_id':'1','namespace':'n','name':'f','arguments':'{}'},"
                    "{'type':'function_call_output','call_id':'1','output':[{'type':'input_text','text':'C'}]}]}"));
    assert_json(exchange.ask.messages, "[{'role':'system','content':'A'},{'role':'assistant','content':'B',"
                                       "'reasoning_content':'Hm','tool_calls':[{'id':'1','type':'function','function':"
                                       "{'name':'n__f','arguments':'{}'}}]},"
                                       "{'role':'tool','tool_call_id':'1','content':'C'}]");
    assert_any_types_are_served_or_refused();
}

Test(dialects, json_as_python_and_javascript_write_it_gives_the_clean_result)
{
    defaults.sampling.temperature = 0.5f;
    cr_assert(reads(&chat_dialect,
                    "\xef\xbb\xbf{'messages':[{'role':'user','content':'a','content':'\\ud83d \\u0000'}],"
                    "'temperature':NaN,'max_tokens':Infinity,'top_k':1e30,'n':1.0}"));
    assert_json(exchange.ask.messages, "[{'role':'user','content':[{'type':'text','text':'\\ufffd \\u0000'}]}]");
    cr_assert(exchange.ask.sampling.temperature == 0.5f && exchange.ask.sampling.top_k == UINT32_MAX);
    cr_assert_eq(exchange.ask.max_tokens, 0);

    cr_assert(reads(&completions_dialect, "{'prompt':[7.0],'seed':18446744073709551615}"));
    cr_assert_eq(exchange.ask.tokens[0], 7);
    uint64_t seed = exchange.ask.sampling.seed;
    cr_assert(reads(&completions_dialect, "{'prompt':[7],'seed':12345678901234567890}"));
    cr_assert_neq(exchange.ask.sampling.seed, seed);
}

Test(dialects, what_the_sdks_can_say_reaches_the_conversation)
{
    static const struct {
        const struct dialect *by;
        const char *body, *messages, *tools;
    } cases[] = {
        {&chat_dialect, "{'messages':[{'role':'assistant','name':'al','refusal':'No'}]}",
         "[{'role':'assistant','name':'al','content':[{'type':'text','text':'No'}]}]", "null"},
        {&responses_dialect,
         "{'tool_choice':'required','input':[{'type':'reasoning','summary':[{'text':'A'},{'text':'B'}]},"
         "{'type':'additional_tools','tools':[{'type':'namespace','name':'n','description':'C\\u0000D',"
         "'tools':[{'type':'function','name':'f','description':'E'}]}]}]}",
         "[{'role':'assistant','content':'','reasoning_content':'AB'}]",
         "[{'type':'function','function':{'name':'n__f','description':'C\\u0000D\\n\\nE'}}]"},
        {&messages_dialect,
         "{'max_tokens':1,'tools':[{'name':'f','input_examples':[{}]}],'messages':[{'role':'user','content':["
         "{'type':'document','title':'A','context':'B','source':{'type':'content','content':'C'}},"
         "{'type':'document','source':{'type':'text','data':'D'}},"
         "{'type':'search_result','title':'E','source':'F','content':[{'type':'text','text':'G'}]}]}]}",
         "[{'role':'user','content':'A\\n\\nB\\n\\nC\\n\\nD\\n\\nE\\n\\nF\\n\\nG'}]",
         "[{'type':'function','function':{'name':'f','description':'Examples of its input:\\n[{}]'}}]"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        cr_assert(reads(cases[i].by, cases[i].body), "%s", refusal.message);
        assert_json(exchange.ask.messages, cases[i].messages);
        assert_json(exchange.ask.tools ? exchange.ask.tools : "null", cases[i].tools);
        assert_any_types_are_served_or_refused();
    }
    cr_assert(reads(&responses_dialect, "{'input':'a','prompt_cache_options':{'prewarm':true}}"));
    cr_assert(exchange.ask.prompt_only);
    cr_assert(reads(&messages_dialect, "{" HELLO ",'max_tokens':1,'thinking':{'type':'between_tools'}}"));
    cr_assert_str_eq(exchange.ask.reasoning, "none");
}

#define REFERENCE(name) "{'type':'tool_reference','tool_name':'" name "'}"

Test(dialects, a_tool_s_definition_is_shown_at_its_first_reference_only)
{
    cr_assert(reads(&messages_dialect,
                    "{'max_tokens':1,'tools':[{'name':'f','description':'Long'}],'messages':[{'role':'user',"
                    "'content':[" REFERENCE("f") "," REFERENCE("f") "," REFERENCE("g") "]}]}"));
    ASSERT_SAYS(exchange.ask.messages,
                "Long\\\"}\\n\\nYou may call the tool f, as shown before.\\n\\nThe tool g is not available.");
}

Test(dialects, a_response_fails_with_a_code_that_the_sdk_knows)
{
    cr_assert(reads(&responses_dialect, "{'input':'a','stream':true}"));
    dialect->fail(&exchange, &(struct refusal){.kind = REFUSAL_BUSY, .message = "Stopping."});
    assert_last_sent_says("{\"code\":\"server_error\",\"message\":\"Stopping.\"}");
}

Test(body, another_encoding_is_named_as_the_cause)
{
    static const struct span texts[] = {{"{\"\xe9\":1}", 7}, {"\xff\xfe{\0}\0", 6}, {"{\0}\0", 4}};
    struct allowance allowance;
    allowance_init(&allowance, 0);
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct body body = {.allowance = &allowance};
        cr_assert(body_add(&body, texts[i].bytes, texts[i].size, &refusal) && !body_parse(&body, &refusal));
        ASSERT_SAYS(refusal.message, "Encode it as UTF-8");
        body_free(&body);
    }
}

Test(dialects, adaptive_thinking_leaves_a_server_s_reasoning_off)
{
    defaults.reasoning = "none";
    cr_assert(reads(&messages_dialect,
                    "{" HELLO ",'max_tokens':1,'thinking':{'type':'adaptive'},'output_config':{'effort':'high'}}"));
    cr_assert_str_eq(exchange.ask.reasoning, "none");
    cr_assert(reads(&messages_dialect, "{" HELLO ",'max_tokens':1,'thinking':{'type':'enabled'}}"));
    cr_assert_str_eq(exchange.ask.reasoning, "on");
}

Test(dialects, silence_and_failure_are_real_events)
{
    static const struct {
        const struct dialect *by;
        const char *idle, *failure;
    } cases[] = {
        {&chat_dialect, "\"delta\":{}", "{\"error\":{\"message\":\"Broken.\""},
        {&completions_dialect, "\"text\":\"\"", "{\"error\":{\"message\":\"Broken.\""},
        {&responses_dialect, "response.in_progress", "response.failed"},
        {&messages_dialect, "{\"type\":\"text_delta\",\"text\":\"\"}", "\"api_error\",\"message\":\"Broken.\""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        cr_assert(reads(cases[i].by, cases[i].by == &completions_dialect
                                         ? "{'prompt':'a','stream':true}"
                                         : "{" HELLO ",'input':'a','max_tokens':1,'stream':true}"));
        dialect->open(&exchange, &(sluice_progress){0});
        for (int round = 0; round < 2; round++) {
            json_array_clear(sent);
            dialect->idle(&exchange);
            assert_last_sent_says(cases[i].idle);
        }
        dialect->fail(&exchange, &(struct refusal){.kind = REFUSAL_FAILED, .message = "Broken."});
        assert_last_sent_says(cases[i].failure);
    }
}

Test(agents, names_are_quoted_for_each_file)
{
    char *text;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    agents_print(stream, "http://[::1]:80", "it's \"$x\"", 70000, false);
    fclose(stream);
    ASSERT_SAYS(text, "ANTHROPIC_MODEL='it'\\''s \"$x\"'\n");
    ASSERT_SAYS(text, "OPENAI_BASE_URL='http://[::1]:80/v1'\n");
    ASSERT_SAYS(text, "model = \"it's \\\"$x\\\"\"\n");
    ASSERT_SAYS(text, "model_context_window = 70000\n");
    cr_assert_null(strstr(text, "SLUICE_API_KEY"));
    free(text);
}
