#include "tools/parse.h"

#include <string.h>

#include "tools/config.h"
#include "tools/spelling.h"
#include "tools/values.h"

struct parser {
    const char *const *next;
    const struct command *command;
    struct settings settings;
};

static bool is_flag(const char *word)
{
    return word[0] == '-' && word[1];
}

static bool asks_for_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "--usage") == 0;
}

static const struct llama_flag *find_llama_flag(const struct parser *parser, struct flag_word word,
                                                enum llama_value *value)
{
    return parser->command->takes_llama_flags ? llama_find_flag(word.spelling, value) : NULL;
}

static status refuse_flag(const struct parser *parser, struct flag_word word, struct error *error)
{
    error_set(error, "%s has no flag %s.", parser->command->name, word.spelling);
    suggest_flag(parser->settings.arguments->command, word, error);
    return MISUSED;
}

/* A following flag is never swallowed as the value: that would drop it silently. */
static bool value_follows(const struct parser *parser)
{
    const char *next = *parser->next;
    if (!next || !is_flag(next))
        return next != NULL;
    enum llama_value value;
    return !asks_for_help(next) && !find_flag(parser->settings.arguments->command, split_flag(next)) &&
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

static status take_flag(struct parser *parser, struct flag_word word, struct error *error)
{
    const struct flag *flag = find_flag(parser->settings.arguments->command, word);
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
    return settings_obey(&parser->settings, flag, theirs, word, error);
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

static status check_complete(const struct parser *parser, struct error *error)
{
    const struct command *command = parser->command;
    const char *operand = parser->settings.arguments->operand;
    if (command->operand && (operand ? !*operand : !command->operand_is_optional))
        return MISUSE(error, "%s needs a %s. For example: sluice %s %s", command->name, command->operand, command->name,
                      command->example);
    for (size_t i = 0; i < flag_count; i++) {
        const struct flag *flag = &flag_table[i];
        if (flag->required && !parser->settings.arguments->given[i] &&
            command_takes(parser->settings.arguments->command, flag))
            return MISUSE(error, "%s needs --%s %s, such as --%s %s.", command->name, flag->name, flag->value_name,
                          flag->name, flag_example(flag));
    }
    return OK;
}

static status take_other_sources(struct settings *settings, struct error *error)
{
    const struct arguments *arguments = settings->arguments;
    const struct flag *model = find_named(arguments->command, "model");
    if (model && arguments->operand)
        settings->first[model - flag_table] = (struct origin){SOURCE_COMMAND_LINE, arguments->operand};
    if (arguments->config)
        TRY(config_take(settings, arguments->config, error));
    return arguments->command == COMMAND_SERVE ? settings_take_variables(settings, error) : OK;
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
        TRY(take_operand(parser->command, operand, &parser->settings.arguments->operand, error));
    TRY(take_other_sources(&parser->settings, error));
    return check_complete(parser, error);
}

/* Ollama's commands whose work has another name here. */
static const char *in_place_of(const char *word)
{
    static const char *const pairs[][2] = {{"ls", "list"}, {"show", "plan"}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (strcmp(word, pairs[i][0]) == 0)
            return pairs[i][1];
    return NULL;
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
    const char *meant = in_place_of(word) ? in_place_of(word) : guess.best;
    if (meant)
        error_append(error, " Did you mean %s?", meant);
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
    struct parser parser = {.next = words + 1,
                            .command = &command_table[arguments->command],
                            .settings = {.arguments = arguments, .source = SOURCE_COMMAND_LINE}};
    return parse_flags(&parser, request, error);
}
