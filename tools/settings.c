#include "tools/settings.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "engine/format/paths.h"
#include "io/log.h"
#include "tools/values.h"

static bool is_count(const char *text)
{
    return text && *text && !text[strspn(text, "0123456789")];
}

bool flag_was_given(const struct arguments *arguments, const char *name)
{
    for (size_t i = 0; i < flag_count; i++)
        if (arguments->given[i] && strcmp(flag_table[i].name, name) == 0)
            return true;
    return false;
}

bool flag_was_typed(const struct arguments *arguments, const char *name)
{
    return arguments->typed[find_named(arguments->command, name) - flag_table];
}

void flag_set_aside(struct arguments *arguments, const char *name, const char *reason)
{
    const struct flag *flag = find_named(arguments->command, name);
    if (!arguments->given[flag - flag_table] || flag_was_typed(arguments, name))
        return;
    log_line("Skipped --%s in %s: %s.", name, arguments->config, reason);
    value_clear(flag, arguments);
    arguments->given[flag - flag_table] = false;
}

static bool excludes(const struct flag *flag, const struct flag *other)
{
    return flag->excludes && strcmp(flag->excludes, other->name) == 0;
}

/* A flag that is set, and cannot go with this one. */
static const struct flag *find_rival(const struct settings *settings, const struct flag *flag)
{
    for (const struct flag *other = flag_table; other < flag_table + flag_count; other++)
        if (settings->first[other - flag_table].source && (excludes(flag, other) || excludes(other, flag)))
            return other;
    return NULL;
}

/* A model that is not in the folder, and does not look like a path, is left to be found by its name. */
static struct file_path resolve_path(const char *folder, const char *value, enum path_kind kind)
{
    struct file_path path = path_expand(value);
    if (path.text[0] == '/' || !*value || strcmp(value, "-") == 0 || strcmp(folder, ".") == 0)
        return path;
    struct file_path beside = path_join(folder, value);
    bool looks_like_path = *value == '.' || (has_suffix(value, ".gguf") && !strchr(value, ':'));
    return kind != PATH_MODEL || looks_like_path || path_exists(beside.text) ? beside : path;
}

/* `value` is NULL for a bare switch, or for the default. */
static status store(const struct settings *settings, const struct flag *flag, const char *value,
                    struct arguments *arguments, struct error *error)
{
    enum path_kind kind = value_path_kind(flag->value_name);
    if (value && settings->folder)
        TRY(value_keep(flag, kind ? resolve_path(settings->folder, value, kind).text : value, arguments, &value,
                       error));
    if (value || flag->initial || flag->kind == VALUE_SWITCH)
        return value_store(flag, value ? value : flag->initial, arguments, error);
    value_clear(flag, arguments);
    return OK;
}

/* `value` is what `word` comes to. */
static status set_flag(struct settings *settings, const struct flag *flag, struct flag_word word, const char *value,
                       struct error *error)
{
    struct arguments before = *settings->arguments;
    struct origin *first = &settings->first[flag - flag_table];
    const struct flag *rival = find_rival(settings, flag);
    if (rival && settings->first[rival - flag_table].source == settings->source)
        return MISUSE(error, "--%s and --%s cannot go together. Keep one.", rival->name, flag->name);
    if (rival || (first->source && first->source != settings->source))
        return store(settings, flag, value, &before, error); /* overruled, and so only checked */

    TRY(store(settings, flag, value, settings->arguments, error));
    const char *spelt = word.value ? word.value : "";
    if (first->source && !value_equal(flag, &before, settings->arguments))
        return MISUSE(error, "--%s was given twice, as \"%s\" and as \"%s\". Keep one.", flag->name, first->value,
                      spelt);
    *first = (struct origin){settings->source, spelt};
    settings->arguments->given[flag - flag_table] = true;
    settings->arguments->typed[flag - flag_table] = settings->source == SOURCE_COMMAND_LINE;
    return OK;
}

/* The value stays out of the log, for it may be a secret. */
static status skip(struct flag_word word, const char *reason)
{
    log_line("Skipped %s: %s.", word.spelling, reason);
    return OK;
}

static status obey_llama(struct settings *settings, const struct llama_flag *theirs, struct flag_word word,
                         struct error *error)
{
    if (theirs->treatment == LLAMA_REFUSED)
        return MISUSE(error, "sluice does not support llama-server's %s. %s", word.spelling, theirs->text);
    if (theirs->treatment == LLAMA_SKIPPED)
        return skip(word, theirs->text);
    const struct flag *flag = find_named(settings->arguments->command, theirs->text);
    if (!flag)
        return skip(word, "this command has no use for it");
    const struct llama_swap *swap = word.value ? llama_find_swap(theirs, word.value) : NULL;
    if (swap && swap->reason)
        return skip(word, swap->reason);
    if (theirs->excess && is_count(word.value) && strtod(word.value, NULL) > flag->most)
        return skip(word, theirs->excess);
    if (settings->source == SOURCE_VARIABLE && settings->first[flag - flag_table].source)
        return skip(word, "a flag has set that already");

    const char *value = swap ? swap->ours : word.value;
    char with_unit[64]; /* a size keeps no pointer to its text */
    if (!swap && theirs->unit && is_count(value)) {
        snprintf(with_unit, sizeof with_unit, "%.40s%s", value, theirs->unit);
        value = with_unit;
    }
    status result = set_flag(settings, flag, word, value, error);
    if (result != OK && strcmp(word.spelling + word.dashes, flag->name) != 0)
        error_set(error, "%s stands for --%s. %s", word.spelling, flag->name, error->message);
    return result;
}

status settings_obey(struct settings *settings, const struct flag *flag, const struct llama_flag *theirs,
                     struct flag_word word, struct error *error)
{
    /* A flag of sluice's own is never skipped or refused for having the name of one of llama-server's. Where that
     * is a count, as its old --draft is, the value tells them apart. */
    if (flag && (!theirs || theirs->treatment != LLAMA_MAPPED || (theirs->excess && !is_count(word.value))))
        return set_flag(settings, flag, word, word.value, error);
    return obey_llama(settings, theirs, word, error);
}

status settings_take_variables(struct settings *settings, struct error *error)
{
    settings->source = SOURCE_VARIABLE;
    for (char *const *entry = environ; entry && *entry; entry++) {
        struct flag_word word = split_flag(*entry);
        if (word.dashes || !word.value || !*word.value)
            continue;
        const struct llama_flag *theirs = llama_find_variable(word.spelling);
        if (theirs && !(theirs->treatment == LLAMA_REFUSED && llama_is_off(word.value)))
            TRY(obey_llama(settings, theirs, word, error));
        else if (!theirs && strstr(word.spelling, LLAMA_VARIABLE_PREFIX) == word.spelling)
            skip(word, "sluice does not know this variable");
    }
    return OK;
}
