/* Text to tokens and back, in llama-server's shapes. Replies are written piece by piece: as trees they would take
 * many times the memory. */
#include <stdio.h>
#include <stdlib.h>

#include "tools/report.h"
#include "tools/serve/dialects/field.h"
#include "tools/serve/routes.h"

static bool refuse_field(struct call *call, const char *field, const char *wanted)
{
    refuse_with(&call->refusal, HTTP_BAD_REQUEST, "%s must be %s.", field, wanted);
    snprintf(call->refusal.field, sizeof call->refusal.field, "%s", field);
    return false;
}

/* Leaves `*value` as it is if the field is absent. */
static bool read_switch(struct call *call, const char *field, bool *value)
{
    const json_t *given = json_object_get(call->body.object, field);
    if (json_is_boolean(given))
        *value = json_is_true(given);
    return !given || json_is_null(given) || json_is_boolean(given) || refuse_field(call, field, "true or false");
}

static void add_token(struct spool *reply, const sluice_model *model, int32_t token, bool with_piece)
{
    if (!with_piece) {
        spool_print(reply, "%d", token);
        return;
    }
    size_t size;
    const char *text = sluice_token_text(model, token, &size);
    json_t *piece = json_stringn(size ? text : "", size);
    if (!piece) { /* part of a character */
        piece = json_array();
        for (size_t i = 0; i < size; i++)
            json_array_append_new(piece, json_integer((unsigned char)text[i]));
    }
    spool_add_json(reply, json_pack("{si so}", "id", token, "piece", piece), 0);
}

static bool write_tokens(struct call *call, const json_t *content, unsigned flags, bool with_pieces,
                         struct spool *reply)
{
    const sluice_model *model = call->server->model;
    int32_t *tokens;
    size_t count;
    sluice_error error;
    if (sluice_tokenize(model, json_string_value(content), json_string_length(content), flags, &tokens, &count,
                        &error) != SLUICE_OK)
        return refuse_with(&call->refusal, HTTP_BAD_REQUEST, "%s", error.message);
    spool_print(reply, "{\"tokens\":[");
    for (size_t i = 0; i < count; i++) {
        spool_add(reply, ",", i > 0);
        add_token(reply, model, tokens[i], with_pieces);
    }
    spool_print(reply, "]}");
    free(tokens);
    return true;
}

bool serve_tokenize(struct call *call)
{
    bool adds_special = false, parses_special = true, with_pieces = false;
    if (!body_parse(&call->body, &call->refusal) || !read_switch(call, "add_special", &adds_special) ||
        !read_switch(call, "parse_special", &parses_special) || !read_switch(call, "with_pieces", &with_pieces))
        return false;
    const json_t *content = json_object_get(call->body.object, "content");
    if (!json_is_string(content))
        return refuse_field(call, "content", "a string");
    struct allowance *allowance = &call->server->allowance;
    if (!allowance_borrow(allowance, json_string_length(content), TOKENIZING_BYTES_PER_BYTE, &call->refusal))
        return false;
    struct spool reply = {0};
    unsigned flags = (adds_special ? SLUICE_ADD_BOS : 0) | (parses_special ? SLUICE_PARSE_CONTROL : 0);
    bool is_served = write_tokens(call, content, flags, with_pieces, &reply) &&
                     allowance_hold(allowance, &call->body.share_bytes, reply.size, &call->refusal);
    if (is_served)
        call_send(call, HTTP_OK, JSON_TYPE, &reply);
    spool_free(&reply);
    allowance_return(allowance, json_string_length(content), TOKENIZING_BYTES_PER_BYTE);
    return is_served;
}

static bool join_tokens(struct call *call, const json_t *tokens, struct spool *text)
{
    enum { COPIES = 4 }; /* on the way to the socket */
    const sluice_model *model = call->server->model;
    for (size_t i = 0; i < json_array_size(tokens); i++) {
        int32_t id = json_token_id(json_array_get(tokens, i), sluice_vocabulary_size(model));
        if (id < 0) {
            char field[32];
            snprintf(field, sizeof field, "tokens[%zu]", i);
            return refuse_field(call, field, "the id of one of the model's tokens");
        }
        size_t size;
        const char *piece = sluice_token_text(model, id, &size);
        if (!allowance_hold(call->body.allowance, &call->body.share_bytes, COPIES * size, &call->refusal))
            return false;
        spool_add(text, piece, size);
    }
    return !text->failed || refuse_for_memory(&call->refusal);
}

bool serve_detokenize(struct call *call)
{
    if (!body_parse(&call->body, &call->refusal))
        return false;
    const json_t *tokens = json_object_get(call->body.object, "tokens");
    if (!json_is_array(tokens))
        return refuse_field(call, "tokens", "a list of token ids");
    struct spool text = {0};
    bool is_served = join_tokens(call, tokens, &text);
    if (is_served)
        call_send_json(call, HTTP_OK, json_pack("{so}", "content", json_lenient_string(text.bytes, text.size)));
    spool_free(&text);
    return is_served;
}
