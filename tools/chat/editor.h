/* Line editing in a terminal, by libedit, with pastes that stay whole. */
#pragma once

#include <stdio.h>

#include "io/error.h"

struct editor;

/* Leaves `*editor` NULL without a terminal. Close it after a failure too. */
status editor_open(const char *state_folder, struct editor **editor, struct error *error);
void editor_close(struct editor *editor);

enum line_kind { LINE_TEXT, LINE_CLEARED, LINE_END };

/* The text lasts until the next line is read. */
struct line {
    enum line_kind kind;
    const char *text;
    size_t size;
};

/* Ctrl-C, which the caller holds, clears the line. Ctrl-D, SIGTERM and SIGHUP end the input. */
struct line editor_read(struct editor *editor, const char *prompt);

/* Adds to the history, of this and of later runs. */
void editor_remember(struct editor *editor, const char *text);
