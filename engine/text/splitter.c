#include "engine/text/splitter.h"

#include <stdlib.h>

#include "engine/text/unicode.h"

struct complaint {
    char text[128];
};

static struct complaint complaint_of(int code)
{
    struct complaint complaint = {""};
    pcre2_get_error_message(code, (PCRE2_UCHAR *)complaint.text, sizeof complaint.text);
    return complaint;
}

status splitter_add(struct splitter *splitter, enum split_action action, const char *pattern, struct error *error)
{
    if (splitter->step_count == SPLIT_STEP_LIMIT)
        return FAIL(error, "It splits text in more than the %d steps that are supported. Use a GGUF file of the model.",
                    SPLIT_STEP_LIMIT);
    pcre2_code *compiled = NULL;
    if (pattern) {
        int code;
        size_t offset;
        uint32_t options = PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C;
        compiled = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, options, &code, &offset, NULL);
        if (!compiled && code == PCRE2_ERROR_HEAP_FAILED)
            return FAIL_NO_MEMORY(error);
        if (!compiled)
            return FAIL(error, "The split pattern \"%s\" is not supported: %s. Use a GGUF file of the model.", pattern,
                        complaint_of(code).text);
        /* Where the system forbids generated code, the interpreter finds the same matches. */
        pcre2_jit_compile(compiled, PCRE2_JIT_COMPLETE);
    }
    splitter->steps[splitter->step_count++] = (struct split_step){action, compiled};
    return OK;
}

void splitter_destroy(struct splitter *splitter)
{
    for (size_t i = 0; i < splitter->step_count; i++)
        pcre2_code_free(splitter->steps[i].pattern);
}

/* A repeated group takes stack for each repeat, so no fixed size serves every text. */
static bool grow_stack(struct splitting *splitting)
{
    pcre2_jit_stack_free(splitting->stack);
    splitting->stack_bytes = MAX(MIB, 8 * splitting->stack_bytes);
    splitting->stack =
        splitting->stack_bytes < 8 * GIB ? pcre2_jit_stack_create(MIB, splitting->stack_bytes, NULL) : NULL;
    pcre2_jit_stack_assign(splitting->limits, NULL, splitting->stack);
    return splitting->stack != NULL;
}

/* Finds the next match from `from` on. Without one, `*start` and `*end` are the end of the text. */
static status search(struct splitting *splitting, const pcre2_code *pattern, struct span text, size_t from,
                     size_t *start, size_t *end, struct error *error)
{
    int code;
    do
        code = pcre2_match(pattern, (PCRE2_SPTR)text.bytes, text.size, from, PCRE2_NO_UTF_CHECK, splitting->match,
                           splitting->limits);
    while (code == PCRE2_ERROR_JIT_STACKLIMIT && grow_stack(splitting));
    if (code < 0 && code != PCRE2_ERROR_NOMATCH)
        return FAIL(error, "The tokenizer's split pattern failed on this text: %s. Try a shorter text.",
                    complaint_of(code).text);
    const size_t *bounds = pcre2_get_ovector_pointer(splitting->match);
    *start = code < 0 ? text.size : bounds[0];
    *end = code < 0 ? text.size : bounds[1];
    return OK;
}

static status run_step(struct splitting *splitting, size_t step, struct span text, struct error *error);

static status cut_valid(struct splitting *splitting, size_t step, struct span text, struct error *error)
{
    const struct split_step *rule = &splitting->splitter->steps[step];
    for (size_t done = 0, from = 0, start, end; done < text.size; done = end) {
        TRY(search(splitting, rule->pattern, text, from, &start, &end, error));
        if (rule->action == SPLIT_ISOLATE)
            TRY(run_step(splitting, step + 1, span_part(text, done, start), error));
        TRY(run_step(splitting, step + 1, span_part(text, start, end), error));
        from = end > start ? end : end + unicode_character_size(span_from(text, end));
    }
    return OK;
}

static status cut(struct splitting *splitting, size_t step, struct span text, struct error *error)
{
    while (text.size) {
        size_t size = unicode_valid_size(text);
        struct span part = span_part(text, 0, size ? size : 1);
        TRY(size ? cut_valid(splitting, step, part, error) : run_step(splitting, step + 1, part, error));
        text = span_from(text, part.size);
    }
    return OK;
}

static status prefix(struct splitting *splitting, size_t step, struct span text, struct error *error)
{
    char *spaced = malloc(text.size + 1);
    if (!spaced)
        return FAIL_NO_MEMORY(error);
    spaced[0] = ' ';
    memcpy(spaced + 1, text.bytes, text.size);
    status result = run_step(splitting, step + 1, (struct span){spaced, text.size + 1}, error);
    free(spaced);
    return result;
}

static status run_step(struct splitting *splitting, size_t step, struct span text, struct error *error)
{
    if (text.size == 0)
        return OK;
    if (step == splitting->splitter->step_count) {
        splitting->at_start = false;
        return splitting->sink(splitting->context, text, error);
    }
    const struct split_step *rule = &splitting->splitter->steps[step];
    if (rule->pattern)
        return cut(splitting, step, text, error);
    if (text.bytes[0] != ' ' && (rule->action == SPLIT_PREFIX || splitting->at_start))
        return prefix(splitting, step, text, error);
    return run_step(splitting, step + 1, text, error);
}

status splitting_run(struct splitting *splitting, struct span text, bool at_start, struct error *error)
{
    if (!splitting->match)
        splitting->match = pcre2_match_data_create(1, NULL);
    if (!splitting->limits)
        splitting->limits = pcre2_match_context_create(NULL);
    if (!splitting->match || !splitting->limits)
        return FAIL_NO_MEMORY(error);
    /* Enough to step back through a long run several times, yet a pattern that explodes still ends. */
    pcre2_set_match_limit(splitting->limits, (uint32_t)MIN(10 * MIB + 64 * text.size, UINT32_MAX));
    splitting->at_start = at_start;
    return run_step(splitting, 0, text, error);
}

void splitting_finish(struct splitting *splitting)
{
    pcre2_match_data_free(splitting->match);
    pcre2_match_context_free(splitting->limits);
    pcre2_jit_stack_free(splitting->stack);
}
