/* Whole requests, in the formats of ChatML. */
#include <xxhash.h>

#include "tests/engine/requests/scripted.h"

#define CALL(name, arguments) "<tool_call>\n{\"name\": \"" name "\", \"arguments\": " arguments "}\n</tool_call>"

/* With no source, the model keeps its own template: ChatML, with JSON calls and reasoning that the model opens. */
static void serve(const char *template_source)
{
    serve_model(synth_model("llama", NULL, "model.gguf", 1), template_source);
}

TestSuite(requests, .fini = clean_up, .timeout = 120);

Test(requests, a_reply_comes_as_reasoning_text_and_calls)
{
    serve(NULL);
    const char *lines = "<think>\n12\n</think>\n\nOK<|im_start|>.\n" CALL("heat", ARGUMENTS) "\n" CALL("now", "{}");
    run(lines, (sluice_ask){.tools = TOOLS});
    expect("12", "OK.", "heat" ARGUMENTS "now{}", SLUICE_FINISH_CALLS);
    cr_assert_eq(reply.progress.reasoning_tokens, 6);
    run(lines, (sluice_ask){.tools = TOOLS, .single_call = true});
    expect("12", "OK.", "heat" ARGUMENTS, SLUICE_FINISH_CALLS);
    run(lines, (sluice_ask){.tools = TOOLS, .max_tokens = 16});
    expect("12", "OK.\n<tool_call>\n{", "", SLUICE_FINISH_LIMIT);
}

Test(requests, no_calls_come_without_tools_or_against_the_choice)
{
    serve(NULL);
    run(CALL("now", "{}"), (sluice_ask){0});
    expect("", CALL("now", "{}"), "", SLUICE_FINISH_END);
    run(CALL("now", "{}"), (sluice_ask){.tools = TOOLS, .tool_choice = SLUICE_TOOLS_NONE});
    expect("", NULL, "", SLUICE_FINISH_END);
    cr_assert_eq(reply.tokens[0], '<', "the tag's own token is banned");
}

Test(requests, tokens_and_hash_are_those_of_sampling_by_hand)
{
    const int32_t prompt[] = {5, 6, 7};
    sluice_sampling sampling = {.temperature = 1, .seed = 3, .repeat_penalty = 1.2f};
    serve(NULL);
    run(NULL, (sluice_ask){.tokens = prompt,
                           .token_count = 3,
                           .max_tokens = 20,
                           .ignore_end = true,
                           .sampling = sampling,
                           .wants_logprobs = true,
                           .alternative_count = 3});
    expect("", NULL, "", SLUICE_FINISH_LIMIT);
    cr_assert_eq(reply.token_count, 20);
    sluice_scheduler_stop(scheduler);
    scheduler = NULL;

    sluice_sampler *sampler;
    sluice_sequence *sequence = new_sequence(model);
    ASSERT_OK((status)sluice_sampler_create(model, &sampling, &sampler, &error));
    float logits[TINY_VOCABULARY];
    uint64_t hash = 0;
    for (size_t i = 0; i < 20; i++) {
        ASSERT_OK(
            (status)sluice_sequence_feed(sequence, i ? &reply.tokens[i - 1] : prompt, i ? 1 : 3, logits, NULL, &error));
        hash = XXH3_64bits_withSeed(logits, sizeof logits, hash);
        cr_assert_eq(sluice_sample(sampler, sequence, logits), reply.tokens[i]);
    }
    cr_assert_eq(reply.progress.logits_hash, hash);

    sluice_sequence_truncate(sequence, 0);
    ASSERT_OK((status)sluice_sequence_feed(sequence, prompt, 3, logits, NULL, &error));
    double total = 0;
    unsigned better_count = 0;
    for (int token = 0; token < TINY_VOCABULARY; token++) {
        total += exp((double)logits[token]);
        better_count += logits[token] > logits[reply.first_alternatives[2].token];
    }
    cr_assert_float_eq(reply.first.logprob, logits[reply.first.token] - log(total), 1e-4);
    cr_assert_eq(better_count, 2);
    cr_assert_gt(reply.first_alternatives[0].logprob, reply.first_alternatives[1].logprob);
    sluice_sampler_free(sampler);
    sluice_sequence_free(sequence);
}

Test(requests, a_reply_ends_at_a_stop_or_where_the_context_does)
{
    static const int32_t prompt[CONTEXT_TOKENS + 1];
    serve(NULL);
    run(" <think>1 2 3",
        (sluice_ask){
            .tokens = prompt, .token_count = 1, .stops = (sluice_text[]){{"x", 1}, {"2 ", 2}}, .stop_count = 2});
    expect("", " <think>1 ", "", SLUICE_FINISH_STOP);
    cr_assert_eq(reply.progress.stop_index, 1);
    run("12345", (sluice_ask){.tokens = prompt, .token_count = CONTEXT_TOKENS - 2});
    expect("", "123", "", SLUICE_FINISH_CONTEXT);
    run(NULL, (sluice_ask){.tokens = prompt, .token_count = CONTEXT_TOKENS - 3, .schema = PARAMETERS});
    expect("", NULL, "", SLUICE_FINISH_CONTEXT);
    cr_assert_eq(reply.token_count, 4);
    run(NULL, (sluice_ask){.prompt_only = true});
    expect("", "", "", SLUICE_FINISH_LIMIT);

    for (size_t count = CONTEXT_TOKENS; count <= CONTEXT_TOKENS + 1; count++) {
        sluice_request *request;
        ASSERT_OK((status)sluice_request_create(model, &(sluice_ask){.tokens = prompt, .token_count = count}, &request,
                                                &error));
        cr_assert_eq(sluice_request_start(request, scheduler, &error), SLUICE_MISUSED);
        ASSERT_SAYS(error.message, "context");
        sluice_request_free(request);
    }
}

Test(requests, biases_favour_and_ban_tokens)
{
    serve(NULL);
    sluice_bias biases[TINY_VOCABULARY] = {{'a', 1000}, {'b', 500}, {'a', -INFINITY}};
    run(NULL, (sluice_ask){.biases = biases, .bias_count = 3, .max_tokens = 3, .sampling.temperature = 1});
    expect("", "bbb", "", SLUICE_FINISH_LIMIT);
    run(NULL,
        (sluice_ask){.biases = &(sluice_bias){END_TOKEN, 1000}, .bias_count = 1, .max_tokens = 3, .ignore_end = true});
    expect("", "", "", SLUICE_FINISH_LIMIT);
    for (int32_t token = 0; token < TINY_VOCABULARY; token++)
        biases[token] = (sluice_bias){token, -INFINITY};
    run(NULL, (sluice_ask){.biases = biases, .bias_count = TINY_VOCABULARY});
    cr_assert_eq(reply.result, SLUICE_MISUSED);
    ASSERT_SAYS(error.message, "ban every token");
}

Test(requests, a_spent_budget_closes_the_reasoning_in_one_batch)
{
    serve(NULL);
    run("<think>123\n</think>\n\n4", (sluice_ask){.reasoning_budget = 4});
    expect("123", "4", "", SLUICE_FINISH_END);
    cr_assert_eq(sample_count, 8, "of ten tokens and the end, two were imposed");
    run("<think>123456789", (sluice_ask){.reasoning_budget = 4, .max_tokens = 8});
    expect("123", NULL, "", SLUICE_FINISH_LIMIT);
    run("<think>" CALL("now", "{}"), (sluice_ask){.tools = TOOLS, .reasoning_budget = 4});
    expect("", "", "now{}", SLUICE_FINISH_CALLS);
}

Test(requests, a_schema_holds_the_answer_and_forced_text_is_not_sampled)
{
    serve(NULL);
    for (uint64_t seed = 0; seed < 5; seed++) {
        run(NULL,
            (sluice_ask){.schema = PARAMETERS, .reasoning = "none", .sampling = {.temperature = 2, .seed = seed}});
        expect("", NULL, "", SLUICE_FINISH_END);
        expect_arguments(reply.text);
        cr_assert_lt(2 * sample_count, reply.token_count);
    }
    run(NULL, (sluice_ask){.schema = "{\"const\": \"a <|im_end|> <think> b\"}", .reasoning = "none"});
    expect("", "\"a <|im_end|> <think> b\"", "", SLUICE_FINISH_END);
}

Test(requests, reasoning_before_a_constrained_answer_is_free_but_cannot_end_the_reply)
{
    serve(NULL);
    run("<think>\nAny {text\n</think>\n\n" ARGUMENTS, (sluice_ask){.schema = PARAMETERS});
    expect("Any {text", ARGUMENTS, "", SLUICE_FINISH_END);
    run("<think>Done.", (sluice_ask){.schema = PARAMETERS});
    expect("Done.", NULL, "", SLUICE_FINISH_END);
    expect_arguments(reply.text);
    run("<think>\xff", (sluice_ask){.schema = PARAMETERS, .reasoning_budget = 30, .sampling.temperature = 1});
    expect(NULL, NULL, "", SLUICE_FINISH_END);
    expect_arguments(reply.text);
}

Test(requests, a_schema_with_optional_tools_allows_either)
{
    serve(NULL);
    sluice_ask ask = {.schema = PARAMETERS, .tools = TOOLS};
    run(ARGUMENTS, ask);
    expect("", ARGUMENTS, "", SLUICE_FINISH_END);
    run(CALL("now", "{}") "\n" CALL("heat", ARGUMENTS), ask);
    expect("", "", "now{}heat" ARGUMENTS, SLUICE_FINISH_CALLS);
}

static void check_required_calls(const char *template_source, const char *two_calls)
{
    serve(template_source);
    sluice_ask ask = {.tools = TOOLS, .tool_choice = SLUICE_TOOLS_REQUIRED, .reasoning_budget = 8};
    run(two_calls, ask);
    expect(NULL, "", "now{}heat" ARGUMENTS, SLUICE_FINISH_CALLS);
    ask.tool_name = "heat";
    for (ask.sampling.temperature = 2; ask.sampling.seed < 3; ask.sampling.seed++) {
        run(NULL, ask);
        expect(NULL, "", NULL, SLUICE_FINISH_CALLS);
        cr_assert_eq(strncmp(reply.calls, "heat", 4), 0);
        expect_arguments(reply.calls + 4);
    }
}

Test(requests, a_required_call_is_made_in_json)
{
    check_required_calls(NULL, CALL("now", "{}") "\n" CALL("heat", ARGUMENTS));
}

Test(requests, a_required_call_is_made_in_tags_after_reasoning_that_the_prompt_opened)
{
    check_required_calls("{{ tools | tojson }}<function=f><parameter=p>{{ messages[0].content }}<think>",
                         "1</think>\n\n<tool_call>\n<function=now>\n</function>\n</tool_call>\n<tool_call>\n"
                         "<function=heat>\n<parameter=temperature>\nwarm\n</parameter>\n<parameter=on>\ntrue\n"
                         "</parameter>\n</function>\n</tool_call>");
}

Test(requests, a_required_call_is_made_in_a_list)
{
    check_required_calls(
        "{{ tools | tojson }}<|tool_call|>{{ messages[0].content }}",
        "<|tool_call|>[{\"name\": \"now\", \"arguments\": {}}, {\"name\": \"heat\", \"arguments\": " ARGUMENTS "}]");
}

Test(requests, a_faulty_ask_is_refused_by_the_name_of_its_field)
{
    serve(NULL);
    const struct {
        sluice_ask ask;
        const char *complaint;
    } cases[] = {
        {{0}, "prompt is empty"},
        {{.messages = "["}, "messages is not valid JSON"},
        {{HELLO, .variables = "{"}, "variables is not valid JSON"},
        {{HELLO, .tools = "{}"}, "tools must be a list"},
        {{HELLO, .tools = "[{\"name\": \"a\"}, {\"function\": {}}]"}, "tools[1].function.name"},
        {{HELLO, .tools = "[{\"name\": \"a\", \"parameters\": 1}]"}, "tools[0].function.parameters"},
        {{HELLO, .tool_choice = SLUICE_TOOLS_REQUIRED}, "there are no tools"},
        {{HELLO, TOOLS, .tool_choice = SLUICE_TOOLS_REQUIRED, .tool_name = "cool"}, "\"cool\", which is not in tools"},
        {{HELLO, .schema = "[]"}, "schema must be"},
        {{HELLO, .biases = &(sluice_bias){TINY_VOCABULARY, 1}, .bias_count = 1}, "bias is for token 512"},
        {{HELLO, .biases = &(sluice_bias){1, NAN}, .bias_count = 1}, "bias of token 1"},
        {{HELLO, .stops = &(sluice_text){"\xa9", 1}, .stop_count = 1}, "stops[0]"},
        {{HELLO, .stops = &(sluice_text){(char[4097]){0}, 4097}, .stop_count = 1}, "the limit is 4096"},
        {{HELLO, .alternative_count = 21}, "alternative_count"},
        {{HELLO, .sampling.top_p = 2}, "top-p"},
        {{HELLO, .tokens = &(int32_t){1}, .token_count = 1}, "both messages and tokens"},
        {{.tokens = &(int32_t){-1}, .token_count = 1}, "token -1"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        sluice_request *request;
        cr_assert_eq(sluice_request_create(model, &cases[i].ask, &request, &error), SLUICE_MISUSED, "case %zu", i);
        cr_assert_null(request);
        ASSERT_SAYS(error.message, cases[i].complaint);
    }
}

Test(requests, one_may_be_freed_at_any_moment)
{
    serve(NULL);
    for (int event_count = 0; event_count < 12; event_count++) {
        sluice_event event;
        sluice_request *request, *unstarted;
        sluice_ask ask = {HELLO, .ignore_end = true};
        ASSERT_OK((status)sluice_request_create(model, &ask, &request, &error));
        ASSERT_OK((status)sluice_request_create(model, &ask, &unstarted, &error));
        ASSERT_OK((status)sluice_request_start(request, scheduler, &error));
        cr_assert_eq(sluice_request_next(unstarted, 0, &event, &error), SLUICE_MISUSED);
        for (int i = 0; i < event_count; i++)
            ASSERT_OK((status)sluice_request_next(request, i % 2 ? 0 : INFINITY, &event, &error));
        sluice_request_free(request);
        sluice_request_free(unstarted);
    }
    run("Still here.", (sluice_ask){0});
    expect("", "Still here.", "", SLUICE_FINISH_END);
}
