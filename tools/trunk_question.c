#include "tools/trunk_question.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "io/log.h"
#include "tools/interrupt.h"

enum { PATIENCE_MS = 50 };

static const char *const choices[] = {"exact", "q8", "q6", "q4"};

/* A job in the background would be stopped for reading. */
static bool can_ask(void)
{
    return isatty(STDERR_FILENO) && tcgetpgrp(STDIN_FILENO) == getpgrp();
}

/* Past stdio, which would take more than the line, and wait through a Ctrl-C that is held back. */
static status read_line(char *line, size_t capacity, struct error *error)
{
    size_t size = 0;
    for (char byte = 0; byte != '\n';) {
        TRY(interrupt_check(error));
        if (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, PATIENCE_MS) != 1)
            continue;
        if (read(STDIN_FILENO, &byte, 1) != 1) {
            fputc('\n', stderr);
            break;
        }
        if (size + 1 < capacity)
            line[size++] = byte;
    }
    while (size > 0 && strchr(" \t\r\n", line[size - 1]))
        size--;
    line[size] = '\0';
    return OK;
}

status ask_for_trunk(const char *recommended, struct trunk_answer *answer, sluice_options *options, struct error *error)
{
    if (!can_ask()) {
        log_line("Going on with the exact trunk. --trunk %s is recommended; --trunk exact ends this advice.",
                 recommended);
        return OK;
    }
    for (;;) {
        fprintf(stderr,
                "Type exact, q8, q6 or q4, and after it another folder if you like. It is remembered for this model.\n"
                "Enter alone keeps the trunk exact this time. Which (%s is recommended)? ",
                recommended);
        TRY(read_line(answer->line, sizeof answer->line, error));
        const char *word = answer->line + strspn(answer->line, " \t");
        size_t length = strcspn(word, " \t");
        const char *folder = word + length + strspn(word + length, " \t");
        for (size_t i = 0; i < COUNT_OF(choices); i++) {
            if (length == strlen(choices[i]) && strncasecmp(word, choices[i], length) == 0) {
                options->trunk = choices[i];
                options->trunk_folder = *folder ? folder : options->trunk_folder;
            }
        }
        if (length == 0 || options->trunk)
            return OK;
    }
}
