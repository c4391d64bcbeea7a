#include "tools/serve/agents.h"

#include <string.h>

#include "io/base.h"

/* <name> stands for a value as a word of the shell, and <"name"> for it as a string of TOML and JSON. A line that
 * starts with + is printed only for a server that needs a key, and one with - only for a server that does not. */
static const char setups[] = "+# First set SLUICE_API_KEY to the server's key.\n"
                             "+\n"
                             "# Claude Code: in the shell\n"
                             "export ANTHROPIC_BASE_URL=<url>\n"
                             "+export ANTHROPIC_AUTH_TOKEN=\"$SLUICE_API_KEY\"\n"
                             "-export ANTHROPIC_AUTH_TOKEN=none\n"
                             "export ANTHROPIC_MODEL=<model>\n"
                             "export CLAUDE_CODE_MAX_CONTEXT_TOKENS=<context>\n"
                             "export CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1\n"
                             "\n"
                             "# Codex: in ~/.codex/config.toml\n"
                             "model = <\"model\">\n"
                             "model_provider = \"sluice\"\n"
                             "model_context_window = <context>\n"
                             "[model_providers.sluice]\n"
                             "name = \"sluice\"\n"
                             "base_url = <\"api\">\n"
                             "wire_api = \"responses\"\n"
                             "+env_key = \"SLUICE_API_KEY\"\n"
                             "\n"
                             "# Grok CLI: in ~/.grok/config.toml\n"
                             "[models]\n"
                             "default = \"sluice\"\n"
                             "[model.sluice]\n"
                             "model = <\"model\">\n"
                             "base_url = <\"api\">\n"
                             "api_backend = \"chat_completions\"\n"
                             "+env_key = \"SLUICE_API_KEY\"\n"
                             "-api_key = \"none\"\n"
                             "context_window = <context>\n"
                             "inference_idle_timeout_secs = 86400\n"
                             "\n"
                             "# OpenCode: in ~/.config/opencode/opencode.json\n"
                             "{\"model\": \"sluice/local\", \"provider\": {\"sluice\": {\n"
                             "  \"npm\": \"@ai-sdk/openai-compatible\",\n"
                             "  \"options\": {\"baseURL\": <\"api\">,\n"
                             "+              \"apiKey\": \"{env:SLUICE_API_KEY}\",\n"
                             "              \"timeout\": 86400000, \"chunkTimeout\": 86400000},\n"
                             "  \"models\": {\"local\": {\"name\": <\"model\">,\n"
                             "                       \"limit\": {\"context\": <context>, \"output\": <output>}}}}}}\n"
                             "\n"
                             "# Qwen Code: in the shell\n"
                             "export OPENAI_BASE_URL=<api>\n"
                             "+export OPENAI_API_KEY=\"$SLUICE_API_KEY\"\n"
                             "-export OPENAI_API_KEY=none\n"
                             "export OPENAI_MODEL=<model>\n"
                             "export QWEN_STREAM_IDLE_TIMEOUT_MS=0 QWEN_STREAM_MAX_LIFETIME_MS=0\n"
                             "\n"
                             "# Qwen Code: in ~/.qwen/settings.json\n"
                             "{\"model\": {\"generationConfig\": {\"contextWindowSize\": <context>}}}\n";

struct value {
    const char *name, *text;
};

static void print_word(FILE *stream, const char *text)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789./:_-";
    const char *quote = text[strspn(text, plain)] ? "'" : "";
    fputs(quote, stream);
    for (; *text; text++)
        fprintf(stream, *text == '\'' ? "'\\%c'" : "%c", *text);
    fputs(quote, stream);
}

static void print_string(FILE *stream, const char *text)
{
    fputc('"', stream);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        fprintf(stream, *at < ' ' || *at == 0x7f ? "\\u%04x" : *at == '"' || *at == '\\' ? "\\%c" : "%c", *at);
    fputc('"', stream);
}

static void print_line(FILE *stream, const char *line, const struct value *values)
{
    for (; *line != '\n'; line++) {
        if (*line != '<') {
            fputc(*line, stream);
            continue;
        }
        bool is_string = line[1] == '"';
        const struct value *value = values;
        while (strncmp(line + 1 + is_string, value->name, strlen(value->name)) != 0)
            value++;
        (is_string ? print_string : print_word)(stream, value->text);
        line = strchr(line, '>');
    }
    fputc('\n', stream);
}

void agents_print(FILE *stream, const char *url, const char *model_name, uint32_t context_tokens, bool needs_key)
{
    char api[512], context[16], output[16];
    snprintf(api, sizeof api, "%s/v1", url);
    snprintf(context, sizeof context, "%u", context_tokens);
    snprintf(output, sizeof output, "%u", MIN(context_tokens / 4, 32000));
    const struct value values[] = {
        {"url", url}, {"api", api}, {"model", model_name}, {"context", context}, {"output", output},
    };
    for (const char *line = setups; *line; line = strchr(line, '\n') + 1)
        if (*line != (needs_key ? '-' : '+'))
            print_line(stream, line + (*line == '+' || *line == '-'), values);
}
