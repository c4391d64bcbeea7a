"""What only OpenAI's APIs have."""

import math

import openai
import pytest
from apis import Chat, Responses, Verdict, user
from rig import call, script, think

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # the SDK says so of plain completions
RANDOM = {"model": "any", "seed": 5, "temperature": 1, "max_tokens": 24, "extra_body": {"ignore_eos": True}}


def test_model_is_listed(clients):
    assert len(clients.openai.models.list().data) == 1


def test_completion_of_random_bytes_streams_as_it_comes_whole(clients):
    whole = clients.openai.completions.create(prompt="Once", logprobs=2, **RANDOM)
    # The SDK's type for these chunks wants a finish reason in each, which OpenAI's own do not have either.
    lenient = clients.openai.with_options(_extra_kwargs={"_strict_response_validation": False})
    choices = [
        chunk.choices[0] for chunk in lenient.completions.create(prompt="Once", logprobs=2, stream=True, **RANDOM)
    ]
    assert "".join(choice.text for choice in choices) == whole.choices[0].text
    values = [value for choice in choices if choice.logprobs for value in choice.logprobs.token_logprobs]
    assert values == whole.choices[0].logprobs.token_logprobs and len(values) == 24
    assert choices[-1].finish_reason == whole.choices[0].finish_reason == "length"
    assert whole.timings["predicted_n"] == whole.usage.completion_tokens == 24
    assert whole.timings["prompt_n"] + whole.timings["cache_n"] == whole.usage.prompt_tokens


def test_prompt_may_be_token_ids(clients):
    texts = {
        clients.openai.completions.create(prompt=p, **RANDOM).choices[0].text for p in ("12", [49, 50], [[49, 50]])
    }
    assert len(texts) == 1


def test_logprobs_spell_the_reply_and_stream_alike(clients):
    api = clients.openai.chat.completions
    settings = {"model": "any", "messages": user(script("né🌊 x")), "logprobs": True, "top_logprobs": 20}
    entries = api.create(**settings).choices[0].logprobs.content
    assert b"".join(bytes(entry.bytes) for entry in entries).decode() == "né🌊 x"
    for entry in entries:
        best = [alternative.logprob for alternative in entry.top_logprobs]
        assert len(best) == 20 and best == sorted(best, reverse=True) and entry.logprob <= best[0]
        assert 0 < sum(map(math.exp, best)) <= 1
    with api.stream(**settings) as stream:
        assert stream.get_final_completion().choices[0].logprobs.content == entries


def test_stop_string_ends_the_text(clients):
    turn = Chat(clients).ask(user(script("one, two, three")), True, stop=["four", ", th"])
    assert (turn.text, turn.finish) == ("one, two", "stop")


def test_bias_steers_the_model(clients):
    assert Chat(clients).ask(user("Go."), False, 5, logit_bias={str(ord("7")): 100}).text == "77777"


def test_stream_parses_a_strict_tool(clients):
    settings = {"messages": user(script(call("Verdict", guilty=True, votes=7))), "model": "any"}
    with clients.openai.chat.completions.stream(tools=[openai.pydantic_function_tool(Verdict)], **settings) as stream:
        message = stream.get_final_completion().choices[0].message
    assert message.content is None
    assert message.tool_calls[0].function.parsed_arguments == Verdict(guilty=True, votes=7)


@pytest.mark.parametrize("streams", [False, True])
def test_custom_and_namespaced_calls_keep_their_own_form(clients, streams):
    nested = {"type": "function", "name": "find", "parameters": {"type": "object"}, "strict": False}
    tools = [
        {"type": "web_search"},
        {"type": "custom", "name": "apply_patch"},
        {"type": "namespace", "name": "files", "description": "Files.", "tools": [nested]},
    ]
    patch = '*** Begin Patch\n+"x"\\\n*** End Patch'
    history = user(f"{streams}" + script(call("apply_patch", input=patch) + "\n" + call("files__find", n=1), "Done."))
    first = Responses(clients).ask(history, streams, tools=tools)
    custom, function = history[1:]
    assert (custom["type"], custom["name"], custom["input"]) == ("custom_tool_call", "apply_patch", patch)
    assert (function["namespace"], function["name"]) == ("files", "find")

    history.append({"type": "custom_tool_call_output", "call_id": custom["call_id"], "output": "fine"})
    second = Responses(clients).ask(history + Responses.results(first.call_ids), streams, tools=tools)
    assert second.text == "Done." and second.cached_tokens >= first.prompt_tokens + first.output_tokens - 1


def test_encrypted_content_alone_brings_reasoning_back(clients):
    history = user(script(think("Sealed é.") + "One.", "Two."))
    first = Responses(clients).ask(history, True, include=["reasoning.encrypted_content"])
    del history[1]["content"]
    second = Responses(clients).ask(history + user("More."), True)
    assert second.cached_tokens >= first.prompt_tokens + first.output_tokens - 1
