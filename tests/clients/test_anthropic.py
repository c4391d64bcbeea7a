"""What only Anthropic's Messages have."""

import pytest
from apis import WEATHER, Messages, user
from rig import call, script, think


@pytest.fixture
def api(clients):
    return Messages(clients)


def test_count_is_that_of_the_request(api):
    settings = {"system": "Be brief.", **api.tools}
    count = api.api.count_tokens(model="any", messages=user(script("Hi.")), **settings).input_tokens
    assert count == api.ask(user(script("Hi.")), False, **settings).prompt_tokens


def test_no_tokens_only_warm_the_cache(api):
    prompt = "Warm this. " * 20 + script("Hi.")
    warming = api.ask(user(prompt), False, limit=0)
    assert (warming.text, warming.output_tokens, warming.finish) == ("", 0, "max_tokens")
    assert api.ask(user(prompt), False).cached_tokens >= warming.prompt_tokens - 1


def test_stop_sequence_is_named(api):
    settings = {"model": "any", "max_tokens": 99, "stop_sequences": ["x", "wo"]}
    with api.api.stream(messages=user(script("one two")), **settings) as stream:
        reply = stream.get_final_message()
    assert (reply.content[0].text, reply.stop_reason, reply.stop_sequence) == ("one t", "stop_sequence", "wo")


def test_full_context_has_its_own_stop_reason(start):
    with start("--ctx", "256") as small:
        turn = Messages(small).ask(user(script("7" * 90)), True, limit=32000)
    assert turn.finish == "model_context_window_exceeded" and set(turn.text) == {"7"}


def test_budget_ends_the_thinking(api):
    turn = api.ask(user(script(think("1" * 60) + "So.")), True, thinking={"type": "enabled", "budget_tokens": 10})
    assert 5 <= len(turn.reasoning) <= 10 and turn.text == "So."


@pytest.mark.parametrize("streams", [False, True])
def test_omitted_thinking_comes_back_in_its_signature(api, streams):
    history = user(f"{streams}" + script(think("Hidden é.") + "One.", "Two."))
    thinking = {"type": "adaptive", "display": "omitted"}
    first = api.ask(history, streams, thinking=thinking)
    assert (first.reasoning, first.text) == ("", "One.")
    second = api.ask(history + user("More."), streams, thinking=thinking)
    assert second.cached_tokens >= first.prompt_tokens + first.output_tokens - 1


def test_claude_code_s_changing_request_keeps_its_prefix(api):
    def system(version):
        return [
            {"type": "text", "text": f"x-anthropic-billing-header: cc_version={version};"},
            {"type": "text", "text": "You help.", "cache_control": {"type": "ephemeral"}},
        ]

    rain, sun = api.tools["tools"]
    history = user(script(call("rain", city="A", days=1), call("snow", city="B", days=2)))
    history.append({"role": "system", "content": [{"type": "text", "text": "Linux."}]})
    first = api.ask(history, True, system=system(1), tools=[rain, sun], **api.thinking)

    history[1]["content"] = "Linux."
    reference = {"type": "tool_reference", "tool_name": "snow"}
    history += user([{"type": "tool_result", "tool_use_id": first.call_ids[0], "content": [reference]}])
    snow = {"name": "snow", "input_schema": WEATHER, "defer_loading": True}
    second = api.ask(history, True, system=system(2), tools=[rain, snow, sun], **api.thinking)
    assert second.calls == [("snow", {"city": "B", "days": 2})]
    assert second.cached_tokens >= first.prompt_tokens + first.output_tokens - 1
