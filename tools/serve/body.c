#include "tools/serve/body.h"

#include <stdlib.h>
#include <strings.h>
#define ZLIB_CONST
#include <zlib.h>

#include "engine/format/json.h"
#include "io/text_file.h"
#include "io/units.h"

enum { NESTING_LIMIT = 128 };

bool body_check_size(const struct body *body, uint64_t bytes, struct refusal *refusal)
{
    return bytes <= body->allowance->body_limit_bytes ||
           refuse_with(refusal, HTTP_TOO_LARGE, "The request's body is over the limit of %s. Send less, or no images.",
                       size_text(body->allowance->body_limit_bytes).text);
}

bool body_begin(struct body *body, const char *length, const char *encoding, struct refusal *refusal)
{
    enum { GZIP_OR_ZLIB = MAX_WBITS + 32 };
    if (length && !body_check_size(body, strtoull(length, NULL, 10), refusal))
        return false;
    if (!encoding || !*encoding || strcasecmp(encoding, "identity") == 0)
        return true;
    if (strcasecmp(encoding, "gzip") != 0 && strcasecmp(encoding, "x-gzip") != 0 &&
        strcasecmp(encoding, "deflate") != 0)
        return refuse_with(refusal, HTTP_WRONG_ENCODING,
                           "The Content-Encoding \"%.40s\" is not supported. Send the body plain, or with gzip.",
                           encoding);
    body->inflater = calloc(1, sizeof *body->inflater);
    return (body->inflater && inflateInit2(body->inflater, GZIP_OR_ZLIB) == Z_OK) || refuse_for_memory(refusal);
}

static bool keep(struct body *body, const void *bytes, size_t size, struct refusal *refusal)
{
    if (!body_check_size(body, body->text.size + size, refusal) ||
        !allowance_hold(body->allowance, &body->share_bytes, size, refusal))
        return false;
    spool_add(&body->text, bytes, size);
    return !body->text.failed || refuse_for_memory(refusal);
}

static bool refuse_compression(struct refusal *refusal)
{
    return refuse_with(refusal, HTTP_BAD_REQUEST,
                       "The body is damaged, or not compressed as its Content-Encoding says. Send it plain.");
}

bool body_add(struct body *body, const char *bytes, size_t size, struct refusal *refusal)
{
    z_stream *stream = body->inflater;
    if (!stream)
        return keep(body, bytes, size, refusal);
    stream->next_in = (const Bytef *)bytes;
    stream->avail_in = (uInt)size;
    do {
        Bytef piece[8192];
        stream->next_out = piece;
        stream->avail_out = sizeof piece;
        int result = inflate(stream, Z_NO_FLUSH);
        if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
            return refuse_compression(refusal);
        if (!keep(body, piece, sizeof piece - stream->avail_out, refusal))
            return false;
        body->is_cut = result != Z_STREAM_END;
        if (result == Z_STREAM_END)
            inflateReset(stream); /* another gzip member may follow */
    } while (stream->avail_in > 0 || (body->is_cut && stream->avail_out == 0));
    return true;
}

struct survey {
    size_t depth;
    uint64_t node_bytes; /* what jansson takes beside the text: "{}," grows eighty-fold */
};

static struct survey survey_json(const char *text, size_t size)
{
    enum { CONTAINER_BYTES = 240, ENTRY_BYTES = 96 };
    struct survey survey = {0};
    bool in_string = false;
    for (size_t at = 0, depth = 0; at < size; at++) {
        char c = text[at];
        if (in_string || c == '"') {
            in_string ^= c == '"';
            at += c == '\\';
        } else if (c == '{' || c == '[') {
            depth++;
            survey.depth = MAX(survey.depth, depth);
            survey.node_bytes += CONTAINER_BYTES;
        } else if (c == '}' || c == ']') {
            depth -= depth > 0;
        } else if (c == ',' || c == ':') {
            survey.node_bytes += ENTRY_BYTES;
        }
    }
    return survey;
}

/* Windows PowerShell, for one, sends Latin-1 unless it is told otherwise. A NUL tells of UTF-16. */
static void blame_encoding(const struct spool *text, struct error *error)
{
    size_t at = text_plain_bytes(text->bytes, text->size);
    if (at < text->size)
        error_set(error, "The body is not JSON in UTF-8, from byte %zu on. Encode it as UTF-8.", at);
}

bool body_parse(struct body *body, struct refusal *refusal)
{
    size_t size = body->text.size;
    if (body->is_cut)
        return refuse_compression(refusal);
    if (size == 0)
        return refuse_with(refusal, HTTP_BAD_REQUEST, "The request has no body. Send a JSON object.");
    struct survey survey = survey_json(body->text.bytes, size);
    if (survey.depth > NESTING_LIMIT)
        return refuse_with(refusal, HTTP_BAD_REQUEST, "The body is nested %zu levels deep, and the limit is %d.",
                           survey.depth, NESTING_LIMIT);
    if (!allowance_hold(body->allowance, &body->share_bytes, survey.node_bytes, refusal) ||
        !allowance_borrow(body->allowance, size, PARSING_BYTES_PER_BYTE, refusal))
        return false;
    struct error error;
    status result = json_parse(body->text.bytes, size, "The body", &body->object, &error);
    if (result != OK)
        blame_encoding(&body->text, &error);
    spool_free(&body->text); /* the object's strings take its place in the share */
    allowance_return(body->allowance, size, PARSING_BYTES_PER_BYTE);
    if (result != OK)
        return refuse_with(refusal, HTTP_BAD_REQUEST, "%s", error.message);
    return json_is_object(body->object) || refuse_with(refusal, HTTP_BAD_REQUEST, "The body must be a JSON object.");
}

void body_free(struct body *body)
{
    if (body->inflater)
        inflateEnd(body->inflater);
    free(body->inflater);
    spool_free(&body->text);
    json_decref(body->object);
    allowance_release(body->allowance, &body->share_bytes);
    *body = (struct body){.allowance = body->allowance};
}
