"""What all three conversational APIs do alike, through the official SDKs."""

import concurrent.futures
import json

import anthropic
import openai
import pytest
from apis import APIS, WEATHER, Verdict, user
from conftest import Clients
from rig import call, script, think

BAD_REQUEST = (openai.BadRequestError, anthropic.BadRequestError)
both_ways = pytest.mark.parametrize("streams", [False, True], ids=["whole", "streamed"])


@pytest.fixture(params=APIS)
def api(request, clients):
    return request.param(clients)


def seeded(seed):
    return {"extra_body": {"seed": seed, "temperature": 1}}


def fits_weather(value):
    return set(value) == {"city", "days"} and isinstance(value["city"], str) and value["days"] in (1, 2, 3)


@both_ways
def test_text_arrives_as_written(api, streams):
    text = 'Grüße, 世界 🌊 "quoted"\\\n\ndata: [DONE]\0 end'
    turn = api.ask(user("a NUL: \0 " + script(text)), streams)
    assert (turn.text, turn.reasoning, turn.calls, turn.finish) == (text, "", [], api.ended)


@both_ways
def test_calls_and_reasoning_come_back_and_are_not_computed_again(api, streams):
    calls = [("rain", {"city": "Zürich", "days": 2}), ("sun", {"city": "12345", "days": 3})]
    first_reply = think("Two cities.") + "Looking.\n" + "\n".join(call(name, **values) for name, values in calls)
    history = user(f"{type(api)} {streams} " + script(first_reply, think("Easy.") + "Both fine."))
    first = api.ask(history, streams, **api.tools, **api.thinking)
    assert (first.reasoning, first.text, first.calls, first.finish) == ("Two cities.", "Looking.", calls, api.called)
    assert len(set(first.call_ids)) == 2

    history += api.results(first.call_ids)
    second = api.ask(history, streams, **api.tools, **api.thinking)
    assert (second.reasoning, second.text, second.finish) == ("Easy.", "Both fine.", api.ended)
    assert second.cached_tokens >= first.prompt_tokens + first.output_tokens - 1


def test_reasoning_can_be_turned_off(api):
    turn = api.ask(user(script(think("Hm.") + "Yes.")), False, **api.no_thinking)
    assert (turn.reasoning, turn.text) == ("", "Yes.")


def test_no_tool_is_called_when_the_choice_is_none(api):
    turn = api.ask(user(script(call("sun", city="Rome", days=1))), False, limit=80, **api.tools, **api.no_tool)
    assert turn.calls == []


def test_parse_helper_yields_the_object(api):
    assert api.parse(user(script('{"guilty": false, "votes": 12}'))) == Verdict(guilty=False, votes=12)


@both_ways
def test_only_the_answer_is_constrained(api, streams):
    reply = think("Not JSON.") + '{"city": "Oslo", "days": 1}'
    turn = api.ask(user(script(reply)), streams, **api.format(WEATHER), **api.thinking)
    assert (turn.reasoning, json.loads(turn.text)) == ("Not JSON.", {"city": "Oslo", "days": 1})


@pytest.mark.parametrize("seed", range(3))
def test_random_model_keeps_to_the_schema(api, seed):
    turn = api.ask(user("Weather?"), seed == 0, **api.format(WEATHER), **api.no_thinking, **seeded(seed))
    assert turn.finish == api.ended and fits_weather(json.loads(turn.text))


@both_ways
def test_random_model_calls_a_tool_when_it_must(api, streams):
    for choice, names in ((api.any_tool, ("rain", "sun")), (api.named_tool, ("sun",))):
        turn = api.ask(user("Weather?"), streams, **api.tools, **choice, **api.no_thinking, **seeded(int(streams)))
        [(name, arguments)] = turn.calls
        assert turn.finish == api.called and name in names and fits_weather(arguments)


def test_random_bytes_stream_as_they_come_whole(api):
    turns = []
    for seed in range(4):
        settings = {**api.tools, **api.thinking, **seeded(seed)}
        whole, streamed = (api.ask(user("Anything."), streams, 30 + seed, **settings) for streams in (False, True))
        assert whole == streamed
        turns.append(whole)
    assert any("\ufffd" in turn.text for turn in turns)


def test_reply_cut_anywhere_streams_as_it_comes_whole(api):
    prompt = script(think("é🌊") + "世\n" + call("sun", city="é", days=1))
    for limit in (*range(1, 20), 30, 50):
        settings = {**api.tools, **api.thinking}
        whole, streamed = (api.ask(user(prompt), streams, limit, **settings) for streams in (False, True))
        assert whole == streamed and (whole.finish, whole.output_tokens, whole.calls) == (api.cut, limit, [])


def test_limit_beyond_the_context_is_clamped(api):
    assert api.ask(user(script("Fine.")), True, limit=10**12).text == "Fine."


@both_ways
def test_overflow_is_worded_as_clients_expect(api, streams):
    words = r"prompt is too long: 5\d\d\d tokens > 409\d maximum|maximum context length is 4096 tokens"
    with pytest.raises(BAD_REQUEST, match=words) as caught:
        api.ask(user("7" * 5000), streams)
    assert isinstance(caught.value, anthropic.APIError) or caught.value.code == "context_length_exceeded"


def test_fault_names_its_field_and_the_next_request_works(api):
    with pytest.raises(BAD_REQUEST, match=r"\[0\]\.content"):
        api.ask(user(7), True)
    assert api.ask(user(script("Fine.")), False).text == "Fine."


def test_wrong_key_is_an_authentication_error(api, clients):
    with pytest.raises((openai.AuthenticationError, anthropic.AuthenticationError)):
        type(api)(Clients(clients.url, "wrong")).ask(user("Hello."), False)


def test_keep_alive_events_leave_the_reply_as_it_is(start):
    prompt = script(think("Hm.") + call("sun", city="Rome", days=1))

    def ask(api):
        return api.ask(user(prompt), True, **api.tools, **api.thinking)

    with start(prefill_s=7) as slow, concurrent.futures.ThreadPoolExecutor() as pool:
        turns = list(pool.map(ask, (api(slow) for api in APIS)))
    for turn in turns:
        assert (turn.reasoning, turn.text, turn.calls) == ("Hm.", "", [("sun", {"city": "Rome", "days": 1})])
