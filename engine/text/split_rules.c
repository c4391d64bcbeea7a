#include "engine/text/split_rules.h"

/* Members of character classes. PCRE2's \s takes U+180E too, and its \p{Han} the punctuation used with Han. */
#define SPACE "\\p{White_Space}"
#define LETTER "\\p{L}"
#define LETTER_OR_MARK "\\p{L}\\p{M}"
#define DIGIT "\\p{N}"
#define HAN "\\p{sc=Han}"
#define NEWLINE "\\r\\n"
#define UPPER "\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}"
#define LOWER "\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}"
/* PCRE2 cannot intersect classes, so these two name all that they are not. */
#define UPPER_BUT_HAN "^\\p{Ll}" HAN "\\p{N}\\p{P}\\p{S}\\p{Z}\\p{C}"
#define LOWER_BUT_HAN "^\\p{Lu}\\p{Lt}" HAN "\\p{N}\\p{P}\\p{S}\\p{Z}\\p{C}"

#define OR "|"
#define ENDINGS "s|t|re|ve|m|ll|d"
#define CONTRACTION "(?:'(?i:" ENDINGS "))"
#define LEAD "[^" NEWLINE LETTER DIGIT "]?"
#define THREE_DIGITS DIGIT "{1,3}"
#define SYMBOLS(letter, tail) " ?[^" SPACE letter DIGIT "]+[" tail "]*"
/* The last space of a run goes with the word after it. */
#define SPACES SPACE "+(?![^" SPACE "])" OR SPACE "+"
#define BLANKS SPACE "*[" NEWLINE "]+" OR SPACES
#define CASED_WORD(upper, lower, ending) \
    LEAD "[" upper "]*[" lower "]+" ending OR LEAD "[" upper "]+[" lower "]*" ending

#define GPT_2 "'(?:" ENDINGS ")" OR " ?" LETTER "+" OR " ?" DIGIT "+" OR " ?[^" SPACE LETTER DIGIT "]+" OR SPACES
#define GPT_4(letter, digits)                                                 \
    CONTRACTION OR LEAD "[" letter "]+" OR digits OR SYMBOLS(letter, NEWLINE) \
    OR BLANKS
#define GPT_4O(ending, digits) CASED_WORD(UPPER, LOWER, ending) OR digits OR SYMBOLS(LETTER, NEWLINE "/") OR BLANKS

#define KIMI_WORD CASED_WORD(UPPER_BUT_HAN, LOWER_BUT_HAN, CONTRACTION "?")
#define KIMI                                                         \
    HAN "+" OR KIMI_WORD OR THREE_DIGITS OR SYMBOLS(LETTER, NEWLINE) \
    OR BLANKS

#define HAN_AND_KANA "[\\x{4e00}-\\x{9fa5}\\x{3040}-\\x{30ff}]+"
#define MARKED_ASCII_WORD "[!-/:-@\\[-`{-~][A-Za-z]+"
#define DEEPSEEK_WORD "[^" NEWLINE LETTER "\\p{P}\\p{S}]?[" LETTER_OR_MARK "]+"
#define DEEPSEEK MARKED_ASCII_WORD OR DEEPSEEK_WORD OR " ?[\\p{P}\\p{S}]+[" NEWLINE "]*" OR BLANKS

static const struct split_rule rules[] = {
    {"dbrx", {GPT_4(LETTER, THREE_DIGITS)}, 0},
    {"deepseek-r1-qwen", {GPT_4(LETTER, DIGIT)}, RULE_NFC},
    {"deepseek-v3", {THREE_DIGITS, HAN_AND_KANA, DEEPSEEK}, 0},
    {"glm4", {GPT_4(LETTER, THREE_DIGITS)}, RULE_WHOLE_WORDS},
    {"gpt-2", {GPT_2}, 0},
    {"gpt-4o", {GPT_4O(CONTRACTION "?", THREE_DIGITS)}, RULE_WHOLE_WORDS},
    {"inkling", {GPT_4O(CONTRACTION "?", THREE_DIGITS)}, RULE_WHOLE_WORDS},
    {"joyai-llm", {THREE_DIGITS, HAN_AND_KANA, DEEPSEEK}, 0},
    {"kimi-k2", {KIMI}, RULE_WHOLE_WORDS | RULE_RANKED},
    {"llama-bpe", {GPT_4(LETTER, THREE_DIGITS)}, RULE_WHOLE_WORDS | RULE_BOS},
    {"llama-v3", {GPT_4(LETTER, THREE_DIGITS)}, RULE_WHOLE_WORDS | RULE_BOS},
    {"llama3", {GPT_4(LETTER, THREE_DIGITS)}, RULE_WHOLE_WORDS | RULE_BOS},
    {"llama4", {GPT_4O(CONTRACTION "?", THREE_DIGITS)}, RULE_WHOLE_WORDS},
    {"mpt", {GPT_2}, RULE_NFC},
    {"olmo", {GPT_2}, RULE_NFC},
    {"qwen2", {GPT_4(LETTER, DIGIT)}, RULE_NFC},
    {"qwen35", {GPT_4(LETTER_OR_MARK, DIGIT)}, RULE_NFC},
    {"refact", {DIGIT, GPT_2}, 0},
    {"smaug-bpe", {GPT_4(LETTER, THREE_DIGITS)}, 0},
    {"smollm", {DIGIT, GPT_2}, 0},
    {"starcoder", {DIGIT, GPT_2}, 0},
    {"tekken", {GPT_4O("", DIGIT)}, RULE_WHOLE_WORDS | RULE_BOS},
};

status split_rule_find(const char *name, const struct split_rule **rule, struct error *error)
{
    for (*rule = rules; *rule < rules + COUNT_OF(rules); ++*rule)
        if (strcmp((*rule)->name, name) == 0)
            return OK;
    error_set(error, "Its split rule (tokenizer.ggml.pre) is \"%.80s\", but only these are supported:", name);
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        error_append(error, " %s%c", rules[i].name, i + 1 < COUNT_OF(rules) ? ',' : '.');
    error_append(error, " Use the model's safetensors folder, whose tokenizer.json spells the rule out.");
    return FAILED;
}

status split_rule_apply(const struct split_rule *rule, struct splitter *splitter, struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(rule->patterns) && rule->patterns[i]; i++)
        TRY(splitter_add(splitter, SPLIT_ISOLATE, rule->patterns[i], error));
    return OK;
}
