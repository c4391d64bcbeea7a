/* The messages arrive tidy and adapted, with results in the order of their calls, so these have little to check. The
 * instructions in them are worded as the models learnt them. */
#include "engine/text/chat/built_in.h"

/* clang-format off */
static const char kimi_k3[] =
    "{% macro element(tag) %}"
        "<|open|>{{ tag }}"
        "{% for key, value in kwargs.items() if value or key != 'name' %}"
            " {{ key }}=\"{{ value | string | replace('&', '&amp;') | replace('\"', '&quot;') }}\""
        "{% endfor %}"
        "<|sep|>{{ caller() }}<|close|>{{ tag }}<|sep|>{{ '<|end_of_msg|>' if tag == 'message' }}"
    "{% endmacro %}"
    "{% macro fenced(value) %}"
        "```json\n{{ value | tojson(separators=(',', ':'), sort_keys=true) }}\n```"
    "{% endmacro %}"
    "{% macro type_of(value) %}"
        "{{ 'string' if value is string else 'boolean' if value is boolean else 'null' if value is none else"
        "   'number' if value is number else 'object' if value is mapping else 'array' }}"
    "{% endmacro %}"

    "{% set thinks = thinking | default(enable_thinking) | default(true) %}"
    "{% set effort = thinking_effort | default('max') if thinks else none %}"
    "{% if effort not in ['low', 'high', 'max', none] %}"
        "{{ raise_exception('thinking_effort must be low, high or max.') }}"
    "{% endif %}"

    "{% if tools %}"
        "{% call element('message', role='system', type='tool-declare') %}"
            "# Tools\nHere are the available tools, described in JSONSchema.\n\n{{ fenced(tools) }}"
        "{% endcall %}"
    "{% endif %}"
    "{% if effort %}"
        "{% call element('message', role='system', type='thinking-effort') %}"
            "`thinking_effort` guides on how much to think in your thinking channel (not including the response "
            "channel), supported values include `low`, `medium`, `high`, and `max`.\n"
            "Now the system is invoked with `thinking_effort={{ effort }}`."
        "{% endcall %}"
    "{% endif %}"

    "{% set round = namespace(calls=[], answered=0) %}"
    "{% for m in messages %}"
        "{% if m.role == 'assistant' %}"
            "{% set round.calls = m.tool_calls or [] %}"
            "{% set round.answered = 0 %}"
            "{% call element('message', role=m.role, name=m.name) %}"
                "{% if thinks %}"
                    "{% call element('think') %}{{ m.reasoning_content if m.reasoning_content | trim }}{% endcall %}"
                "{% endif %}"
                "{% call element('response') %}{{ m.content or '' }}{% endcall %}"
                "{% if m.tool_calls %}{% call element('tools') %}"
                    "{% for c in m.tool_calls %}{% call element('call', tool=c.function.name, index=loop.index) %}"
                        "{% for key, value in c.function.arguments.items() %}"
                            "{% call element('argument', key=key, type=type_of(value)) %}"
                                "{{ value if value is string else value | tojson }}"
                            "{% endcall %}"
                        "{% endfor %}"
                    "{% endcall %}{% endfor %}"
                "{% endcall %}{% endif %}"
            "{% endcall %}"
        "{% elif m.role == 'tool' %}"
            "{% if not m.name and round.answered >= round.calls | length %}"
                "{{ raise_exception('A tool result follows no call. Give it the name of its tool.') }}"
            "{% endif %}"
            "{% set tool = m.name or round.calls[round.answered].function.name %}"
            "{% set round.answered = round.answered + 1 %}"
            "{% call element('message', role=m.role, tool=tool, index=round.answered) %}{{ m.content }}{% endcall %}"
        "{% else %}"
            "{% call element('message', role=m.role, name=m.name) %}{{ m.content }}{% endcall %}"
        "{% endif %}"
    "{% endfor %}"

    "{% if tool_choice in ['required', 'none'] %}"
        "{% call element('message', role='system', type='tool-choice') %}"
            "The system is invoked with `tool_choice={{ tool_choice }}`.\n"
            "You MUST {{ 'call' if tool_choice == 'required' else 'NOT call any' }} tools in the next message."
        "{% endcall %}"
    "{% endif %}"
    "{% if response_format and response_format.type in ['json_object', 'json_schema'] %}"
        "{% call element('message', role='system', type='response-format') %}"
            "The system is invoked with `response_format={{ response_format.type }}`.\n"
            "Your response must be raw JSON data without markdown code blocks (```json) or any additional formatting."
            "{{ '\\nThe JSON data must match the following schema:\\n' ~ fenced(response_format.json_schema.schema)"
            "   if response_format.type == 'json_schema' }}"
        "{% endcall %}"
    "{% endif %}"
    "{% if add_generation_prompt %}"
        "<|open|>message role=\"assistant\"<|sep|><|open|>{{ 'think' if thinks else 'response' }}<|sep|>"
    "{% endif %}";

/* A block tag swallows the newline after it, so such a one is written as an expression. */
#define NEWLINE "{{ '\\n' }}"

static const char deepseek_v4[] =
    "<｜begin▁of▁sentence｜>"
    "{% set thinks = thinking | default(enable_thinking) %}"
    "{% if thinks and reasoning_effort == 'high' %}"
        "Reasoning Effort: Absolute maximum with no shortcuts permitted.\n"
        "You MUST be very thorough in your thinking and comprehensively decompose the problem to resolve the root "
        "cause, rigorously stress-testing your logic against all potential paths, edge cases, and adversarial "
        "scenarios.\n"
        "Explicitly write out your entire deliberation process, documenting every intermediate step, considered "
        "alternative, and rejected hypothesis to ensure absolutely no assumption is left unchecked.\n\n"
    "{% elif thinks and reasoning_effort == 'max' %}"
        "Reasoning Effort: Beyond maximum — exhaustive, relentless, and uncompromising.\n"
        "You MUST reason with the utmost depth and rigor, leaving absolutely nothing to chance: exhaustively decompose "
        "the problem into its most fundamental components, trace every causal chain to its root, and resolve the "
        "underlying cause rather than any surface symptom.\n"
        "Do not stop reasoning until you have independently verified the solution from multiple angles and are certain "
        "that no assumption remains unchecked and no error remains undiscovered.\n\n"
    "{% endif %}"

    "{{ messages[0].content if messages[0].role == 'system' }}"
    "{% if tools %}"
        NEWLINE "\n## Tools\n\n"
        "You have access to a set of tools to help answer the user's question. You can invoke tools by writing a "
        "\"<｜DSML｜tool_calls>\" block like the following:\n\n"
        "<｜DSML｜tool_calls>\n"
        "<｜DSML｜invoke name=\"$TOOL_NAME\">\n"
        "<｜DSML｜parameter name=\"$PARAMETER_NAME\" string=\"true|false\">$PARAMETER_VALUE</｜DSML｜parameter>\n"
        "...\n"
        "</｜DSML｜invoke>\n"
        "<｜DSML｜invoke name=\"$TOOL_NAME2\">\n"
        "...\n"
        "</｜DSML｜invoke>\n"
        "</｜DSML｜tool_calls>\n\n"
        "String parameters should be specified as is and set `string=\"true\"`. For all other types (numbers, "
        "booleans, arrays, objects), pass the value in JSON format and set `string=\"false\"`.\n\n"
        "If thinking_mode is enabled (triggered by <think>), you MUST output your complete reasoning inside "
        "<think>...</think> BEFORE any tool calls or final response.\n\n"
        "Otherwise, output directly after </think> with tool calls or final response.\n\n"
        "### Available Tool Schemas\n\n"
        "{% for tool in tools %}{{ tool.function | default(tool) | tojson }}\n{% endfor %}"
        NEWLINE "You MUST strictly follow the above defined tool name and parameter schemas to invoke tool calls.\n"
    "{% endif %}"
    "{% if response_format %}"
        NEWLINE "\n## Response Format:\n\nYou MUST strictly adhere to the following schema to reply:\n"
        "{{ response_format | tojson }}"
    "{% endif %}"

    "{% set asked = namespace(last=-1) %}"
    "{% for m in messages %}"
        "{% if m.role in ['user', 'tool'] %}{% set asked.last = loop.index0 %}{% endif %}"
    "{% endfor %}"
    "{% for m in messages %}"
        "{% if m.role == 'assistant' %}"
            "<｜Assistant｜>"
            "{% if thinks and (tools or loop.index0 > asked.last) %}<think>{{ m.reasoning_content }}{% endif %}"
            "</think>{{ m.content or '' }}"
            "{% if m.tool_calls %}"
                NEWLINE "\n<｜DSML｜tool_calls>\n"
                "{% for c in m.tool_calls %}"
                    "<｜DSML｜invoke name=\"{{ c.function.name }}\">\n"
                    "{% for key, value in c.function.arguments.items() %}"
                        "<｜DSML｜parameter name=\"{{ key }}\" string=\"{{ (value is string) | tojson }}\">"
                        "{{ value if value is string else value | tojson }}</｜DSML｜parameter>\n"
                    "{% else %}"
                        NEWLINE
                    "{% endfor %}"
                    "</｜DSML｜invoke>\n"
                "{% endfor %}"
                "</｜DSML｜tool_calls>"
            "{% endif %}"
            "<｜end▁of▁sentence｜>"
        "{% elif m.role != 'system' %}"
            "{{ '\\n\\n' if not loop.first and loop.previtem.role in ['user', 'tool'] else '<｜User｜>' }}"
            "{{ '<tool_result>' ~ m.content ~ '</tool_result>' if m.role == 'tool' else m.content }}"
        "{% endif %}"
    "{% endfor %}"
    "{% if add_generation_prompt %}<｜Assistant｜>{{ '<think>' if thinks else '</think>' }}{% endif %}";
/* clang-format on */

static const struct {
    const char *tokens[4];
    const char *source;
} formats[] = {
    {{"<|open|>", "<|close|>", "<|sep|>", "<|end_of_msg|>"}, kimi_k3},
    /* V3.2 has the first three too, and another format. */
    {{"<｜User｜>", "<｜Assistant｜>", "｜DSML｜", "<｜latest_reminder｜>"}, deepseek_v4},
};

const char *built_in_template(const struct tokenizer *tokenizer)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        bool has_all = true;
        for (size_t t = 0; t < COUNT_OF(formats[i].tokens); t++)
            has_all &= tokenizer_has_special(tokenizer, formats[i].tokens[t]);
        if (has_all)
            return formats[i].source;
    }
    return NULL;
}
