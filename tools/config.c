#include "tools/config.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "engine/format/paths.h"
#include "io/log.h"
#include "io/text_file.h"
#include "tools/config_line.h"
#include "tools/spelling.h"

#define NO_SECTION COMMAND_COUNT

struct reader {
    struct settings *settings;
    enum command_id section;
    struct error skipped; /* the list of flags that are for other commands */
};

/* What a line's name means to one command. */
struct meaning {
    struct flag_word word;
    const struct flag *flag;
    const struct llama_flag *theirs;
    bool is_known; /* to any command */
};

static struct meaning find_spelling(enum command_id command, const char *spelling)
{
    struct meaning meaning = {.word = split_flag(spelling)};
    enum llama_value value;
    if (meaning.word.value)
        return meaning;
    meaning.flag = find_flag(command, meaning.word);
    meaning.theirs = llama_find_flag(meaning.word.spelling, &value);
    for (enum command_id other = 0; other < COMMAND_COUNT; other++)
        meaning.is_known |= find_flag(other, meaning.word) != NULL;
    if (!meaning.theirs)
        return meaning;

    /* Where llama-server's name sets a flag of ours it does so for every command, so that plan agrees with serve. */
    bool applies = meaning.theirs->treatment == LLAMA_MAPPED
                       ? find_named(command, meaning.theirs->text) != NULL
                       : command_table[command].takes_llama_flags && !meaning.is_known;
    meaning.theirs = applies ? meaning.theirs : NULL;
    meaning.is_known = true;
    return meaning;
}

static struct meaning find_meaning(enum command_id command, const char *name)
{
    if (*name == '-')
        return find_spelling(command, name);
    struct file_path spelling = path_format("--%s", name);
    for (char *at = spelling.text; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    struct meaning as_long = find_spelling(command, spelling.text);
    struct meaning as_short = find_spelling(command, path_format("-%s", name).text);
    return as_long.is_known || !as_short.is_known ? as_long : as_short;
}

/* A stray line may be a key, so an unknown name is shown only if it reads like a flag with a value. */
static status refuse_name(enum command_id command, struct config_line line, struct meaning meaning, struct error *error)
{
    const char *spelling = meaning.word.spelling;
    bool is_plain = !spelling[strspn(spelling, "abcdefghijklmnopqrstuvwxyz-")];
    if (meaning.is_known || (is_plain && line.rest && *line.rest && *line.rest != '='))
        error_set(error, "%s has no flag %s.", command_table[command].name, spelling);
    else
        error_set(error, "This names no flag. Write one like `ram = 16G`, or start a comment with #.");
    suggest_flag(command, meaning.word, error);
    return MISUSED;
}

/* A bad value may have run into the next setting, as in "port = 80 api-key = secret". */
static void hide_key(struct error *error, const char *value)
{
    const char *key = strcasestr(value, "key");
    char *quoted = key && strpbrk(key, " \t=:") ? strstr(error->message, key) : NULL;
    if (quoted) {
        *quoted = '\0';
        error_append(error, "key...\". Put each flag on a line of its own.");
    }
}

static status obey(struct settings *settings, struct config_line line, struct meaning meaning, struct error *error)
{
    const struct flag *flag = meaning.flag;
    if (!flag && meaning.theirs->treatment == LLAMA_MAPPED)
        flag = find_named(settings->arguments->command, meaning.theirs->text);
    if (flag && strcmp(flag->name, "config") == 0)
        return MISUSE(error, "One such file cannot name another. Copy its lines here.");

    struct flag_word word = meaning.word;
    bool is_prose = flag && (flag->kind == VALUE_TEXT || (line.rest && *line.rest == '{'));
    if (line.rest)
        TRY(config_line_value(line, is_prose, &word.value, error));
    if (flag && flag->kind != VALUE_SWITCH && (!word.value || (!*word.value && !is_prose)))
        return MISUSE(error, "%s needs a value, such as `%s = %s`.", word.spelling, flag->name, flag_example(flag));
    if (!flag && meaning.theirs->treatment == LLAMA_REFUSED && word.value && llama_is_off(word.value))
        return OK;
    status result = settings_obey(settings, meaning.flag, meaning.theirs, word, error);
    if (result != OK && word.value)
        hide_key(error, word.value);
    return result;
}

static status take_flag(struct reader *reader, struct config_line line, struct error *error)
{
    enum command_id running = reader->settings->arguments->command;
    bool is_shared = reader->section == NO_SECTION;
    enum command_id command = is_shared ? running : reader->section;
    struct meaning meaning = find_meaning(command, line.name);
    bool applies = meaning.flag || meaning.theirs;
    if (!applies && !(is_shared && meaning.is_known))
        return refuse_name(command, line, meaning, error);
    if (command != running || reader->settings->source != (is_shared ? SOURCE_FILE : SOURCE_SECTION))
        return OK;
    if (applies)
        return obey(reader->settings, line, meaning, error);
    struct file_path entry = path_format(" %s,", meaning.word.spelling);
    if (!strstr(reader->skipped.message, entry.text))
        error_append(&reader->skipped, "%s", entry.text);
    return OK;
}

static status enter_section(struct reader *reader, const char *name, struct error *error)
{
    struct guess guess = {.typed = name, .length = strlen(name)};
    for (reader->section = 0; reader->section < COMMAND_COUNT; reader->section++) {
        if (strcasecmp(name, command_table[reader->section].name) == 0)
            return OK;
        guess_offer(&guess, command_table[reader->section].name);
    }
    return MISUSE(error, "A section is named after a command, such as [%s]. Flags for all go before the first section.",
                  guess.best ? guess.best : "serve");
}

static status take_lines(struct reader *reader, const char *path, char *text, struct error *error)
{
    reader->section = NO_SECTION;
    for (size_t number = 1; text; number++) {
        struct config_line line = config_line_next(&text);
        status result = line.kind == CONFIG_SECTION ? enter_section(reader, line.name, error)
                        : line.kind == CONFIG_FLAG  ? take_flag(reader, line, error)
                                                    : OK;
        if (result != OK)
            return MISUSE(error, "%s, line %zu: %s", path, number, error->message);
    }
    return OK;
}

/* The command's section goes first, so as to overrule the lines that all commands share. */
static status take_text(struct settings *settings, const char *path, const char *text, struct error *error)
{
    struct reader reader = {.settings = settings};
    for (settings->source = SOURCE_SECTION; settings->source <= SOURCE_FILE; settings->source++) {
        char *copy = strdup(text);
        status result = copy ? take_lines(&reader, path, copy, error) : FAIL_NO_MEMORY(error);
        free(copy);
        TRY(result);
    }
    if (reader.skipped.message[0])
        log_line("Skipped in %s:%s which %s does not take.", path, reader.skipped.message,
                 command_table[settings->arguments->command].name);
    return OK;
}

status config_take(struct settings *settings, const char *path, struct error *error)
{
    struct file_path file = path_expand(path);
    char *text;
    size_t size;
    if (file_read_text(file.text, MIB, &text, &size, error) != OK)
        return MISUSE(error, "--config: %s", error->message);

    bool is_stream = has_prefix(file.text, "/dev/fd/") || has_prefix(file.text, "/proc/self/fd/") ||
                     strcmp(file.text, "/dev/stdin") == 0;
    struct file_path folder = path_parent(is_stream ? "-" : file.text);
    settings->folder = folder.text;
    status result =
        strlen(text) == size
            ? take_text(settings, path, text, error)
            : MISUSE(error, "%s is not text. Save it as UTF-8, with a line like `ram = 16G` for each flag.", path);
    settings->folder = NULL;
    free(text);
    return result == OK ? OK : MISUSED;
}
