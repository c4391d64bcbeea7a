#include "engine/requests/generation.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

#include "engine/requests/logprobs.h"

static status put_part(void *context, const struct reply_part *part, struct error *error)
{
    static const sluice_event kinds[] = {
        [PART_REASONING] = {.kind = SLUICE_EVENT_REASONING},
        [PART_TEXT] = {.kind = SLUICE_EVENT_TEXT},
        [PART_CALL] = {.kind = SLUICE_EVENT_CALL},
    };
    sluice_event event = kinds[part->kind];
    event.text = (sluice_text){part->text.bytes, part->text.size};
    event.name = part->name;
    return event_queue_put(context, &event, error);
}

status generation_init(struct generation *generation, sluice_model *model, const struct brief *brief,
                       const sluice_sampling *sampling, struct event_queue *events, struct error *error)
{
    generation->model = model;
    generation->brief = brief;
    generation->events = events;
    reply_parser_init(&generation->parser, &brief->rules, put_part, events);
    TRY((status)sluice_sampler_create(model, sampling, &generation->sampler, (sluice_error *)(void *)error));
    if (brief->wants_logprobs && !(generation->logprobs = calloc(sluice_vocabulary_size(model), sizeof(float))))
        return FAIL_NO_MEMORY(error);
    TRY(constraint_create(&generation->constraint, model, brief, error));
    generation->matcher = generation->constraint.matcher;
    return OK;
}

void generation_free(struct generation *generation)
{
    free(generation->batch.bytes);
    sluice_sampler_free(generation->sampler);
    constraint_free(&generation->constraint);
    reply_parser_free(&generation->parser);
    free(generation->logprobs);
}

static bool is_reasoning(const struct generation *generation)
{
    return generation->parser.phase == REPLY_REASONING && !generation->parser.holds_header;
}

/* Control tokens add nothing to a reply, unless they are its tags. */
static struct span shown_bytes(const struct generation *generation, int32_t token)
{
    struct span piece = tokenizer_piece(generation->model->tokenizer, token);
    bool is_hidden = tokenizer_is_control(generation->model->tokenizer, token) &&
                     reply_parser_sight_tag(&generation->parser, piece) != SIGHTING_WHOLE;
    return is_hidden ? span_of("") : piece;
}

static status finish(struct generation *generation, int reason, struct error *error)
{
    struct reply_parser *parser = &generation->parser;
    TRY(reply_parser_finish(parser, error));
    generation->counts.finish = reason == SLUICE_FINISH_END && parser->call_count ? SLUICE_FINISH_CALLS : reason;
    if (parser->stops.is_hit) {
        generation->counts.finish = SLUICE_FINISH_STOP;
        generation->counts.stop_index = parser->stops.hit_index;
    }
    return OK;
}

/* Adds a token that the grammar has accepted to the reply, and to the batch if the reply goes on. */
static status take(struct generation *generation, const sluice_event *event, struct span bytes, struct error *error)
{
    struct matcher *matcher = generation->matcher;
    sluice_progress *counts = &generation->counts;
    bool was_reasoning = is_reasoning(generation);
    TRY(event_queue_put(generation->events, event, error));
    TRY(reply_parser_feed(&generation->parser, bytes, error));
    counts->output_tokens++;
    counts->reasoning_tokens += was_reasoning || is_reasoning(generation);

    bool is_matched = matcher && matcher_is_finished(matcher), is_constrained = generation->brief->rules.is_constrained;
    if (!is_constrained && (is_matched || generation->parser.phase == REPLY_ANSWERING || generation->parser.holds_call))
        generation->matcher = NULL; /* it had only to steer the reply this far */
    if (reply_parser_is_done(&generation->parser) || (is_constrained && is_matched))
        return finish(generation, SLUICE_FINISH_END, error);
    if (counts->output_tokens == generation->brief->max_tokens)
        return finish(generation, SLUICE_FINISH_LIMIT, error);
    if (generation->room == 0)
        return finish(generation, SLUICE_FINISH_CONTEXT, error);
    generation->room--;
    return buffer_append(&generation->batch, &event->token.token, sizeof(int32_t), error);
}

/* ---- Tokens that are not the model's choice ---- */

/* Takes tokens for as long as the reply goes on and the grammar agrees. */
static status impose(struct generation *generation, const int32_t *tokens, size_t count, struct error *error)
{
    for (size_t i = 0; i < count && !generation->counts.finish; i++) {
        struct matcher *matcher = generation->matcher;
        struct span bytes = shown_bytes(generation, tokens[i]);
        if ((uint32_t)tokens[i] >= sluice_vocabulary_size(generation->model) || !bytes.size ||
            (matcher && !matcher_accept(matcher, bytes)))
            break;
        TRY(take(generation, &(sluice_event){.kind = SLUICE_EVENT_TOKEN, .token = {tokens[i], 0}}, bytes, error));
    }
    return OK;
}

static status encode(const struct generation *generation, struct span text, int32_t **tokens, size_t *count,
                     struct error *error)
{
    return tokenizer_encode(generation->model->tokenizer, text.bytes, text.size, ENCODE_PARSE_CONTROL, tokens, count,
                            error);
}

/* Where a header is due, a grammar sees to it that this opens no more reasoning. Without one, the answer is opened. */
static status close_reasoning(struct generation *generation, struct error *error)
{
    const struct reply_format *format = &generation->brief->rules.format;
    const struct layout *layout = format->layout;
    char text[128];
    int32_t *tokens;
    size_t count;
    if (has_messages(layout))
        snprintf(text, sizeof text, "%s%s%s", layout->reasoning_close, layout->message_open,
                 generation->matcher ? "" : layout->answer_open);
    else
        snprintf(text, sizeof text, "%s%s", format->is_tight ? "" : "\n", layout->reasoning_close);
    TRY(encode(generation, span_of(text), &tokens, &count, error));
    status result = impose(generation, tokens, count, error);
    free(tokens);
    return result;
}

/* A tokenizer may normalize a text, or put a space before it. */
static bool spells_exactly(const struct generation *generation, const int32_t *tokens, size_t count, struct span text)
{
    for (size_t i = 0; i < count; i++) {
        struct span bytes = shown_bytes(generation, tokens[i]);
        if (!span_starts_with(text, bytes))
            return false;
        text = span_from(text, bytes.size);
    }
    return text.size == 0;
}

/* Tags may start alike, and what they share must not be spelled out of ordinary tokens. */
static struct span before_partial_tag(const struct generation *generation, struct span text)
{
    for (size_t at = 0; at < text.size; at++)
        if (reply_parser_sight_tag(&generation->parser, span_from(text, at)) == SIGHTING_PART)
            return span_part(text, 0, at);
    return text;
}

/* The last token is left to the model, which may prefer a longer one that reaches past the forced bytes. */
static status follow_grammar(struct generation *generation, struct error *error)
{
    struct span forced = before_partial_tag(generation, matcher_forced(generation->matcher));
    if (forced.size < 2)
        return OK;
    int32_t *tokens;
    size_t count;
    TRY(encode(generation, forced, &tokens, &count, error));
    status result =
        spells_exactly(generation, tokens, count, forced) ? impose(generation, tokens, count - 1, error) : OK;
    free(tokens);
    return result;
}

static status add_imposed(struct generation *generation, struct error *error)
{
    uint32_t budget = generation->brief->reasoning_budget;
    /* A call that is under way will end the reasoning by itself. */
    if (is_reasoning(generation) && budget && generation->counts.reasoning_tokens >= budget &&
        !generation->parser.holds_call)
        TRY(close_reasoning(generation, error));
    return generation->matcher && !is_reasoning(generation) ? follow_grammar(generation, error) : OK;
}

/* ---- The model's choice ---- */

static status take_sampled(struct generation *generation, int32_t token, struct span bytes, struct error *error)
{
    sluice_event event = {.kind = SLUICE_EVENT_TOKEN, .token = {token, 0}};
    if (generation->logprobs) {
        event.token.logprob = generation->logprobs[token];
        event.alternatives = generation->alternatives;
        event.alternative_count = generation->brief->alternative_count;
    }
    return take(generation, &event, bytes, error);
}

static status sample(struct generation *generation, const sluice_sequence *sequence, const float *logits,
                     int32_t *token, struct error *error)
{
    for (uint32_t i = 0; i < sluice_vocabulary_size(generation->model); i++) {
        if (logits[i] != -INFINITY) {
            *token = sluice_sample(generation->sampler, sequence, logits);
            return OK;
        }
    }
    return MISUSE(error, "The logit biases ban every token that may come next. Ban fewer.");
}

static status choose_freely(struct generation *generation, const sluice_sequence *sequence, const float *logits,
                            struct error *error)
{
    int32_t token;
    TRY(sample(generation, sequence, logits, &token, error));
    struct span bytes = shown_bytes(generation, token);
    if (!sluice_token_is_end(generation->model, token) || generation->brief->ignore_end)
        return take_sampled(generation, token, bytes, error);
    /* The token that ends the reply may also close a call. */
    if (generation->parser.holds_call && is_tag(bytes, generation->brief->rules.format.calls->closer))
        TRY(reply_parser_feed(&generation->parser, bytes, error));
    return finish(generation, SLUICE_FINISH_END, error);
}

/* The grammar allows nearly anything here, so a mask is worth its time only once a token has been refused. A model
 * that wants to end has finished thinking. */
static status try_reasoning(struct generation *generation, const sluice_sequence *sequence, const float *logits,
                            struct error *error)
{
    int32_t token;
    TRY(sample(generation, sequence, logits, &token, error));
    if (sluice_token_is_end(generation->model, token))
        return close_reasoning(generation, error);
    struct span bytes = shown_bytes(generation, token);
    return matcher_accept(generation->matcher, bytes) ? take_sampled(generation, token, bytes, error) : OK;
}

static status choose_within_grammar(struct generation *generation, const sluice_sequence *sequence, float *logits,
                                    struct error *error)
{
    struct matcher *matcher = generation->matcher;
    if (is_reasoning(generation))
        TRY(try_reasoning(generation, sequence, logits, error));
    if (generation->batch.size || generation->counts.finish)
        return OK;

    int32_t token;
    matcher_mask(matcher, logits);
    TRY(sample(generation, sequence, logits, &token, error));
    if (sluice_token_is_end(generation->model, token))
        return finish(generation, SLUICE_FINISH_END, error);
    struct span bytes = tokenizer_piece(generation->model->tokenizer, token);
    if (!matcher_accept(matcher, bytes))
        return FAIL(error, "The model's tokens cannot spell what the schema asks for next. Simplify the schema.");
    return take_sampled(generation, token, bytes, error);
}

status generation_step(struct generation *generation, const sluice_sequence *sequence, float *logits,
                       struct error *error)
{
    const struct brief *brief = generation->brief;
    uint32_t count = sluice_vocabulary_size(generation->model);
    generation->batch.size = 0;
    generation->room = sluice_context_tokens(generation->model) - sluice_sequence_length(sequence);
    generation->counts.logits_hash =
        XXH3_64bits_withSeed(logits, count * sizeof *logits, generation->counts.logits_hash);
    if (generation->logprobs)
        logprobs_measure(logits, count, generation->logprobs, generation->alternatives, brief->alternative_count);
    const sluice_bias *biases = (const sluice_bias *)(const void *)brief->biases.bytes;
    for (size_t i = 0; i < brief->biases.size / sizeof *biases; i++)
        logits[biases[i].token] += biases[i].logit;

    TRY(generation->matcher ? choose_within_grammar(generation, sequence, logits, error)
                            : choose_freely(generation, sequence, logits, error));
    return generation->counts.finish ? OK : add_imposed(generation, error);
}
