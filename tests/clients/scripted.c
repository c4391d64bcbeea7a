/* Linked over sluice_sample() and pass_run_layer(), this makes a random model clever, and if need be slow.
 *
 * A prompt that holds "script:HEX,HEX,...;" is answered by the bytes of the first HEX, the next turn by those of the
 * second, and so on. Where there is no script, or the logits forbid it, the real sampler decides. The prompt must be in
 * synth's template. With SCRIPTED_PREFILL_S the first prompt takes that long: its last pass sleeps. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "engine/pass.h"
#include "engine/sequence.h"
#include "engine/text/buffer.h"

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker dictates these names. */
__typeof__(sluice_sample) __real_sluice_sample, __wrap_sluice_sample;
__typeof__(pass_run_layer) __real_pass_run_layer, __wrap_pass_run_layer;
/* NOLINTEND(bugprone-reserved-identifier) */

enum { NO_TOKEN = -1 };

/* With \1 for each control token. */
static struct buffer text_of(const sluice_sequence *sequence)
{
    struct buffer text = {0};
    struct error error;
    for (size_t i = 0; i < sluice_sequence_length(sequence); i++) {
        size_t size;
        const char *bytes = sluice_token_text(sequence->model, sequence->tokens[i], &size);
        if (buffer_append(&text, size ? bytes : "\1", MAX(size, 1), &error) != OK)
            abort();
    }
    return text;
}

/* Moves `text` past the next `mark`, if there is one. */
static bool skip_past(struct span *text, const char *mark)
{
    const char *found = text->size ? memmem(text->bytes, text->size, mark, strlen(mark)) : NULL;
    if (found)
        *text = span_from(*text, (size_t)(found - text->bytes) + strlen(mark));
    return found != NULL;
}

/* Leaves `text` at the reply so far, and yields that turn's line in hex. */
static bool find_line(struct span *text, struct span *line)
{
    if (!skip_past(text, "script:"))
        return false;
    while (skip_past(text, "script:"))
        continue;
    const char *end = memchr(text->bytes, ';', text->size);
    *line = (struct span){text->bytes, end ? (size_t)(end - text->bytes) : 0};
    skip_past(text, "\1assistant\n");
    while (skip_past(text, "\1assistant\n"))
        if (!skip_past(line, ","))
            return false;
    const char *comma = memchr(line->bytes, ',', line->size);
    line->size = comma ? (size_t)(comma - line->bytes) : line->size;
    return true;
}

static int32_t first_allowed(const sluice_model *model, struct span text, const float *logits)
{
    int32_t *tokens, first;
    size_t count;
    sluice_error error;
    if (sluice_tokenize(model, text.bytes, text.size, 0, &tokens, &count, &error) != SLUICE_OK)
        abort();
    first = tokens[0];
    free(tokens);
    size_t size;
    const char *bytes = sluice_token_text(model, first, &size);
    if (isfinite(logits[first]) && span_starts_with(text, (struct span){bytes, size}))
        return first;
    int32_t byte = (unsigned char)text.bytes[0];
    return isfinite(logits[byte]) ? byte : NO_TOKEN;
}

static int32_t follow(const sluice_model *model, struct span line, struct span written, const float *logits)
{
    /* The prompt or a budget may have ended the reasoning early. */
    if (skip_past(&written, "</think>")) {
        skip_past(&line, "</think>");
        while (written.size && written.bytes[0] == '\n' && !span_starts_with(line, span_of("\n")))
            written = span_from(written, 1);
    }
    if (!span_starts_with(line, written))
        return NO_TOKEN;
    if (line.size > written.size)
        return first_allowed(model, span_from(line, written.size), logits);
    for (int32_t token = 0; (uint32_t)token < sluice_vocabulary_size(model); token++)
        if (sluice_token_is_end(model, token) && isfinite(logits[token]))
            return token;
    return NO_TOKEN;
}

int32_t __wrap_sluice_sample(sluice_sampler *sampler, const sluice_sequence *sequence, const float *logits)
{
    struct buffer text = text_of(sequence);
    struct span written = buffer_span(&text), hex;
    int32_t token = NO_TOKEN;
    char line[4096];
    if (find_line(&written, &hex) && hex.size / 2 <= sizeof line) {
        for (size_t i = 0; i < hex.size / 2; i++)
            line[i] = (char)strtol((char[]){hex.bytes[2 * i], hex.bytes[2 * i + 1], '\0'}, NULL, 16);
        token = follow(sequence->model, (struct span){line, hex.size / 2}, written, logits);
    }
    free(text.bytes);
    return token != NO_TOKEN ? token : __real_sluice_sample(sampler, sequence, logits);
}

status __wrap_pass_run_layer(struct pass *pass, struct error *error)
{
    static struct timespec deadline;
    const char *seconds = getenv("SCRIPTED_PREFILL_S");
    if (seconds && deadline.tv_sec == 0) {
        clock_gettime(CLOCK_MONOTONIC, &deadline);
        deadline.tv_sec += strtol(seconds, NULL, 10);
    }
    if (seconds && pass->segments[pass->segment_count - 1].logits)
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, NULL);
    return __real_pass_run_layer(pass, error);
}
