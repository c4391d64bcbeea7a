"""Writes what jinja2, set up as transformers sets it up, makes of our cases and of real chat templates.

jinja_language.json has the text of each case in jinja_cases.txt, or null where jinja2 fails. jinja_templates.json has
a hash for each conversation under each template in ../shared/conformance, and is left alone without that folder.
"""

import copy
import hashlib
import json
from datetime import datetime
from pathlib import Path

import jinja2
from jinja2.ext import Extension
from jinja2.sandbox import SandboxedEnvironment

HERE = Path(__file__).resolve().parent
TEMPLATES = HERE.parents[2] / "shared" / "conformance" / "templates"
NOW = datetime(2026, 3, 7, 12, 30)

VARIABLES = {
    "text": " Héllo, wörld 🦙\n",
    "numbers": [3, 1, 2],
    "record": {"b": 1, "a": [True, None, 0.1], "é": {"q": 'say "hi"\t\x00\x7f🦙'}, "empty": {}},
    "people": [{"name": "bo", "age": 30}, {"name": "Al", "age": 25, "pet": "cat"}, {"name": "Cy", "age": 30}],
    "tree": [{"id": 1, "kids": [{"id": 2, "kids": [{"id": 3}]}, {"id": 4}]}, {"id": 5}],
}


def tool(name, description, properties, required):
    parameters = {"type": "object", "properties": properties, "required": required}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def call(number, name, **arguments):
    return {"id": f"call0000{number}", "type": "function", "function": {"name": name, "arguments": arguments}}


def result(number, name, content):
    return say("tool", content, tool_call_id=f"call0000{number}", name=name)


CHANGE = {"type": "object", "properties": {"old": {"type": "string"}, "line": {"type": "integer"}}, "required": ["old"]}
TOOLS = [
    tool(
        "get_weather",
        "The weather in a city, such as 'Zürich' <now>.",
        {
            "city": {"type": "string", "description": "Its name"},
            "unit": {"type": "string", "description": "Degrees", "enum": ["°C", "°F"], "default": "°C"},
            "days": {"type": "number", "description": "How far ahead", "minimum": 0.5, "nullable": True},
        },
        ["city"],
    ),
    tool(
        "edit",
        'Changes a file.\nSay "why".',
        {
            "changes": {"type": "array", "description": "In order", "items": CHANGE},
            "tags": {"type": "array", "description": "Labels", "items": {"type": "string"}},
            "force": {"type": "boolean", "description": "Overwrite"},
        },
        ["changes"],
    ),
]
SYSTEM = say("system", "Be brief.\n")
ASK = say("user", "  Weather in 東京? 🦙 ")
WEATHER = call(1, "get_weather", city="東京", days=1.5)
EDIT = call(2, "edit", changes=[{"old": 'a\n"b"', "line": 7}], tags=[], force=False, note=None)
THOUGHT = {"reasoning_content": "\nI should look.\n", "thinking": "I should look.", "reasoning": "I should look."}
ROUND = [ASK, say("assistant", "", tool_calls=[WEATHER], **THOUGHT), result(1, "get_weather", '{"sky": "clear"}')]
BOTH = [say("assistant", "Both.", tool_calls=[WEATHER, EDIT]), result(1, "get_weather", "Rain"), result(2, "edit", "")]
CONVERSATIONS = [
    {"bos_token": "<s>", "eos_token": "</s>", "add_generation_prompt": True, **variables}
    for variables in [
        {"messages": [ASK]},
        {"messages": [SYSTEM, ASK, say("assistant", "Sun.")], "add_generation_prompt": False},
        {"messages": [ASK, say("assistant", "<think>\nHm.\n</think>\n\nSun."), ASK], "enable_thinking": False},
        {"messages": [ASK, say("assistant", "Sun.", **THOUGHT), ASK], "enable_thinking": True, "thinking": True},
        {"messages": [say("user", [{"type": "text", "text": "One "}, {"type": "text", "text": "two"}])]},
        {"messages": [ASK], "tools": TOOLS},
        {"messages": [SYSTEM, *ROUND], "tools": TOOLS, "reasoning_effort": "high"},
        {"messages": [SYSTEM, *ROUND, say("assistant", "Clear.", **THOUGHT), ASK, *BOTH], "tools": TOOLS},
        {"messages": [ASK, say("assistant", None, tool_calls=[EDIT]), result(2, "edit", "Done")], "tools": None},
        {"messages": [say("assistant", "Hello."), SYSTEM]},
    ]
]


class Generation(Extension):
    tags = {"generation"}

    def parse(self, parser):
        next(parser.stream)
        body = parser.parse_statements(["name:endgeneration"], drop_needle=True)
        return jinja2.nodes.CallBlock(self.call_method("_pass_through"), [], [], body)

    def _pass_through(self, caller):
        return caller()


def raise_exception(message):
    raise jinja2.TemplateError(message)


def tojson(value, ensure_ascii=False, indent=None, separators=None, sort_keys=False):
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


ENVIRONMENT = SandboxedEnvironment(
    trim_blocks=True, lstrip_blocks=True, extensions=[Generation, "jinja2.ext.loopcontrols", "jinja2.ext.do"]
)
ENVIRONMENT.filters["tojson"] = tojson
ENVIRONMENT.globals.update(raise_exception=raise_exception, strftime_now=NOW.strftime)


def render(source, variables):
    try:
        return ENVIRONMENT.from_string(source).render(copy.deepcopy(variables))
    except Exception:
        return None


def language_cases():
    lines = (HERE / "jinja_cases.txt").read_text(encoding="utf-8").split("\n")
    for line in lines:
        if line and not line.startswith("#"):
            source = line.removeprefix("! ").replace("⏎", "\n").replace("␍", "\r")
            text = render(source, VARIABLES)
            assert (text is None) == line.startswith("! "), f"jinja2 makes {text!r} of {line}"
            yield [source, text]


def template_cases():
    for path in sorted(TEMPLATES.glob("*.jinja")):
        texts = [render(path.read_text(encoding="utf-8"), variables) for variables in CONVERSATIONS]
        yield [path.name, [None if text is None else hashlib.sha256(text.encode()).hexdigest()[:16] for text in texts]]


def write(name, variables, cases):
    def lines(items):
        return "[\n" + ",\n".join(json.dumps(item, ensure_ascii=False) for item in items) + "\n]"

    text = f'{{"variables": {lines(variables)}, "cases": {lines(cases)}}}\n'
    (HERE / "fixtures" / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    write("jinja_language.json", [VARIABLES], language_cases())
    if TEMPLATES.is_dir():
        write("jinja_templates.json", CONVERSATIONS, template_cases())
    else:
        print("Skipped the chat templates: ../shared/conformance is absent")
