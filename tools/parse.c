#include "tools/parse.h"

#include <ctype.h>
#include <string.h>

#include "tools/spelling.h"
#include "tools/values.h"

struct parser {
    const char *const *next;
    struct arguments *arguments;
    const struct command *command;
    const char *given[FLAG_LIMIT]; /* how each flag's value was first spelt */
};

/* "--ram=8G", "-t4" or "--json", in parts. */
struct flag_word {
    const char *text, *name;
    int dashes, length; /* before the name, and of it */
    const char *value;  /* NULL if none is attached */
};

static bool is_flag(const char *word)
{
    return word[0] == '-' && word[1];
}

static bool asks_for_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static struct flag_word split_flag(const char *text)
{
    struct flag_word word = {.text = text, .dashes = text[1] == '-' ? 2 : 1};
    word.name = text + word.dashes;
    bool number_follows = word.dashes == 1 && isdigit((unsigned char)word.name[1]);
    word.length = number_follows ? 1 : (int)strcspn(word.name, "=");
    if (word.name[word.length])
        word.value = word.name + word.length + !number_follows;
    return word;
}

static const struct flag *find_flag(enum command_id command, struct flag_word word)
{
    for (const struct flag *flag = flag_table; flag < flag_table + flag_count; flag++) {
        bool named = word.dashes == 2 ? strncmp(flag->name, word.name, word.length) == 0 && !flag->name[word.length]
                                      : word.length == 1 && word.name[0] == flag->letter;
        if (named && command_takes(command, flag))
            return flag;
    }
    return NULL;
}

static status refuse_flag(const struct parser *parser, struct flag_word word, struct error *error)
{
    error_set(error, "%s has no flag %.*s.", parser->command->name, word.dashes + word.length, word.text);
    size_t owners = 0;
    for (enum command_id other = 0; other < COMMAND_COUNT; other++)
        if (find_flag(other, word))
            error_append(error, "%s%s", owners++ ? ", " : " It belongs to ", command_table[other].name);

    struct guess guess = {.typed = word.name, .length = word.length};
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
static status take_value(struct parser *parser, const struct flag *flag, const char **value, struct error *error)
{
    const char *next = *parser->next;
    if (!next || asks_for_help(next) || (is_flag(next) && find_flag(parser->arguments->command, split_flag(next))))
        return MISUSE(error, "--%s needs a value, such as --%s %s.", flag->name, flag->name, flag_example(flag));
    *value = *parser->next++;
    return OK;
}

static status take_flag(struct parser *parser, struct flag_word word, struct error *error)
{
    const struct flag *flag = find_flag(parser->arguments->command, word);
    if (!flag)
        return refuse_flag(parser, word, error);
    if (flag->kind == VALUE_SWITCH && word.value)
        return MISUSE(error, "--%s takes no value. Give it alone, or leave it out.", flag->name);
    if (flag->kind != VALUE_SWITCH && !word.value)
        TRY(take_value(parser, flag, &word.value, error));

    struct arguments before = *parser->arguments;
    TRY(value_store(flag, word.value, parser->arguments, error));
    const char **given = &parser->given[flag - flag_table];
    if (*given && !value_equal(flag, &before, parser->arguments))
        return MISUSE(error, "--%s was given twice, as \"%s\" and as \"%s\". Keep one.", flag->name, *given,
                      word.value);
    *given = word.value ? word.value : word.text;
    parser->arguments->given[flag - flag_table] = true;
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

static bool was_given(const struct parser *parser, const char *name)
{
    for (size_t i = 0; i < flag_count; i++)
        if (parser->given[i] && strcmp(flag_table[i].name, name) == 0)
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
        if (parser->given[i] && flag->excludes && was_given(parser, flag->excludes))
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
        } else {
            TRY(take_flag(parser, split_flag(word), error));
        }
    }
    if (operand) /* -m may have named it too */
        TRY(take_operand(parser->command, operand, &parser->arguments->operand, error));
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
