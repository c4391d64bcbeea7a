/* The chat template of random models: ChatML, with calls as JSON in <tool_call> tags, reasoning in <think> tags, and
 * the switch enable_thinking. A conversation's prompt starts with that of its earlier turns. */
#pragma once

extern const char synth_chat_template[];
