/* The commands and flags, in roff. */
#include <ctype.h>
#include <string.h>

#include "engine/sluice.h"
#include "manual/parts.h"
#include "tools/help.h"

/* Keeps dashes and apostrophes as they are typed, and sets what stands in backquotes in bold. */
static void write_text(const char *text)
{
    for (bool is_code = false; *text; text++) {
        if (*text == '`') {
            is_code = !is_code;
            fputs(is_code ? "\\fB" : "\\fR", stdout);
        } else if (strchr("-'\\", *text)) {
            fputs(*text == '-' ? "\\-" : *text == '\'' ? "\\(aq" : "\\e", stdout);
        } else {
            putchar(*text);
        }
    }
}

static void write_line(const char *before, const char *text, const char *after)
{
    fputs(before, stdout);
    write_text(text);
    puts(after);
}

static void write_flag(const struct flag *flag)
{
    puts(".TP");
    if (flag->letter)
        printf("\\fB\\-%c\\fR, ", flag->letter);
    fputs("\\fB\\-\\-", stdout);
    write_text(flag->name);
    if (flag->value_name)
        write_line(isupper((unsigned char)flag->value_name[0]) ? " \\fI" : " \\fR", flag->value_name, "\\fR");
    else
        puts("\\fR");
    write_line("\\&", help_of_flag(flag).text, ".");
}

void page_title(const char *date)
{
    const char *version = sluice_version();
    printf(".TH SLUICE 1 %s \"sluice %.*s\" \"User Commands\"\n", date, (int)strcspn(version, " "), version);
}

void page_commands(void)
{
    for (enum command_id id = 0; id < COMMAND_COUNT; id++) {
        const struct command *command = &command_table[id];
        printf(".SS \"sluice %s", command->name);
        if (command->operand)
            printf(command->operand_is_optional ? " [%s]" : " %s", command->operand);
        puts("\"");
        write_line("", command->summary, ".");
        write_line("", command->details, "");
        printf(".IP\n.EX\nsluice %s", command->name);
        write_line(" ", command->example, "\n.EE");
        for (const struct flag *flag = flag_table; flag < flag_table + flag_count; flag++)
            if (flag->commands == 1U << id)
                write_flag(flag);
    }
}

static void write_takers(const struct flag *flag)
{
    int left = __builtin_popcount(flag->commands);
    if (left == COMMAND_COUNT) {
        puts(".br\nFor every command.");
        return;
    }
    fputs(".br\nFor", stdout);
    for (enum command_id id = 0; id < COMMAND_COUNT; id++)
        if (command_takes(id, flag)) {
            left--;
            printf(" \\fB%s\\fR%s", command_table[id].name, left > 1 ? "," : left ? " and" : ".\n");
        }
}

void page_shared_flags(void)
{
    for (const struct flag *flag = flag_table; flag < flag_table + flag_count; flag++)
        if (__builtin_popcount(flag->commands) > 1) {
            write_flag(flag);
            write_takers(flag);
        }
}
