#include "tools/flag_word.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "tools/spelling.h"

struct flag_word split_flag(const char *text)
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

const struct flag *find_named(enum command_id command, const char *name)
{
    for (const struct flag *flag = flag_table; flag < flag_table + flag_count; flag++)
        if (strcmp(flag->name, name) == 0 && command_takes(command, flag))
            return flag;
    return NULL;
}

const struct flag *find_flag(enum command_id command, struct flag_word word)
{
    const char *name = word.spelling + word.dashes;
    if (word.dashes == 2)
        return find_named(command, name);
    for (const struct flag *flag = flag_table; flag < flag_table + flag_count; flag++)
        if (flag->letter && name[0] == flag->letter && !name[1] && command_takes(command, flag))
            return flag;
    return NULL;
}

void suggest_flag(enum command_id command, struct flag_word word, struct error *error)
{
    size_t owners = 0;
    for (enum command_id other = 0; other < COMMAND_COUNT; other++)
        if (find_flag(other, word))
            error_append(error, "%s%s", owners++ ? ", " : " It belongs to ", command_table[other].name);

    struct guess guess = {.typed = word.spelling + word.dashes, .length = strlen(word.spelling + word.dashes)};
    for (size_t i = 0; i < flag_count; i++)
        if (command_takes(command, &flag_table[i]))
            guess_offer(&guess, flag_table[i].name);
    guess_offer(&guess, "help");
    if (owners)
        error_append(error, ".");
    else if (guess.best)
        error_append(error, " Did you mean --%s?", guess.best);
    error_append(error, " See `sluice %s --help`.", command_table[command].name);
}
