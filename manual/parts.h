/* The parts of the manual page and the completions that come from the table. Each writes to standard output. */
#pragma once

void page_title(const char *date);
void page_commands(void);
void page_shared_flags(void);

void bash_commands(void);
void bash_flags(void);
void zsh_commands(void);
void zsh_flags(void);
