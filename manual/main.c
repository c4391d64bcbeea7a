/* Usage: fill-manual DATE <TEMPLATE
 * Copies a template, putting a generated part in place of each line that names one. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/base.h"
#include "manual/parts.h"

static void fill(const char *line, const char *date)
{
    static const struct {
        const char *mark;
        void (*write)(void);
    } parts[] = {{"@page_commands@", page_commands}, {"@page_shared_flags@", page_shared_flags},
                 {"@bash_commands@", bash_commands}, {"@bash_flags@", bash_flags},
                 {"@zsh_commands@", zsh_commands},   {"@zsh_flags@", zsh_flags}};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (strstr(line, parts[i].mark)) {
            parts[i].write();
            return;
        }
    if (strstr(line, "@page_title@"))
        page_title(date);
    else
        fputs(line, stdout);
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("Usage: fill-manual DATE <TEMPLATE\n", stderr);
        return 2;
    }
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0;)
        fill(line, argv[1]);
    free(line);
    return fflush(stdout) != 0 || ferror(stdout) || ferror(stdin);
}
