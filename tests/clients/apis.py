"""Each API's SDK behind one function, so that a behaviour is tested once for all of them.

A conversation is a list in the API's own form. An Api asks for the next turn, streamed through the SDK's accumulator or
not, and adds the reply to that list the way the SDK's users do."""

import dataclasses
import json

import pydantic

WEATHER = {
    "type": "object",
    "properties": {"city": {"type": "string", "maxLength": 20}, "days": {"enum": [1, 2, 3]}},
    "required": ["city", "days"],
    "additionalProperties": False,
}


class Verdict(pydantic.BaseModel):
    guilty: bool
    votes: int


@dataclasses.dataclass
class Turn:
    text: str
    reasoning: str
    calls: list  # of (name, arguments)
    finish: str
    prompt_tokens: int
    output_tokens: int
    cached_tokens: int = dataclasses.field(compare=False)
    call_ids: list = dataclasses.field(compare=False)


def user(text):
    return [{"role": "user", "content": text}]


class Chat:
    ended, called, cut = "stop", "tool_calls", "length"
    tools = {"tools": [{"type": "function", "function": {"name": n, "parameters": WEATHER}} for n in ("rain", "sun")]}
    any_tool = {"tool_choice": "required", "parallel_tool_calls": False}
    named_tool = {"tool_choice": {"type": "function", "function": {"name": "sun"}}, "parallel_tool_calls": False}
    no_tool = {"tool_choice": "none"}
    thinking, no_thinking = {"reasoning_effort": "high"}, {"reasoning_effort": "none"}

    def __init__(self, clients):
        self.api = clients.openai.chat.completions

    @staticmethod
    def format(schema):
        return {"response_format": {"type": "json_schema", "json_schema": {"name": "it", "schema": schema}}}

    def ask(self, history, streams, limit=500, **settings):
        settings = {"model": "any", "messages": history, "max_completion_tokens": limit, **settings}
        if streams:
            with self.api.stream(stream_options={"include_usage": True}, **settings) as stream:
                reply = stream.until_done().current_completion_snapshot
        else:
            reply = self.api.create(**settings)
        message, usage = reply.choices[0].message, reply.usage
        calls = message.tool_calls or []
        history.append(message.model_dump(exclude_unset=True))
        assert usage.total_tokens == usage.prompt_tokens + usage.completion_tokens
        return Turn(
            message.content or "",
            getattr(message, "reasoning_content", ""),
            [(call.function.name, json.loads(call.function.arguments)) for call in calls],
            reply.choices[0].finish_reason,
            usage.prompt_tokens,
            usage.completion_tokens,
            usage.prompt_tokens_details.cached_tokens,
            [call.id for call in calls],
        )

    @staticmethod
    def results(ids):
        return [{"role": "tool", "tool_call_id": id, "content": "fine"} for id in ids]

    def parse(self, history):
        return self.api.parse(model="any", messages=history, response_format=Verdict).choices[0].message.parsed


class Responses:
    ended, called, cut = "completed", "completed", "incomplete"
    tools = {"tools": [{"type": "function", "name": n, "parameters": WEATHER, "strict": True} for n in ("rain", "sun")]}
    any_tool, no_tool = Chat.any_tool, Chat.no_tool
    named_tool = {"tool_choice": {"type": "function", "name": "sun"}, "parallel_tool_calls": False}
    thinking, no_thinking = {"reasoning": {"effort": "high"}}, {"reasoning": {"effort": "none"}}

    def __init__(self, clients):
        self.api = clients.openai.responses

    @staticmethod
    def format(schema):
        return {"text": {"format": {"type": "json_schema", "name": "it", "schema": schema}}}

    def stream(self, settings):
        with self.api.stream(**settings) as stream:
            events = list(stream)
        reply = events[-1].response
        assert [event.sequence_number for event in events] == list(range(len(events)))
        assert [e.item.id for e in events if e.type == "response.output_item.done"] == [i.id for i in reply.output]
        for item in reply.output:
            pieces = [e.delta for e in events if e.type.endswith(".delta") and e.item_id == item.id]
            whole = item.content[0].text if hasattr(item, "content") else getattr(item, "input", None) or item.arguments
            assert "".join(pieces) == whole
        return reply

    def ask(self, history, streams, limit=500, **settings):
        settings = {"model": "any", "input": history, "max_output_tokens": limit, **settings}
        reply = self.stream(settings) if streams else self.api.create(**settings)
        history.extend(item.model_dump(exclude_unset=True, warnings=False) for item in reply.output)
        calls = [item for item in reply.output if item.type == "function_call"]
        return Turn(
            reply.output_text,
            "".join(item.content[0].text for item in reply.output if item.type == "reasoning"),
            [(call.name, json.loads(call.arguments)) for call in calls],
            reply.status,
            reply.usage.input_tokens,
            reply.usage.output_tokens,
            reply.usage.input_tokens_details.cached_tokens,
            [call.call_id for call in calls],
        )

    @staticmethod
    def results(ids):
        return [{"type": "function_call_output", "call_id": id, "output": "fine"} for id in ids]

    def parse(self, history):
        return self.api.parse(model="any", input=history, text_format=Verdict).output_parsed


class Messages:
    ended, called, cut = "end_turn", "tool_use", "max_tokens"
    tools = {"tools": [{"name": name, "input_schema": WEATHER} for name in ("rain", "sun")]}
    any_tool = {"tool_choice": {"type": "any", "disable_parallel_tool_use": True}}
    named_tool = {"tool_choice": {"type": "tool", "name": "sun", "disable_parallel_tool_use": True}}
    no_tool = {"tool_choice": {"type": "none"}}
    thinking, no_thinking = {"thinking": {"type": "adaptive"}}, {"thinking": {"type": "disabled"}}

    def __init__(self, clients):
        self.api = clients.anthropic.messages

    @staticmethod
    def format(schema):
        return {"output_config": {"format": {"type": "json_schema", "schema": schema}}}

    def ask(self, history, streams, limit=500, **settings):
        settings = {"model": "any", "messages": history, "max_tokens": limit, **settings}
        if streams:
            with self.api.stream(**settings) as stream:
                reply = stream.get_final_message()
        else:
            reply = self.api.create(**settings)
        history.append({"role": "assistant", "content": reply.content})
        calls, usage = [block for block in reply.content if block.type == "tool_use"], reply.usage
        return Turn(
            "".join(block.text for block in reply.content if block.type == "text"),
            "".join(block.thinking for block in reply.content if block.type == "thinking"),
            [(call.name, call.input) for call in calls],
            reply.stop_reason,
            usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens,
            usage.output_tokens,
            usage.cache_read_input_tokens,
            [call.id for call in calls],
        )

    @staticmethod
    def results(ids):
        return user([{"type": "tool_result", "tool_use_id": id, "content": "fine"} for id in ids])

    def parse(self, history):
        return self.api.parse(model="any", messages=history, max_tokens=500, output_format=Verdict).parsed_output


APIS = [Chat, Responses, Messages]
