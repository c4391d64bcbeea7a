/* The input is a line and a schema. The line's first byte chooses the grammar: a digit one for a value, anything else
 * one for a call with the schema as its parameters. The rest of the line steers a walk through that grammar. */
#include <math.h>

#include "engine/format/json.h"
#include "engine/text/reply/calls.h"
#include "engine/text/unicode.h"
#include "tests/fuzz/calls_common.h"
#include "tests/fuzz/json_mutator.h"
#include "tests/fuzz/tiny_model.h"

enum { TOKEN_LIMIT = 512, STEP_LIMIT = 32 };

static struct error error;
static sluice_model *model;
static struct token_tree *tree;

struct walk {
    struct matcher *matcher;
    struct buffer text;
};

static bool takes(struct walk *walk, struct span bytes)
{
    return matcher_accept(walk->matcher, bytes) && buffer_append(&walk->text, bytes.bytes, bytes.size, &error) == OK;
}

/* Takes the first token from `wish` on that the mask allows. Returns false if that ends the text. */
static bool take_by_mask(struct walk *walk, uint32_t wish)
{
    float logits[TOKEN_LIMIT] = {0};
    uint32_t count = sluice_vocabulary_size(model), token = wish % count;
    matcher_mask(walk->matcher, logits);
    assert(logits[(uint8_t)wish] == 0 || !matcher_accept(walk->matcher, (struct span){&(char){(char)wish}, 1}));
    while (logits[token] != 0)
        token = (token + 1) % count;
    if (tokenizer_is_end(model->tokenizer, (int32_t)token))
        return false;
    assert(takes(walk, tokenizer_piece(model->tokenizer, (int32_t)token)));
    return true;
}

/* Takes the wish, or else what comes closer to an end, or else what is allowed. */
static bool step(struct walk *walk, char wish)
{
    if (takes(walk, (struct span){&wish, 1}))
        return true;
    for (const char *byte = "\"}],:0-1tn<"; *byte; byte++)
        if (takes(walk, (struct span){byte, 1}))
            return true;
    return take_by_mask(walk, (uint8_t)wish);
}

/* Returns whether the text came to its end. A walk that has nowhere to go ends too, with a text that is cut off. */
static bool follow(struct walk *walk, struct span wishes)
{
    for (size_t i = 0; i < MIN(wishes.size + 4, STEP_LIMIT); i++) {
        assert(takes(walk, matcher_forced(walk->matcher)));
        char wish = (char)(i < wishes.size ? wishes.bytes[i] : '"');
        if (matcher_is_finished(walk->matcher) ||
            !(wish == '?' ? take_by_mask(walk, (uint32_t)scramble(walk->text.size)) : step(walk, wish)))
            return true;
    }
    return false;
}

static rule describe_call(struct grammar *grammar, const struct call_syntax *syntax, json_t *schema)
{
    json_t *tools = json_pack("[{ss sO*}]", "name", "put", "parameters", json_is_object(schema) ? schema : NULL);
    struct toolbox toolbox = {0};
    assert(toolbox_read(&toolbox, tools, &error) == OK);
    rule call = syntax->describe(grammar, toolbox.tools);
    toolbox_free(&toolbox);
    json_decref(tools);
    return call;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!model) {
        model = open_tiny_model();
        assert(sluice_vocabulary_size(model) <= TOKEN_LIMIT);
        assert(token_tree_create(model->tokenizer, sluice_vocabulary_size(model), &tree, &error) == OK);
    }
    struct span json = {(const char *)data, size}, line = take_line(&json);
    json_t *schema;
    if (!line.size || json_parse(json.bytes, json.size, "The schema", &schema, &error) != OK)
        return 0;

    struct grammar *grammar = grammar_create();
    bool is_value = line.bytes[0] >= '0' && line.bytes[0] <= '9';
    rule start = is_value ? grammar_json(grammar, schema, schema)
                          : describe_call(grammar, format_chosen_by(data[0]).calls, schema);
    struct walk walk = {0};
    assert(matcher_create(grammar, start, tree, &walk.matcher, &error) == OK); /* no schema is refused */
    if (follow(&walk, span_from(line, 1))) {
        struct span text = buffer_span(&walk.text);
        assert(unicode_valid_size(text) == text.size && (!is_value || is_strict_json(text)));
    }
    free(walk.text.bytes);
    matcher_free(walk.matcher);
    grammar_free(grammar);
    json_decref(schema);
    return 0;
}
