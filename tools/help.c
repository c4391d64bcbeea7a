#include "tools/help.h"

#include <string.h>

enum { PAGE_COLUMNS = 100, HELP_COLUMN = 34 };

/* Writes `text` and a newline, from column `indent`, where the cursor already is. */
static void write_wrapped(FILE *out, const char *text, int indent)
{
    for (int column = indent; *text; text += strspn(text, " ")) {
        int length = (int)strcspn(text, " ");
        if (column > indent && column + 1 + length > PAGE_COLUMNS)
            column = fprintf(out, "\n%*s", indent, "") - 1;
        column += fprintf(out, "%s%.*s", column > indent ? " " : "", length, text);
        text += length;
    }
    fputc('\n', out);
}

struct flag_help help_of_flag(const struct flag *flag)
{
    struct flag_help help;
    const char *fallback = flag->unset ? flag->unset : flag->initial;
    if (fallback)
        snprintf(help.text, sizeof help.text, "%s (default: %s)", flag->help, fallback);
    else
        snprintf(help.text, sizeof help.text, "%s%s", flag->help, flag->required ? " (required)" : "");
    return help;
}

static void write_flag(FILE *out, const struct flag *flag)
{
    int column = flag->letter ? fprintf(out, "  -%c, ", flag->letter) : fprintf(out, "      ");
    column += fprintf(out, "--%s %s", flag->name, flag->value_name ? flag->value_name : "");
    if (column >= HELP_COLUMN)
        fprintf(out, "\n%*s", HELP_COLUMN, "");
    else
        fprintf(out, "%*s", HELP_COLUMN - column, "");
    write_wrapped(out, help_of_flag(flag).text, HELP_COLUMN);
}

void help_command(FILE *out, enum command_id id)
{
    const struct command *command = &command_table[id];
    fprintf(out, "Usage: sluice %s", command->name);
    if (command->operand)
        fprintf(out, command->operand_is_optional ? " [%s]" : " %s", command->operand);
    fprintf(out, " [FLAGS]\n\n%s.\n", command->summary);
    write_wrapped(out, command->details, 0);

    fputs("\nFlags:\n", out);
    bool takes_sizes = false;
    for (const struct flag *flag = flag_table; flag < flag_table + flag_count; flag++)
        if (command_takes(id, flag)) {
            write_flag(out, flag);
            takes_sizes |= flag->kind == VALUE_SIZE || flag->kind == VALUE_AMOUNT;
        }
    write_flag(out, &(struct flag){.name = "help", .letter = 'h', .help = "Show this help"});
    if (takes_sizes)
        fputs("\nA SIZE reads like 50G, 50GB, 1.5GiB or 500M. All units are binary, and a bare number is GiB.\n", out);
    if (command->takes_llama_flags)
        fputs("llama-server's flags work too, or say why not: see docs/llama-server.md.\n", out);
    fprintf(out, "\nExample:\n  sluice %s %s\n", command->name, command->example);
}

void help_overview(FILE *out)
{
    fputs("sluice runs mixture-of-experts models that are larger than memory, from SSD.\n\n"
          "Usage: sluice COMMAND [FLAGS]\n\nCommands:\n",
          out);
    for (size_t i = 0; i < COMMAND_COUNT; i++)
        fprintf(out, "  %-12s%s\n", command_table[i].name, command_table[i].summary);
    fputs("\n`sluice COMMAND --help` lists a command's flags, and `sluice --version` names this build.\n"
          "Exit status: 0, 1 for a failure, 2 for wrong usage, 130 when interrupted.\n",
          out);
}
