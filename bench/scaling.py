"""Measures what ten times the text costs: in templates, dialects, schemas, the tokenizer and the reply parser.

All inputs are synthetic. The exit status is 1 if a case fails, or grows by more than RATIO_LIMIT."""

import argparse
import json
import random
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

Json = dict[str, object]

MB = 1_000_000
RATIO_LIMIT = 30
NEGLIGIBLE_S = 0.05
# For each message these search the others, so the square is their own.
SEARCHING_TEMPLATES = ("gemma-4", "gpt-oss")
CODE = 'if (rows[i] < "</b>") {\n    sum += rows[i][0];\n}\n'
HELLO = [{"role": "user", "content": "Hello"}]

# By syntax: what a template of it spells, and a call with its one value left open.
CALLS = {
    "JSON in tags": ("<tool_call>", '<tool_call>{"name": "put", "arguments": {"a": JSON}}</tool_call>'),
    "a list": ("<|tool_call|>", '<|tool_call|>[{"name": "put", "arguments": {"a": JSON}}]'),
    "parameter tags": ("<parameter=", "<tool_call><function=put><parameter=a>TEXT</parameter></function></tool_call>"),
    "key and value tags": ("<arg_key>", "<tool_call>put<arg_key>a</arg_key><arg_value>TEXT</arg_value></tool_call>"),
    "bare keys": ("<|tool_call>", '<|tool_call>call:put{a:<|"|>TEXT<|"|>}<tool_call|>'),
    "Harmony": ("<|channel|><|message|>", '<|channel|>commentary to=functions.put<|message|>{"a": JSON}<|call|>'),
}


@dataclass
class Case:
    name: str
    size: int  # the larger of the two
    make: Callable[[int], Json | str]
    words: list[object]  # for bench/scaling.c, without the file
    may_square: bool = False


@cache
def prose(size: int) -> str:
    draw = random.Random(1)
    words = ["".join(draw.choices("etaoinshrdlucmfwyp", k=draw.randint(1, 9))) for _ in range(5000)]
    return " ".join(draw.choices([*words, "and so.\n"], k=size // 5))[:size]


def unbroken(size: int) -> Json:
    return {"prompt": "".join(random.Random(1).choices("etaoinshrdlu", k=size))}


def long_prompt(size: int) -> Json:
    return {"messages": [{"role": "user", "content": prose(size)}]}


def functions(count: int) -> list[Json]:
    properties = {f"p{i}": {"type": ("string", "integer")[i % 2], "description": "What it is for."} for i in range(8)}
    parameters = {"type": "object", "properties": properties, "required": ["p0"]}
    return [{"name": f"tool_{i}", "description": "What it does. " * 20, "parameters": parameters} for i in range(count)]


def many_tools(count: int) -> Json:
    tools = [{"type": "function", "function": function} for function in functions(count)]
    return {"messages": HELLO, "tools": tools, "tool_choice": "required"}


def chat_rounds(count: int) -> Json:
    """An agent's: one question, and then calls and results."""
    messages: list[object] = [*HELLO]
    for i in range(count // 2):
        call = {"id": f"c{i}", "type": "function", "function": {"name": "tool_0", "arguments": '{"p0": "a.c"}'}}
        messages.append({"role": "assistant", "content": "", "reasoning_content": "Hm. " * 50, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": f"c{i}", "content": CODE * 16})
    return {"messages": messages, "tools": many_tools(1)["tools"]}


def chat_turns(count: int) -> Json:
    return {"messages": [{"role": ("user", "assistant")[i % 2], "content": CODE * 8} for i in range(count + 1)]}


def messages_rounds(count: int) -> Json:
    messages: list[object] = [*HELLO]
    for i in range(count // 2):
        call = {"type": "tool_use", "id": f"c{i}", "name": "tool_0", "input": {"p0": "a.c"}}
        result = {"type": "tool_result", "tool_use_id": f"c{i}", "content": CODE * 16}
        messages += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    return {"messages": messages, "max_tokens": 1}


def reasoning_items(count: int) -> Json:
    return {"input": [*[{"type": "reasoning", "summary": [{"text": CODE * 16}]}] * count, *HELLO]}


def big_enum(count: int) -> Json:
    parameters = {"properties": {"a": {"type": "string", "enum": [f"value_{i}" for i in range(count)]}}}
    tool = {"type": "function", "function": {"name": "put", "parameters": parameters}}
    return {"messages": HELLO, "tools": [tool], "tool_choice": "required"}


def long_call(call: str, size: int) -> str:
    text = CODE * (size // len(CODE))
    return call.replace("TEXT", text).replace("JSON", json.dumps(text))


def unclosed_calls(call: str, size: int) -> str:
    """As a model that is stuck in a loop writes them."""
    start = call.replace("JSON", "[TEXT").partition("TEXT")[0]
    return start * (size // len(start))


def cases_of(model: Path, templates: list[Path]) -> Iterator[Case]:
    for template in templates:
        words: list[object] = ["render", template]
        searches = any(name in template.name for name in SEARCHING_TEMPLATES)
        yield Case(f"{template.stem}: bytes of a message", 10 * MB, long_prompt, words)
        yield Case(f"{template.stem}: tools", 500, many_tools, words)
        yield Case(f"{template.stem}: messages in turn", 2000, chat_turns, words, searches)
        yield Case(f"{template.stem}: calls and results", 2000, chat_rounds, words, searches)
        words = ["request", model, "chat/completions", template]
        yield Case(f"{template.stem}: tools, with a grammar", 500, many_tools, words)
        yield Case(f"{template.stem}: values of an enum", 100_000, big_enum, words)
    yield Case("Chat completions: messages", 2000, chat_rounds, ["request", model, "chat/completions"])
    yield Case("Messages: messages", 2000, messages_rounds, ["request", model, "messages"])
    yield Case("Responses: items of one turn", 2000, reasoning_items, ["request", model, "responses"])
    words = ["request", model, "completions"]
    yield Case("Tokenizer: bytes of prose", 10 * MB, lambda size: {"prompt": prose(size)}, words)
    yield Case("Tokenizer: bytes without a space", MB, unbroken, words)
    for name, (marks, call) in CALLS.items():
        yield Case(f"Reply, {name}: bytes of arguments", MB, partial(long_call, call), ["reply", marks, 1])
        yield Case(f"Reply, {name}: bytes of unclosed calls", MB, partial(unclosed_calls, call), ["reply", marks, 0])


def seconds_for(program: Path, case: Case, size: int, file: Path) -> float:
    text = case.make(size)
    file.write_text(text if isinstance(text, str) else json.dumps(text))
    words = [program, case.words[0], file, *case.words[1:]]
    return float(subprocess.run([*map(str, words)], capture_output=True, text=True, check=True).stdout)


def measure(program: Path, case: Case, file: Path) -> bool:
    """Prints a row, and returns whether the case scales."""
    try:
        small, large = (seconds_for(program, case, size, file) for size in (case.size // 10, case.size))
    except subprocess.CalledProcessError as failure:
        print(f"| {case.name} | {case.size:,} | {failure.stderr.strip()} | | |")
        return False
    print(f"| {case.name} | {case.size:,} | {small * 1e3:.1f} | {large * 1e3:.1f} | {large / small:.1f} |")
    return case.may_square or large < NEGLIGIBLE_S or large / small <= RATIO_LIMIT


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sluice", type=Path, required=True)
    parser.add_argument("--program", type=Path, required=True, help="bench/scaling.c, built")
    parser.add_argument("--model", type=Path, help="for its tokenizer; by default a synthetic one")
    parser.add_argument("--templates", type=Path, default=Path("../shared/conformance/templates"), help="a folder")
    parser.add_argument("--only", default="", help="a part of the names of the cases to run")
    arguments = parser.parse_args()
    templates = sorted(arguments.templates.glob("*.jinja"))
    if not templates:
        print(f"The cases of templates are skipped: {arguments.templates} has no .jinja file.", file=sys.stderr)

    with TemporaryDirectory() as folder:
        model = arguments.model or Path(folder) / "model.gguf"
        if not arguments.model:
            subprocess.run([arguments.sluice, "synth", "llama", "--sparse", "--out", model], check=True)
        print("| Case | Size | Processor ms for a tenth | For all | Ratio |\n|---|--:|--:|--:|--:|")
        cases = [case for case in cases_of(model, templates) if arguments.only in case.name]
        failed = [case.name for case in cases if not measure(arguments.program, case, Path(folder) / "input")]
    if failed:
        sys.exit(f"These fail, or grow more than {RATIO_LIMIT} times: {'; '.join(failed)}")


if __name__ == "__main__":
    main()
