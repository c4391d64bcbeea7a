#include "tools/bench/workload.h"

#include <ctype.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "tools/load.h"
#include "tools/trace.h"

/* The plan has room for a prompt and a short trace, not for a library. */
#define ROUTING_BYTES (4 * MIB)
enum { TOKEN_LIMIT = 1 << 18 };

static status parse_ids(struct workload *workload, const char *path, const char *text, size_t size, struct error *error)
{
    workload->tokens = calloc(size / 2 + 1, sizeof *workload->tokens);
    if (!workload->tokens)
        return FAIL_NO_MEMORY(error);
    for (const char *at = text; (at += strspn(at, " \t\r\n")) < text + size;) {
        char *end;
        unsigned long id = strtoul(at, &end, 10);
        if (!isdigit((unsigned char)*at) || id >= workload->vocabulary_size)
            return FAIL(error,
                        "Item %zu of %s is no token of this model. Give numbers below %u, separated by white space.",
                        workload->token_count + 1, path, workload->vocabulary_size);
        workload->tokens[workload->token_count++] = (int32_t)id;
        at = end;
    }
    return workload->token_count ? OK
                                 : FAIL(error, "%s is empty. Give token ids, as `sluice tokenize` prints them.", path);
}

static status read_tokens(struct workload *workload, const struct arguments *arguments, const sluice_model *model,
                          struct error *error)
{
    if (arguments->file)
        return read_prompt(model, NULL, arguments->file, &workload->tokens, &workload->token_count, error);
    if (!arguments->tokens_file)
        return OK;
    char *text;
    size_t size;
    TRY(read_text_within_ram(model, arguments->tokens_file, &text, &size, error));
    status result = parse_ids(workload, arguments->tokens_file, text, size, error);
    free(text);
    return result;
}

static void *shrunk(void *memory, size_t bytes)
{
    void *smaller = bytes ? realloc(memory, bytes) : NULL;
    return smaller ? smaller : memory;
}

static status read_routing(struct routing *routing, const char *path, sluice_layout layout, struct error *error)
{
    TRY(trace_read(path, routing, error));
    if (routing->expert_count != layout.expert_count || routing->top_k != layout.top_k)
        return FAIL(error, "%s picks %u of %u experts, and this model %u of %u. Use a trace of a model of its shape.",
                    path, routing->top_k, routing->expert_count, layout.top_k, layout.expert_count);
    size_t token_bytes = (size_t)routing->layer_count * routing->top_k * sizeof *routing->choices;
    routing->token_count = (uint32_t)MIN(routing->token_count, divide_up(ROUTING_BYTES, token_bytes));
    routing->choices = shrunk(routing->choices, routing->token_count * token_bytes);
    return OK;
}

status workload_read(struct workload *workload, const struct arguments *arguments, const sluice_model *model,
                     struct error *error)
{
    *workload = (struct workload){.vocabulary_size = sluice_vocabulary_size(model),
                                  .seed = (uint64_t)arguments->seed,
                                  .precision = arguments->precision,
                                  .acceptance = arguments->acceptance};
    if (arguments->precision > 0 && !arguments->routing)
        return MISUSE(error,
                      "--precision sets the predictor that goes with --routing. Add --routing, or leave it out.");
    TRY(read_tokens(workload, arguments, model, error));
    workload->token_count = MIN(workload->token_count, TOKEN_LIMIT);
    workload->tokens = shrunk(workload->tokens, workload->token_count * sizeof *workload->tokens);
    if (arguments->routing)
        TRY(read_routing(&workload->routing, arguments->routing, sluice_get_layout(model), error));
    malloc_trim(0);
    return OK;
}

void workload_free(struct workload *workload)
{
    free(workload->tokens);
    trace_free(&workload->routing);
    *workload = (struct workload){0};
}

const char *workload_name(const struct workload *workload)
{
    if (workload->routing.token_count)
        return workload->precision > 0 ? "replayed routing, simulated predictor" : "replayed routing, no prefetch";
    return workload->token_count ? "given tokens" : "random tokens";
}

int32_t workload_token(const struct workload *workload, uint64_t index)
{
    if (workload->token_count > 0)
        return workload->tokens[index % workload->token_count];
    return (int32_t)(scramble(scramble(workload->seed) + index) % workload->vocabulary_size);
}

static bool happens(uint64_t draw, double chance)
{
    return (double)(scramble(draw) >> 11) * 0x1p-53 < chance;
}

int32_t workload_draft(const struct workload *workload, uint64_t index)
{
    uint64_t draw = scramble(scramble(~workload->seed) + index), token = (uint64_t)workload_token(workload, index);
    if (!happens(draw, workload->acceptance))
        token += 1 + draw % MAX(workload->vocabulary_size - 1, 1);
    return (int32_t)(token % workload->vocabulary_size);
}

uint64_t workload_elsewhere(const struct workload *workload, uint64_t index, uint64_t draw)
{
    const struct routing *routing = &workload->routing;
    if (routing->token_count == 0)
        return index;
    uint32_t own = (uint32_t)(index % routing->token_count), first = own, end = own + 1;
    while (first > 0 && !routing->tokens[first].starts_request)
        first--;
    while (end < routing->token_count && !routing->tokens[end].starts_request)
        end++;
    uint32_t count = end - first;
    if (count == 1)
        return scramble(draw + index);
    uint64_t distance = divide_up(count, 4) + scramble(workload->seed + draw) % (count / 2);
    return first + (own - first + distance) % count;
}

static const uint32_t *choices_of(const struct routing *routing, uint64_t token, uint32_t layer)
{
    return routing_choices(routing, (uint32_t)(token % routing->token_count), layer % routing->layer_count);
}

void workload_route(const struct workload *workload, uint64_t index, uint32_t layer, uint32_t *choices)
{
    memcpy(choices, choices_of(&workload->routing, index, layer), workload->routing.top_k * sizeof *choices);
}

static bool is_among(uint32_t expert, const uint32_t *choices, uint32_t count)
{
    while (count > 0 && choices[count - 1] != expert)
        count--;
    return count > 0;
}

void workload_guess(const struct workload *workload, uint64_t index, uint32_t layer, uint32_t *guesses)
{
    const struct routing *routing = &workload->routing;
    const uint32_t *choices = choices_of(routing, index, layer);
    uint64_t draw = scramble(scramble(workload->seed + index) + layer);
    for (uint32_t rank = 0; rank < routing->top_k; rank++, guesses++) {
        bool is_wrong = !happens(draw++, workload->precision);
        *guesses = choices[rank];
        while (is_wrong && routing->expert_count > routing->top_k && is_among(*guesses, choices, routing->top_k))
            *guesses = (uint32_t)(scramble(draw++) % routing->expert_count);
    }
}
