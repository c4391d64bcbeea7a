#include "tools/parse.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/log.h"
#include "tools/llama_flags.h"
#include "tools/spelling.h"
#include "tools/values.h"

struct parser {
    const char *const *next;
    struct arguments *arguments;
    const struct command *command;
    const char *given[FLAG_LIMIT]; /* how each flag's value was first spelt */
};

/* "--ram=8G", "-t4" or "--json", in parts; or a variable, which has no dashes. */
struct flag_word {
    char spelling[80]; /* up to the value, with a flag's underscores as dashes */
    int dashes;
    const char *value; /* NULL if none is attached */
};

static bool is_flag(const char *word)
{
    return word[0] == '-' && word[1];
}

static bool is_count(const char *text)
{
    return text && *text && !text[strspn(text, "0123456789")];
}

static bool asks_for_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "--usage") == 0;
}

static struct flag_word split_flag(const char *text)
{
    struct flag_word word = {.dashes = text[0] != '-' ? 0 : text[1] == '-' ? 2 : 1};
    bool number_follows = word.dashes == 1 && isdigit((unsigned char)text[2]);
    size_t length = number_follows ? 2 : strcspn(text, "=");
    if (text[length])
        word.value = text + length + !number_follows;
    snprintf(word.spelling, sizeof word.spelling, "%.*s", (int)length, text);
    for (char *at = word.spelling; word.dashes && (at = strchr(at, '_'));)
        *at = '-';
    return word;
}

static const struct flag *find_named(enum command_id command, const char *name)
{
    for (const struct flag *flag = flag_table; flag < flag_table + flag_count; flag++)
        if (strcmp(flag->name, name) == 0 && command_takes(command, flag))
            return flag;
    return NULL;
}

static const struct flag *find_flag(enum command_id command, struct flag_word word)
{
    const char *name = word.spelling + word.dashes;
    if (word.dashes == 2)
        return find_named(command, name);
    for (const struct flag *flag = flag_table; flag < flag_table + flag_count; flag++)
        if (flag->letter && name[0] == flag->letter && !name[1] && command_takes(command, flag))
            return flag;
    return NULL;
}

static const struct llama_flag *find_llama_flag(const struct parser *parser, struct flag_word word,
                                                enum llama_value *value)
{
    return parser->command->takes_llama_flags ? llama_find_flag(word.spelling, value) : NULL;
}

static status refuse_flag(const struct parser *parser, struct flag_word word, struct error *error)
{
    error_set(error, "%s has no flag %s.", parser->command->name, word.spelling);
    size_t owners = 0;
    for (enum command_id other = 0; other < COMMAND_COUNT; other++)
        if (find_flag(other, word))
            error_append(error, "%s%s", owners++ ? ", " : " It belongs to ", command_table[other].name);

    struct guess guess = {.typed = word.spelling + word.dashes, .length = strlen(word.spelling + word.dashes)};
    for (size_t i = 0; i < flag_count; i++)
        if (command_takes(parser->arguments->command, &flag_table[i]))
            guess_offer(&guess, flag_table[i].name);
    guess_offer(&guess, "help");
    if (owners)
        error_append(error, ".");
    else if (guess.best)
        error_append(error, " Did you mean --%s?", guess.best);
    error_append(error, " See `sluice %s --help`.", parser->command->name);
    return MISUSED;
}

/* A following flag is never swallowed as the value: that would drop it silently. */
static bool value_follows(const struct parser *parser)
{
    const char *next = *parser->next;
    if (!next || !is_flag(next))
        return next != NULL;
    enum llama_value value;
    return !asks_for_help(next) && !find_flag(parser->arguments->command, split_flag(next)) &&
           !find_llama_flag(parser, split_flag(next), &value);
}

/* Settles `word->value`. `example` may be NULL. */
static status take_value(struct parser *parser, struct flag_word *word, bool is_wanted, const char *example,
                         struct error *error)
{
    if (!is_wanted && word->value)
        return MISUSE(error, "%s takes no value. Give it alone, or leave it out.", word->spelling);
    if (!is_wanted || word->value)
        return OK;
    if (!value_follows(parser))
        return example ? MISUSE(error, "%s needs a value, such as %s %s.", word->spelling, word->spelling, example)
                       : MISUSE(error, "%s needs a value. Give one, or leave it out.", word->spelling);
    word->value = *parser->next++;
    return OK;
}

/* `value` is what `word` comes to: NULL for a switch, or for the default. */
static status set_flag(struct parser *parser, const struct flag *flag, struct flag_word word, const char *value,
                       struct error *error)
{
    struct arguments before = *parser->arguments;
    if (value || flag->kind == VALUE_SWITCH)
        TRY(value_store(flag, value, parser->arguments, error));
    else
        value_clear(flag, parser->arguments);
    const char **given = &parser->given[flag - flag_table];
    if (*given && !value_equal(flag, &before, parser->arguments))
        return MISUSE(error, "--%s was given twice, as \"%s\" and as \"%s\". Keep one.", flag->name, *given,
                      word.value);
    *given = word.value ? word.value : "";
    parser->arguments->given[flag - flag_table] = true;
    return OK;
}

/* The value stays out of the log, for it may be a secret. */
static status skip(struct flag_word word, const char *reason)
{
    log_line("Skipped %s: %s.", word.spelling, reason);
    return OK;
}

static status obey_llama(struct parser *parser, const struct llama_flag *theirs, struct flag_word word,
                         struct error *error)
{
    if (theirs->treatment == LLAMA_REFUSED)
        return MISUSE(error, "sluice does not support llama-server's %s. %s", word.spelling, theirs->text);
    if (theirs->treatment == LLAMA_SKIPPED)
        return skip(word, theirs->text);
    const struct flag *flag = find_named(parser->arguments->command, theirs->text);
    if (!flag)
        return skip(word, "this command has no use for it");
    const struct llama_swap *swap = word.value ? llama_find_swap(theirs, word.value) : NULL;
    if (swap && swap->reason)
        return skip(word, swap->reason);
    if (theirs->excess && is_count(word.value) && strtod(word.value, NULL) > flag->most)
        return skip(word, theirs->excess);
    if (!word.dashes && parser->given[flag - flag_table])
        return skip(word, "a flag has set that already");

    const char *value = swap ? swap->ours : word.value;
    char with_unit[64]; /* a size keeps no pointer to its text */
    if (!swap && theirs->unit && is_count(value)) {
        snprintf(with_unit, sizeof with_unit, "%.40s%s", value, theirs->unit);
        value = with_unit;
    }
    status result = set_flag(parser, flag, word, value, error);
    if (result != OK && strcmp(word.spelling + word.dashes, flag->name) != 0)
        error_set(error, "%s stands for --%s. %s", word.spelling, flag->name, error->message);
    return result;
}

static status take_flag(struct parser *parser, struct flag_word word, struct error *error)
{
    const struct flag *flag = find_flag(parser->arguments->command, word);
    enum llama_value value;
    const struct llama_flag *theirs = find_llama_flag(parser, word, &value);
    if (flag)
        TRY(take_value(parser, &word, flag->kind != VALUE_SWITCH, flag_example(flag), error));
    else if (!theirs)
        return refuse_flag(parser, word, error);
    else if (value == LLAMA_OPTIONAL_VALUE)
        parser->next += !word.value && *parser->next && llama_is_setting(*parser->next);
    else if (theirs->treatment != LLAMA_REFUSED)
        TRY(take_value(parser, &word, value == LLAMA_VALUE, NULL, error));
    /* A flag of sluice's own is never skipped or refused for having the name of one of llama-server's. Where that
     * is a count, as its old --draft is, the value tells them apart. */
    if (flag && (!theirs || theirs->treatment != LLAMA_MAPPED || (theirs->excess && !is_count(word.value))))
        return set_flag(parser, flag, word, word.value, error);
    return obey_llama(parser, theirs, word, error);
}

/* Containers made for llama-server pass its settings this way. */
static status take_variables(struct parser *parser, struct error *error)
{
    if (parser->arguments->operand)
        parser->given[find_named(COMMAND_SERVE, "model") - flag_table] = parser->arguments->operand;
    for (char *const *entry = environ; entry && *entry; entry++) {
        struct flag_word word = split_flag(*entry);
        if (word.dashes || !word.value || !*word.value)
            continue;
        const struct llama_flag *theirs = llama_find_variable(word.spelling);
        if (theirs && !(theirs->treatment == LLAMA_REFUSED && llama_is_off(word.value)))
            TRY(obey_llama(parser, theirs, word, error));
        else if (!theirs && strstr(word.spelling, LLAMA_VARIABLE_PREFIX) == word.spelling)
            skip(word, "sluice does not know this variable");
    }
    return OK;
}

static status take_operand(const struct command *command, const char *word, const char **operand, struct error *error)
{
    if (!command->operand)
        return MISUSE(error, "%s takes only flags, not \"%s\". See `sluice %s --help`.", command->name, word,
                      command->name);
    if (*operand && strcmp(*operand, word) != 0)
        return MISUSE(error,
                      "%s takes one %s, but was given \"%s\" and \"%s\". Put quotes around a value that has spaces, "
                      "and see `sluice %s --help`.",
                      command->name, command->operand, *operand, word, command->name);
    *operand = word;
    return OK;
}

bool flag_was_given(const struct arguments *arguments, const char *name)
{
    for (size_t i = 0; i < flag_count; i++)
        if (arguments->given[i] && strcmp(flag_table[i].name, name) == 0)
            return true;
    return false;
}

static status check_complete(const struct parser *parser, struct error *error)
{
    const struct command *command = parser->command;
    const char *operand = parser->arguments->operand;
    if (command->operand && (operand ? !*operand : !command->operand_is_optional))
        return MISUSE(error, "%s needs a %s. For example: sluice %s %s", command->name, command->operand, command->name,
                      command->example);
    for (size_t i = 0; i < flag_count; i++) {
        const struct flag *flag = &flag_table[i];
        if (flag->required && !parser->given[i] && command_takes(parser->arguments->command, flag))
            return MISUSE(error, "%s needs --%s %s, such as --%s %s.", command->name, flag->name, flag->value_name,
                          flag->name, flag_example(flag));
        if (parser->given[i] && flag->excludes && flag_was_given(parser->arguments, flag->excludes))
            return MISUSE(error, "--%s and --%s cannot go together. Keep one.", flag->name, flag->excludes);
    }
    return OK;
}

static status parse_flags(struct parser *parser, enum request *request, struct error *error)
{
    const char *operand = NULL;
    for (bool flags_ended = false; *parser->next;) {
        const char *word = *parser->next++;
        if (flags_ended || !is_flag(word)) {
            TRY(take_operand(parser->command, word, &operand, error));
        } else if (strcmp(word, "--") == 0) {
            flags_ended = true;
        } else if (asks_for_help(word)) {
            *request = REQUEST_COMMAND_HELP;
            return OK;
        } else if (strcmp(word, "--version") == 0) {
            *request = REQUEST_VERSION;
            return OK;
        } else {
            TRY(take_flag(parser, split_flag(word), error));
        }
    }
    if (operand) /* -m may have named it too */
        TRY(take_operand(parser->command, operand, &parser->arguments->operand, error));
    if (parser->arguments->command == COMMAND_SERVE)
        TRY(take_variables(parser, error));
    return check_complete(parser, error);
}

static status find_command(const char *word, enum command_id *command, struct error *error)
{
    const char *bare = word + strspn(word, "-");
    struct guess guess = {.typed = bare, .length = strlen(bare)};
    for (*command = 0; *command < COMMAND_COUNT; ++*command) {
        if (strcmp(word, command_table[*command].name) == 0)
            return OK;
        guess_offer(&guess, command_table[*command].name);
    }
    guess_offer(&guess, "help");
    guess_offer(&guess, "version");
    for (enum command_id owner = 0; owner < COMMAND_COUNT && is_flag(word); owner++)
        if (find_flag(owner, split_flag(word)))
            return MISUSE(error, "The command comes before its flags, as in `sluice %s %s ...`.",
                          command_table[owner].name, word);
    error_set(error, "There is no command \"%s\".", word);
    if (guess.best)
        error_append(error, " Did you mean %s?", guess.best);
    error_append(error, " `sluice --help` lists the commands.");
    return MISUSED;
}

static bool asks_for_overview(const char *word)
{
    return !word || asks_for_help(word) || strcmp(word, "help") == 0;
}

status parse_command_line(const char *const *words, enum request *request, struct arguments *arguments,
                          struct error *error)
{
    *arguments = (struct arguments){0};
    if (asks_for_overview(words[0])) {
        *request = !words[0] || asks_for_overview(words[1]) ? REQUEST_OVERVIEW : REQUEST_COMMAND_HELP;
        return *request == REQUEST_OVERVIEW ? OK : find_command(words[1], &arguments->command, error);
    }
    if (strcmp(words[0], "--version") == 0 || strcmp(words[0], "version") == 0) {
        *request = REQUEST_VERSION;
        return words[1] ? MISUSE(error, "%s takes nothing after it.", words[0]) : OK;
    }

    *request = REQUEST_COMMAND;
    TRY(find_command(words[0], &arguments->command, error));
    for (size_t i = 0; i < flag_count; i++)
        value_clear(&flag_table[i], arguments);
    for (const struct flag *flag = flag_table; flag < flag_table + flag_count; flag++)
        if (flag->initial && command_takes(arguments->command, flag))
            TRY(value_store(flag, flag->initial, arguments, error));
    struct parser parser = {.next = words + 1, .arguments = arguments, .command = &command_table[arguments->command]};
    return parse_flags(&parser, request, error);
}
