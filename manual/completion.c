/* The commands and flags, as data for the completion functions of bash and zsh. */
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "engine/models/family.h"
#include "manual/parts.h"
#include "tools/values.h"

/* The words that a value may be: the families, or those of "auto|off|N" that stand for themselves. */
static void write_choices(const char *value_name, const char *separator)
{
    const char *before = "";
    for (size_t i = 0; strcmp(value_name, "FAMILY") == 0 && families[i]; i++, before = separator)
        printf("%s%s", before, families[i]->name);
    for (const char *word = value_name; *word; word += *word == '|') {
        int length = (int)strcspn(word, "|");
        if (islower((unsigned char)*word)) {
            printf("%s%.*s", before, length, word);
            before = separator;
        }
        word += length;
    }
}

static void write_bash_value(const char *value_name)
{
    static const char *const kinds[] = {
        [PATH_NONE] = "words,", [PATH_FILE] = "file", [PATH_FOLDER] = "folder", [PATH_MODEL] = "model"};
    if (value_name) {
        fputs(kinds[value_path_kind(value_name)], stdout);
        write_choices(value_name, ",");
    }
}

void bash_commands(void)
{
    fputs("    local commands='", stdout);
    for (enum command_id id = 0; id < COMMAND_COUNT; id++)
        printf("%s%s", id ? "," : "", command_table[id].name);
    puts("'");
}

void bash_flags(void)
{
    for (enum command_id id = 0; id < COMMAND_COUNT; id++) {
        printf("    %s)\n        operand='", command_table[id].name);
        write_bash_value(command_table[id].operand);
        fputs("'\n        flags=(\n", stdout);
        for (const struct flag *flag = flag_table; flag < flag_table + flag_count; flag++) {
            if (!command_takes(id, flag))
                continue;
            printf("            [--%s]='", flag->name);
            write_bash_value(flag->value_name);
            if (flag->letter) {
                printf("' [-%c]='", flag->letter);
                write_bash_value(flag->value_name);
            }
            puts("'");
        }
        puts("        ) ;;");
    }
}

/* Inside single quotes, and inside a specification for _arguments or _describe. */
static void write_zsh_text(const char *text)
{
    for (; *text; text++)
        if (*text == '\'')
            fputs("'\\''", stdout);
        else if (*text != '`')
            printf("%s%c", strchr("[]:\\", *text) ? "\\" : "", *text);
}

static void write_zsh_value(const char *value_name)
{
    static const char *const actions[] = {
        [PATH_FILE] = "_files", [PATH_FOLDER] = "_files -/", [PATH_MODEL] = "_sluice_models"};
    putchar(':');
    write_zsh_text(value_name);
    const char *action = actions[value_path_kind(value_name)];
    if (action) {
        printf(":%s", action);
    } else if (islower((unsigned char)*value_name) || strcmp(value_name, "FAMILY") == 0) {
        fputs(":(", stdout);
        write_choices(value_name, " ");
        putchar(')');
    } else {
        fputs(": ", stdout);
    }
}

static void write_zsh_flag(const struct flag *flag, bool is_short)
{
    fputs("            '(", stdout);
    if (flag->letter)
        printf("-%c --%s ", flag->letter, flag->name);
    if (flag->excludes)
        printf("--%s", flag->excludes);
    if (flag->offset == offsetof(struct arguments, operand))
        putchar('1');
    fputs(flag->kind == VALUE_NAMES ? ")*" : ")", stdout);
    if (is_short)
        printf("-%c[", flag->letter);
    else
        printf("--%s%s[", flag->name, flag->value_name ? "=" : "");
    write_zsh_text(flag->help);
    putchar(']');
    if (flag->value_name)
        write_zsh_value(flag->value_name);
    puts("'");
}

void zsh_commands(void)
{
    for (enum command_id id = 0; id < COMMAND_COUNT; id++) {
        printf("        '%s:", command_table[id].name);
        write_zsh_text(command_table[id].summary);
        puts("'");
    }
}

void zsh_flags(void)
{
    for (enum command_id id = 0; id < COMMAND_COUNT; id++) {
        printf("    %s)\n        specs=(\n", command_table[id].name);
        if (command_table[id].operand) {
            fputs("            '1", stdout);
            write_zsh_value(command_table[id].operand);
            puts("'");
        }
        for (const struct flag *flag = flag_table; flag < flag_table + flag_count; flag++) {
            if (command_takes(id, flag))
                write_zsh_flag(flag, false);
            if (command_takes(id, flag) && flag->letter)
                write_zsh_flag(flag, true);
        }
        puts("        ) ;;");
    }
}
