#include "engine/text/tokenizer_file.h"

#include <stdlib.h>

#include "engine/format/debris.h"
#include "engine/format/json.h"
#include "engine/text/json_values.h"
#include "engine/text/unicode.h"
#include "io/text_file.h"

/* A scan does not say what is wrong with a text: json_read() does that better. */
struct scan {
    char *at;           /* a NUL ends the text */
    const char *copied; /* up to here, what belongs to `rest` is in it */
    struct buffer rest, tokens, merges;
    struct error *error;
};

static bool sees(struct scan *scan, char mark)
{
    while (*scan->at == ' ' || *scan->at == '\n' || *scan->at == '\r' || *scan->at == '\t')
        scan->at++;
    return *scan->at == mark;
}

static bool takes(struct scan *scan, char mark)
{
    bool seen = sees(scan, mark);
    scan->at += seen;
    return seen;
}

static status malformed(const struct scan *scan)
{
    return FAIL(scan->error, "tokenizer.json is not valid JSON. Fetch it again.");
}

/* Gives what stands between the quotes, escapes and all. */
static status pass_string(struct scan *scan, struct span *written)
{
    if (!takes(scan, '"'))
        return malformed(scan);
    const char *start = scan->at;
    for (; *scan->at != '"'; scan->at++) {
        scan->at += *scan->at == '\\';
        if ((uint8_t)*scan->at < ' ')
            return malformed(scan);
    }
    *written = (struct span){start, (size_t)(scan->at++ - start)};
    return OK;
}

/* Goes to the comma or bracket that follows a value. */
static status pass_value(struct scan *scan)
{
    for (size_t depth = 0; depth > 0 || !strchr(",]}", *scan->at);) {
        if (*scan->at == '"') {
            TRY(pass_string(scan, &(struct span){0}));
            continue;
        }
        char mark = *scan->at;
        if (!mark)
            return malformed(scan);
        depth += (mark == '[' || mark == '{') - (mark == ']' || mark == '}');
        scan->at++;
    }
    return OK;
}

/* Escapes are rare, and longer than what they stand for, so that can take their place. */
static status read_text(struct scan *scan, struct span *text)
{
    *text = span_of("");
    if (!sees(scan, '"'))
        return pass_value(scan);
    char *quoted = scan->at;
    TRY(pass_string(scan, text));
    if (!memchr(text->bytes, '\\', text->size))
        return unicode_valid_size(*text) == text->size ? OK : malformed(scan);
    json_t *string;
    TRY(json_parse(quoted, (size_t)(scan->at - quoted), "tokenizer.json", &string, scan->error));
    struct span plain = span_of_json(string);
    *text = (struct span){memcpy(quoted, plain.bytes, plain.size), plain.size};
    json_decref(string);
    return OK;
}

static status read_token(struct scan *scan)
{
    struct listed_token token;
    if (!sees(scan, '"'))
        return malformed(scan);
    TRY(read_text(scan, &token.spelling));
    if (!takes(scan, ':'))
        return malformed(scan);
    const char *number = scan->at;
    long id = strtol(number, &scan->at, 10);
    bool is_id = scan->at > number && id >= 0 && id <= INT32_MAX && (sees(scan, ',') || sees(scan, '}'));
    token.id = is_id ? (int32_t)id : -1;
    TRY(pass_value(scan));
    return buffer_append(&scan->tokens, &token, sizeof token, scan->error);
}

static status read_merge(struct scan *scan)
{
    struct listed_merge merge = {0};
    bool is_list = takes(scan, '[');
    TRY(read_text(scan, &merge.left));
    if (is_list && takes(scan, ','))
        TRY(read_text(scan, &merge.right));
    if (is_list && !takes(scan, ']'))
        return FAIL(scan->error, "A merge in tokenizer.json is not a pair of tokens. Fetch the file again.");
    return buffer_append(&scan->merges, &merge, sizeof merge, scan->error);
}

typedef status item_reader(struct scan *scan);

/* From behind the opening bracket of an object or a list, to behind the closing one. */
static status read_items(struct scan *scan, char closer, item_reader *read)
{
    if (takes(scan, closer))
        return OK;
    do
        TRY(read(scan));
    while (takes(scan, ','));
    return takes(scan, closer) ? OK : malformed(scan);
}

/* The same, and leaves the items out of the rest. */
static status lift_items(struct scan *scan, char closer, item_reader *read)
{
    TRY(buffer_append(&scan->rest, scan->copied, (size_t)(scan->at - scan->copied), scan->error));
    TRY(read_items(scan, closer, read));
    scan->copied = scan->at - 1;
    return OK;
}

static status read_key(struct scan *scan, struct span *key)
{
    TRY(pass_string(scan, key));
    return takes(scan, ':') ? OK : malformed(scan);
}

static bool is_named(struct span key, const char *name)
{
    return key.size == strlen(name) && span_starts_with(key, span_of(name));
}

static status read_model_member(struct scan *scan)
{
    struct span key;
    TRY(read_key(scan, &key));
    if (is_named(key, "vocab") && takes(scan, '{'))
        return lift_items(scan, '}', read_token);
    if (is_named(key, "merges") && takes(scan, '['))
        return lift_items(scan, ']', read_merge);
    return pass_value(scan);
}

static status read_top_member(struct scan *scan)
{
    struct span key;
    TRY(read_key(scan, &key));
    return is_named(key, "model") && takes(scan, '{') ? read_items(scan, '}', read_model_member) : pass_value(scan);
}

static status scan_text(struct scan *scan, const char *end, json_t **root)
{
    if (takes(scan, '{'))
        TRY(read_items(scan, '}', read_top_member));
    TRY(buffer_append(&scan->rest, scan->copied, (size_t)(end - scan->copied), scan->error));
    return json_parse(scan->rest.bytes, scan->rest.size, "tokenizer.json", root, scan->error);
}

status tokenizer_file_read(const char *path, struct tokenizer_file *file, struct error *error)
{
    *file = (struct tokenizer_file){0};
    struct fault fault;
    if (debris_check(path, CONTENT_JSON, &fault) != OK)
        return fault_report(&fault, path, error);
    size_t size;
    TRY(file_read_text(path, 512 * MIB, &file->text, &size, error));

    struct scan scan = {.at = file->text, .copied = file->text, .error = error};
    status result = scan_text(&scan, file->text + size, &file->root);
    free(scan.rest.bytes);
    file->tokens = (struct listed_token *)(void *)scan.tokens.bytes;
    file->token_count = scan.tokens.size / sizeof *file->tokens;
    file->merges = (struct listed_merge *)(void *)scan.merges.bytes;
    file->merge_count = scan.merges.size / sizeof *file->merges;
    if (result != OK)
        TRY(json_read(path, &file->root, error));
    return result;
}

void tokenizer_file_free(struct tokenizer_file *file)
{
    json_decref(file->root);
    free(file->tokens);
    free(file->merges);
    free(file->text);
}
