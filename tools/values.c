#include "tools/values.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "io/units.h"

static const char DIGITS[] = "0123456789";

enum path_kind value_path_kind(const char *value_name)
{
    static const struct {
        const char *start;
        enum path_kind kind;
    } names[] = {
        {"FILE", PATH_FILE}, {"TRACE", PATH_FILE}, {"PATH", PATH_FILE}, {"DIR", PATH_FOLDER}, {"MODEL", PATH_MODEL}};
    for (size_t i = 0; value_name && i < COUNT_OF(names); i++)
        if (strncmp(value_name, names[i].start, strlen(names[i].start)) == 0)
            return names[i].kind;
    return PATH_NONE;
}

static status read_size(const struct flag *flag, const char *text, uint64_t *bytes, struct error *error)
{
    long double number;
    if (!size_parse(text, &number))
        return MISUSE(error, "--%s takes a size such as 500M or 1.5G%s, not \"%s\".", flag->name,
                      flag->kind == VALUE_AMOUNT ? ", or a percentage such as 10%" : "", text);
    if (number >= 0x1p63L)
        return MISUSE(error, "--%s %s is too large. A bare number is GiB; try --%s %s.", flag->name, text, flag->name,
                      flag_example(flag));
    *bytes = (uint64_t)number;
    if (*bytes == 0 && flag->kind == VALUE_SIZE)
        return MISUSE(error, "--%s must be above 0, such as --%s %s. Leave it out for the default.", flag->name,
                      flag->name, flag_example(flag));
    return OK;
}

static status read_amount(const struct flag *flag, const char *text, struct amount *amount, struct error *error)
{
    long double percent;
    if (!percent_parse(text, &percent)) {
        *amount = (struct amount){.kind = AMOUNT_BYTES};
        return read_size(flag, text, &amount->bytes, error);
    }
    if (percent > 100)
        return MISUSE(error, "--%s takes at most 100%%, not %s. Try --%s %s.", flag->name, text, flag->name,
                      flag_example(flag));
    *amount = (struct amount){.kind = AMOUNT_SHARE, .share = (double)percent / 100};
    return OK;
}

static status read_integer(const struct flag *flag, const char *text, int64_t *integer, struct error *error)
{
    char *end;
    errno = 0;
    *integer = strtoll(text, &end, 10);
    bool too_large = errno == ERANGE || (double)*integer > flag->most;
    if (end != text && !*end && !too_large && (double)*integer >= flag->least)
        return OK;
    error_set(error, "--%s takes a whole number from %.0f", flag->name, flag->least);
    if (flag->most < INT32_MAX || too_large)
        error_append(error, " to %lld", flag->most < 0x1p63 ? (long long)flag->most : INT64_MAX);
    error_append(error, ", such as %s, not \"%s\".", flag_example(flag), text);
    if (flag->unset)
        error_append(error, " Leave it out for the default: %s.", flag->unset);
    return MISUSED;
}

static status read_real(const struct flag *flag, const char *text, double *real, struct error *error)
{
    char *end;
    *real = strtod(text, &end);
    if (end != text && !*end && *real >= flag->least && *real <= flag->most)
        return OK;
    return MISUSE(error, "--%s takes a number from %g to %g, such as %s, not \"%s\".", flag->name, flag->least,
                  flag->most, flag_example(flag), text);
}

static status read_switch(const struct flag *flag, const char *text, bool *is_on, struct error *error)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strcasecmp(text, words[i]) == 0) {
            *is_on = i % 2;
            return OK;
        }
    return MISUSE(error, "--%s takes true or false, not \"%s\".", flag->name, text);
}

static status check_choice(const struct flag *flag, const char *text, struct error *error)
{
    size_t length = strlen(text);
    bool is_number = length > 0 && length < 10 && strspn(text, DIGITS) == length;
    for (const char *word = flag->value_name; *word; word += *word == '|') {
        size_t word_length = strcspn(word, "|");
        if (*word == 'N' ? is_number : word_length == length && strncmp(word, text, length) == 0)
            return OK;
        word += word_length;
    }
    return MISUSE(error, "--%s takes one of %s, not \"%s\".", flag->name, flag->value_name, text);
}

static status append_name(const struct flag *flag, const char *text, struct text_list *list, struct error *error)
{
    for (size_t i = 0; i < list->count && !flag->keeps_repeats; i++)
        if (strcmp(list->items[i], text) == 0)
            return OK;
    if (list->count == REPEAT_LIMIT)
        return MISUSE(error, "--%s can be given at most %d times.", flag->name, REPEAT_LIMIT);
    list->items[list->count++] = text;
    return OK;
}

status value_keep(const struct flag *flag, const char *text, struct arguments *arguments, const char **copy,
                  struct error *error)
{
    size_t size = strlen(text) + 1;
    if (size > sizeof arguments->copies - arguments->copies_size)
        return MISUSE(error, "With --%s, the values take more than %s. Give the longest as a flag of its own.",
                      flag->name, size_text(sizeof arguments->copies).text);
    *copy = memcpy(arguments->copies + arguments->copies_size, text, size);
    arguments->copies_size += size;
    return OK;
}

static status append_parts(const struct flag *flag, const char *text, struct text_list *list,
                           struct arguments *arguments, struct error *error)
{
    char *copy = arguments->copies + arguments->copies_size, *rest;
    TRY(value_keep(flag, text, arguments, &text, error));
    const char *part = strtok_r(copy, ", ", &rest);
    if (!part)
        return MISUSE(error, "--%s was given only commas. Name a %s, such as --%s %s.", flag->name, flag->value_name,
                      flag->name, flag_example(flag));
    for (; part; part = strtok_r(NULL, ", ", &rest))
        TRY(append_name(flag, part, list, error));
    return OK;
}

status value_store(const struct flag *flag, const char *text, struct arguments *arguments, struct error *error)
{
    void *field = (char *)arguments + flag->offset;
    if ((flag->kind == VALUE_NAME || flag->kind == VALUE_NAMES) && !*text)
        return MISUSE(error, "--%s was given an empty %s. Name one, such as --%s %s.", flag->name, flag->value_name,
                      flag->name, flag_example(flag));
    switch (flag->kind) {
    case VALUE_SWITCH:
        return read_switch(flag, text ? text : "true", field, error);
    case VALUE_NAMES:
        return flag->has_commas && strchr(text, ',') ? append_parts(flag, text, field, arguments, error)
                                                     : append_name(flag, text, field, error);
    case VALUE_INTEGER:
        return read_integer(flag, text, field, error);
    case VALUE_REAL:
        return read_real(flag, text, field, error);
    case VALUE_SIZE:
        return read_size(flag, text, field, error);
    case VALUE_AMOUNT:
        return read_amount(flag, text, field, error);
    case VALUE_CHOICE:
        TRY(check_choice(flag, text, error));
        break;
    case VALUE_TEXT:
    case VALUE_NAME:
        break;
    }
    *(const char **)field = text;
    return OK;
}

void value_clear(const struct flag *flag, struct arguments *arguments)
{
    static const size_t sizes[] = {
        [VALUE_SWITCH] = sizeof(bool),
        [VALUE_TEXT] = sizeof(char *),
        [VALUE_NAME] = sizeof(char *),
        [VALUE_CHOICE] = sizeof(char *),
        [VALUE_NAMES] = sizeof(struct text_list),
        [VALUE_INTEGER] = sizeof(int64_t),
        [VALUE_REAL] = sizeof(double),
        [VALUE_SIZE] = sizeof(uint64_t),
        [VALUE_AMOUNT] = sizeof(struct amount),
    };
    void *field = memset((char *)arguments + flag->offset, 0, sizes[flag->kind]);
    if (flag->kind == VALUE_INTEGER)
        *(int64_t *)field = UNSET;
}

static bool amounts_equal(const struct amount *a, const struct amount *b)
{
    return a->bytes == b->bytes && a->share == b->share;
}

bool value_equal(const struct flag *flag, const struct arguments *first, const struct arguments *second)
{
    const void *a = (const char *)first + flag->offset, *b = (const char *)second + flag->offset;
    switch (flag->kind) {
    case VALUE_TEXT:
    case VALUE_NAME:
    case VALUE_CHOICE:
        return strcmp(*(const char *const *)a, *(const char *const *)b) == 0;
    case VALUE_INTEGER:
    case VALUE_SIZE:
        return *(const uint64_t *)a == *(const uint64_t *)b;
    case VALUE_REAL:
        return *(const double *)a == *(const double *)b;
    case VALUE_AMOUNT:
        return amounts_equal(a, b);
    case VALUE_SWITCH:
        return *(const bool *)a == *(const bool *)b;
    case VALUE_NAMES:
        break;
    }
    return true;
}
