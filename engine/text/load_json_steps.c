/* The normalizer and the pre-tokenizer of a tokenizer.json. What cannot be followed exactly is refused. */
#include <stdlib.h>

#include "engine/text/json_values.h"
#include "engine/text/loaders.h"
#include "engine/text/pattern.h"
#include "engine/text/split_rules.h"

struct reading {
    struct tokenizer *tokenizer;
    bool spells_bytes, marks_spaces;
    bool cuts; /* by a pattern of the file's own */
    struct error *error;
};

struct step_kind {
    const char *type;
    status (*read)(struct reading *reading, const json_t *step);
};

struct stage {
    const char *name, *list_key;
    struct step_kind kinds[4];
};

static status refuse(const struct reading *reading, const json_t *step, const char *condition)
{
    return FAIL(reading->error, "The %s step in tokenizer.json is supported only %s. Use a GGUF file of the model.",
                text_at(step, "type"), condition);
}

static status read_nfc(struct reading *reading, const json_t *step)
{
    (void)step;
    reading->tokenizer->composes = true;
    return OK;
}

static status read_prepend(struct reading *reading, const json_t *step)
{
    if (!says(step, "prepend", SPACE_MARK) || reading->tokenizer->prepends_space)
        return refuse(reading, step, "for one \"" SPACE_MARK "\"");
    reading->tokenizer->prepends_space = true;
    return OK;
}

static status read_replace(struct reading *reading, const json_t *step)
{
    if (!says(json_object_get(step, "pattern"), "String", " ") || !says(step, "content", SPACE_MARK))
        return refuse(reading, step, "from \" \" to \"" SPACE_MARK "\"");
    reading->marks_spaces = true;
    return OK;
}

static status add_step(struct reading *reading, enum split_action action, const char *pattern)
{
    return splitter_add(&reading->tokenizer->splitter, action, pattern, reading->error);
}

static status read_split(struct reading *reading, const json_t *step)
{
    const json_t *source = json_object_get(step, "pattern");
    /* gemma cuts at spaces, of which its normalizer has left none. */
    if (reading->marks_spaces && says(source, "String", " ") && !flag_at(step, "invert"))
        return OK;
    bool keeps_matches = says(step, "behavior", "Removed") && flag_at(step, "invert");
    if (!keeps_matches && !says(step, "behavior", "Isolated"))
        return refuse(reading, step, "with the behavior Isolated, or Removed and inverted");
    const char *regex = text_at(source, "Regex"), *literal = text_at(source, "String");
    if (!*regex && !*literal)
        return refuse(reading, step, "with a pattern");
    struct buffer pattern = {0};
    status result =
        *regex ? pattern_translate(regex, &pattern, reading->error) : pattern_quote(literal, &pattern, reading->error);
    if (result == OK)
        result = add_step(reading, keeps_matches ? SPLIT_KEEP_MATCHES : SPLIT_ISOLATE, pattern.bytes);
    free(pattern.bytes);
    reading->cuts = true;
    return result;
}

static status read_digits(struct reading *reading, const json_t *step)
{
    bool singly = flag_at(step, "individual_digits");
    return add_step(reading, SPLIT_ISOLATE, singly ? "\\p{N}" : "\\p{N}+");
}

static status read_byte_level(struct reading *reading, const json_t *step)
{
    reading->spells_bytes = true;
    if (flag_at(step, "add_prefix_space"))
        TRY(add_step(reading, SPLIT_PREFIX, NULL));
    if (json_is_false(json_object_get(step, "use_regex")))
        return OK;
    const struct split_rule *rule;
    TRY(split_rule_find("gpt-2", &rule, reading->error));
    return split_rule_apply(rule, &reading->tokenizer->splitter, reading->error);
}

static status read_metaspace(struct reading *reading, const json_t *step)
{
    if (!says(step, "replacement", SPACE_MARK))
        return refuse(reading, step, "with the replacement \"" SPACE_MARK "\"");
    reading->marks_spaces = true;
    if (!says(step, "prepend_scheme", "never") && !json_is_false(json_object_get(step, "add_prefix_space")))
        TRY(add_step(reading, says(step, "prepend_scheme", "first") ? SPLIT_PREFIX_FIRST : SPLIT_PREFIX, NULL));
    return json_is_false(json_object_get(step, "split")) ? OK : add_step(reading, SPLIT_ISOLATE, " [^ ]*");
}

static const struct stage normalizers = {
    "normalizer",
    "normalizers",
    {{"NFC", read_nfc}, {"Prepend", read_prepend}, {"Replace", read_replace}},
};

static const struct stage pre_tokenizers = {
    "pre-tokenizer",
    "pretokenizers",
    {{"ByteLevel", read_byte_level}, {"Digits", read_digits}, {"Metaspace", read_metaspace}, {"Split", read_split}},
};

static status read_step(struct reading *reading, const struct stage *stage, const json_t *step)
{
    if (!step || json_is_null(step))
        return OK;
    if (says(step, "type", "Sequence")) {
        const json_t *list = json_object_get(step, stage->list_key);
        for (size_t i = 0; i < json_array_size(list); i++)
            TRY(read_step(reading, stage, json_array_get(list, i)));
        return OK;
    }
    /* It would see the spelling of the bytes in place of the text. */
    if (reading->spells_bytes)
        return refuse(reading, step, "before ByteLevel");
    size_t count = 0;
    for (; count < COUNT_OF(stage->kinds) && stage->kinds[count].type; count++)
        if (says(step, "type", stage->kinds[count].type))
            return stage->kinds[count].read(reading, step);
    error_set(reading->error, "The %s in tokenizer.json is \"%.80s\", but only these are supported: ", stage->name,
              text_at(step, "type"));
    for (size_t i = 0; i < count; i++)
        error_append(reading->error, "%s, ", stage->kinds[i].type);
    error_append(reading->error, "Sequence. Use a GGUF file of the model.");
    return FAILED;
}

status tokenizer_load_json_steps(struct tokenizer *tokenizer, const json_t *root, enum alphabet *alphabet,
                                 struct error *error)
{
    struct reading reading = {.tokenizer = tokenizer, .error = error};
    TRY(read_step(&reading, &normalizers, json_object_get(root, "normalizer")));
    TRY(read_step(&reading, &pre_tokenizers, json_object_get(root, "pre_tokenizer")));
    bool byte_level = reading.spells_bytes && !reading.marks_spaces && !tokenizer->prepends_space;
    bool sentencepiece = reading.marks_spaces && !reading.spells_bytes && !reading.cuts;
    if (!byte_level && !sentencepiece)
        return FAIL(error,
                    "The steps in tokenizer.json make neither of the supported kinds: byte-level BPE (ByteLevel) "
                    "and SentencePiece BPE (Metaspace or Replace, with no Split). Use a GGUF file of the model.");
    *alphabet = byte_level ? ALPHABET_BYTES : ALPHABET_CHARACTERS;
    return OK;
}
