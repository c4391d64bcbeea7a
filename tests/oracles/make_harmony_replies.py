"""Writes what openai-harmony makes of gpt-oss's replies, and the prompts that it renders for some conversations.

It needs o200k_base.tiktoken in the folder that TIKTOKEN_ENCODINGS_BASE names, and leaves the fixture alone without it.
"""

import json
import os
from pathlib import Path

HERE = Path(__file__).resolve().parent
NEXT = "<|end|><|start|>assistant"
THOUGHT = "<|channel|>analysis<|message|>The user asks for 東京.\n\nLook it up." + NEXT
ARGUMENTS = '<|message|>{"text":"a \\"b\\"\\n🦙","count":3,"map":{"k":[1.5,null]}}<|call|>'
REPLIES = [
    "<|channel|>final<|message|>Hello.<|return|>",
    THOUGHT + "<|channel|>final<|message|>    indented <b> & to=x\n<|return|>",
    "<|channel|>analysis<|message|>\n spaced \n" + NEXT + "<|channel|>final<|message|>\n<|end|>",
    THOUGHT + THOUGHT + "<|channel|>final<|message|>Twice.<|return|>",
    THOUGHT + "<|channel|>commentary to=functions.put <|constrain|>json" + ARGUMENTS,
    THOUGHT + "<|channel|>commentary to=functions.put<|constrain|>json" + ARGUMENTS,
    THOUGHT + "<|channel|>commentary to=functions.put" + ARGUMENTS,
    THOUGHT + "<|channel|>analysis to=functions.put code" + ARGUMENTS,
    THOUGHT + " to=functions.put<|channel|>commentary json" + ARGUMENTS,
    " to=functions.put<|channel|>commentary <|constrain|>json" + ARGUMENTS,
    THOUGHT
    + "<|channel|>commentary<|message|>I will look."
    + NEXT
    + "<|channel|>commentary to=functions.put"
    + ARGUMENTS,
    "<|channel|>commentary<|message|>Plan." + NEXT + THOUGHT + "<|channel|>final<|message|>Done.<|return|>",
    " to=functions.now<|channel|>commentary<|message|>{}<|call|><|start|>assistant to=functions.put" + ARGUMENTS,
    "<|message|>No channel.<|return|>",
    THOUGHT + "<|channel|>final<|message|>Cut o",
    "<|channel|>analysis<|message|>Cut o",
]

# No parameter has a default: the template puts a comma after one, and openai-harmony does not.
PARAMETERS = {
    "type": "object",
    "properties": {
        "city": {"type": "string", "description": "Its name"},
        "days": {"type": "integer"},
        "tags": {"type": "array", "items": {"type": "string"}},
        "unit": {"type": "string", "enum": ["C", "F"]},
    },
    "required": ["city"],
}
TOOLS = [
    {"name": "weather", "description": "The weather.", "parameters": PARAMETERS},
    {"name": "now", "description": "Time."},
]
ASK = {"role": "user", "content": "Weather in 東京?"}
ANSWER = {"role": "assistant", "reasoning_content": "Guess.", "content": "Sun."}
REQUESTS = [
    {"messages": [ASK], "reasoning": "low"},
    {"messages": [ASK, ANSWER, ASK], "reasoning": "high"},
    {"messages": [{"role": "system", "content": "Be brief."}, ASK], "tools": TOOLS, "reasoning": "medium"},
]


def parsed(encoding, reply):
    tokens = encoding.encode(reply, allowed_special="all")
    messages = encoding.parse_messages_from_completion_tokens(tokens, harmony.Role.ASSISTANT)
    return [{"channel": m.channel, "recipient": m.recipient, "text": m.content[0].text} for m in messages]


def rendered(encoding, request):
    say, role = harmony.Message.from_role_and_content, harmony.Role
    effort = harmony.ReasoningEffort[request["reasoning"].upper()]
    system = harmony.SystemContent.new().with_reasoning_effort(effort).with_conversation_start_date("0000-00-00")
    messages = [say(role.SYSTEM, system)]
    for message in request["messages"]:
        if message["role"] == "system":
            tools = [harmony.ToolDescription.new(**tool) for tool in request["tools"]]
            developer = harmony.DeveloperContent.new().with_instructions(message["content"])
            messages.append(say(role.DEVELOPER, developer.with_function_tools(tools)))
        elif message["role"] == "user":
            messages.append(say(role.USER, message["content"]))
        else:
            messages.append(say(role.ASSISTANT, message["reasoning_content"]).with_channel("analysis"))
            messages.append(say(role.ASSISTANT, message["content"]).with_channel("final"))
    conversation = harmony.Conversation.from_messages(messages)
    prompt = encoding.decode(encoding.render_conversation_for_completion(conversation, role.ASSISTANT))
    tools = [{"type": "function", "function": tool} for tool in request.get("tools", [])]
    return {**request, "tools": tools, "prompt": prompt}


def lines(items):
    return "[\n" + ",\n".join(json.dumps(item, ensure_ascii=False) for item in items) + "\n]"


if __name__ == "__main__":
    if not Path(os.environ.get("TIKTOKEN_ENCODINGS_BASE", HERE), "o200k_base.tiktoken").is_file():
        print("Skipped Harmony: TIKTOKEN_ENCODINGS_BASE names no folder with o200k_base.tiktoken")
        raise SystemExit
    import openai_harmony as harmony

    encoding = harmony.load_harmony_encoding(harmony.HarmonyEncodingName.HARMONY_GPT_OSS)
    cases = lines({"reply": reply, "messages": parsed(encoding, reply)} for reply in REPLIES)
    prompts = lines(rendered(encoding, request) for request in REQUESTS)
    (HERE / "fixtures" / "harmony.json").write_text(f'{{"cases": {cases}, "prompts": {prompts}}}\n', encoding="utf-8")
