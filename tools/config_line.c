#include "tools/config_line.h"

#include <ctype.h>
#include <string.h>

/* The bytes of a blank at `text`, or 0. What is copied from a web page has no-break spaces. */
static size_t blank_size(const char *text)
{
    return strncmp(text, "\xc2\xa0", 2) == 0 ? 2 : isblank((unsigned char)*text) != 0;
}

static char *skip_blanks(char *text)
{
    while (blank_size(text))
        text += blank_size(text);
    return text;
}

static char *trim(char *text)
{
    char *start = skip_blanks(text), *end = start;
    for (char *at = start; *at; at = skip_blanks(at))
        end = ++at;
    *end = '\0';
    return start;
}

static bool is_over(char *text)
{
    return !*skip_blanks(text) || *skip_blanks(text) == '#';
}

static char *cut_line(char **text)
{
    char *line = *text, *end = line + strcspn(line, "\r\n");
    *text = *end ? end + 1 + (end[0] == '\r' && end[1] == '\n') : NULL;
    *end = '\0';
    return trim(line);
}

struct config_line config_line_next(char **text)
{
    char *line = cut_line(text), *end = strchr(line, ']');
    if (is_over(line) || *line == ';')
        return (struct config_line){.kind = CONFIG_BLANK};
    if (*line == '[' && end && is_over(end + 1)) {
        *end = '\0';
        return (struct config_line){.kind = CONFIG_SECTION, .name = trim(line + 1)};
    }

    end = line + strlen(line);
    if (*line == '-' && end[-1] == '\\' && isblank((unsigned char)end[-2])) /* pasted from a script */
        end[-1] = '\0';
    for (end = line; !strchr("=:", *end) && !blank_size(end);)
        end++;
    char *rest = skip_blanks(end);
    /* In "host ::1", the colon is the value's. */
    if (*rest == '=' || (*rest == ':' && (rest == end || blank_size(rest + 1))))
        rest++;
    else if (is_over(rest))
        rest = NULL;
    *end = '\0';
    return (struct config_line){CONFIG_FLAG, line, rest ? trim(rest) : NULL};
}

/* NULL if the quotes are not closed. */
static char *find_closing(char *text)
{
    for (char *at = text + 1; *at; at++) {
        if (*at == *text)
            return at;
        at += *text == '"' && *at == '\\' && at[1];
    }
    return NULL;
}

static void unescape(char *text)
{
    static const char letters[] = "nt\"\\", meanings[] = "\n\t\"\\";
    char *to = text;
    for (; *text; text++) {
        const char *letter = *text == '\\' && text[1] ? strchr(letters, text[1]) : NULL;
        *to++ = *(letter ? meanings + (letter - letters) : text);
        text += letter != NULL;
    }
    *to = '\0';
}

static void cut_comment(char *text)
{
    for (char *at = text; (at = strchr(at, '#')); at++)
        if (at == text ? !at[1] || isblank((unsigned char)at[1]) : isblank((unsigned char)at[-1])) {
            *at = '\0';
            return;
        }
}

static bool holds_flag(const char *text)
{
    for (const char *at = text; (at = strstr(at, " -")); at++)
        if (isalpha((unsigned char)at[2 + (at[2] == '-')]))
            return true;
    return false;
}

status config_line_value(struct config_line line, bool is_prose, const char **value, struct error *error)
{
    char *text = line.rest;
    if (*text == '"' || *text == '\'') {
        char *closing = find_closing(text);
        if (closing && is_over(closing + 1)) {
            *closing = '\0';
            if (*text == '"')
                unescape(text + 1);
            *value = text + 1;
            return OK;
        }
        if (!closing)
            return MISUSE(error, "The quotes are not closed. Close them on this line, and write a line break as \\n.");
        if (!is_prose)
            return MISUSE(error, "Something follows the closing quote. Put each value on a line of its own.");
    }
    if (!is_prose && (strstr(text, "\u201c") == text || strstr(text, "\u2018") == text))
        return MISUSE(error, "The quotes are curly. Use straight ones, or none.");
    if (!is_prose)
        cut_comment(text);
    if ((!is_prose || *line.name == '-') && holds_flag(text))
        return MISUSE(error, "A second flag follows. Put each on a line of its own, or quotes around the value.");
    *value = trim(text);
    return OK;
}
