#include "tools/chat/editor.h"

#include <errno.h>
#include <histedit.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>
#include <wchar.h>

#include "tools/chat/history.h"

struct editor {
    EditLine *line;
    History *history;
    struct history_file file;
    FILE *screen;
    const char *prompt;
    sigset_t signal_set;
    int signals;         /* a descriptor for those */
    enum line_kind kind; /* of the line that is being read */
};

static struct editor *editor_of(EditLine *line)
{
    void *editor = NULL;
    el_get(line, EL_CLIENTDATA, &editor);
    return editor;
}

static const char *give_prompt(EditLine *line)
{
    return editor_of(line)->prompt;
}

/* Has the terminal mark the start and the end of what is pasted. */
static void mark_pastes(const struct editor *editor, bool marks)
{
    const char *terminal = getenv("TERM");
    if (!terminal || strcmp(terminal, "dumb") != 0)
        fputs(marks ? "\033[?2004h" : "\033[?2004l", editor->screen);
    fflush(editor->screen);
}

static void suspend(struct editor *editor)
{
    mark_pastes(editor, false);
    el_set(editor->line, EL_PREP_TERM, 0);
    kill(getpid(), SIGSTOP);
    el_set(editor->line, EL_PREP_TERM, 1);
    mark_pastes(editor, true);
    el_set(editor->line, EL_REFRESH);
}

static void take_signal(struct editor *editor)
{
    struct signalfd_siginfo signal;
    if (read(editor->signals, &signal, sizeof signal) != sizeof signal)
        return;
    if (signal.ssi_signo == SIGWINCH)
        el_resize(editor->line);
    else if (signal.ssi_signo == SIGTSTP)
        suspend(editor);
    else
        editor->kind = signal.ssi_signo == SIGINT ? LINE_CLEARED : LINE_END;
}

/* Returns false once the line is given up. */
static bool read_byte(struct editor *editor, char *byte)
{
    while (editor->kind == LINE_TEXT) {
        struct pollfd sources[] = {{editor->signals, POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}};
        if (poll(sources, COUNT_OF(sources), -1) <= 0)
            continue;
        if (sources[0].revents) {
            take_signal(editor);
            continue;
        }
        ssize_t size = read(STDIN_FILENO, byte, 1);
        if (size == 1)
            return true;
        if (size == 0 || (errno != EINTR && errno != EAGAIN))
            editor->kind = LINE_END;
    }
    return false;
}

/* A line that is given up gets newlines, which take libedit out of whatever it is in the middle of. */
static int read_character(EditLine *line, wchar_t *character)
{
    mbstate_t state = {0};
    for (char byte; read_byte(editor_of(line), &byte);) {
        size_t size = mbrtowc(character, &byte, 1, &state);
        if (size == (size_t)-1)
            *character = (unsigned char)byte < 0x80 ? byte : 0xfffd;
        if (size != (size_t)-2)
            return 1;
    }
    *character = L'\n';
    return 1;
}

static unsigned char insert_newline(EditLine *line, wint_t key)
{
    (void)key;
    return el_winsertstr(line, L"\n") == 0 ? CC_REFRESH : CC_ERROR;
}

/* Terminals end pasted lines with CR, LF or both. */
static unsigned char insert_paste(EditLine *line, wint_t key)
{
    static const wchar_t end_mark[] = L"\033[201~";
    const size_t mark_size = COUNT_OF(end_mark) - 1;
    wchar_t character[2] = {(wchar_t)key}, line_end = 0;
    while (read_character(line, character) && editor_of(line)->kind == LINE_TEXT) {
        bool ends_line = *character == L'\r' || *character == L'\n';
        bool is_second_half = ends_line && line_end && line_end != *character;
        line_end = ends_line && !is_second_half ? *character : 0;
        if (!is_second_half)
            el_winsertstr(line, ends_line ? L"\n" : character);
        const LineInfoW *now = el_wline(line);
        if ((size_t)(now->cursor - now->buffer) >= mark_size &&
            wmemcmp(now->cursor - mark_size, end_mark, mark_size) == 0) {
            el_deletestr(line, (int)mark_size);
            break;
        }
    }
    return CC_REFRESH;
}

static void bind_keys(EditLine *line)
{
    static const char *const bindings[][2] = {
        {"\033[200~", "paste"},        {"\033\r", "newline"},
        {"\033\n", "newline"},         {"\033[3~", "ed-delete-next-char"},
        {"\033[1;5C", "em-next-word"}, {"\033[1;5D", "ed-prev-word"},
        {"^W", "ed-delete-prev-word"}, {"^R", "em-inc-search-prev"},
    };
    el_set(line, EL_EDITOR, "emacs");
    el_wset(line, EL_ADDFN, L"paste", L"Insert what is pasted", insert_paste);
    el_wset(line, EL_ADDFN, L"newline", L"Start another line", insert_newline);
    for (size_t i = 0; i < COUNT_OF(bindings); i++)
        el_set(line, EL_BIND, bindings[i][0], bindings[i][1], NULL);
}

static void enter(void *editor, const char *text)
{
    HistEvent event;
    history(((struct editor *)editor)->history, &event, H_ENTER, text);
}

static int open_signals(sigset_t *set)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGTSTP, SIGWINCH};
    sigemptyset(set);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        sigaddset(set, numbers[i]);
    return signalfd(-1, set, SFD_CLOEXEC | SFD_NONBLOCK);
}

status editor_open(const char *state_folder, struct editor **editor, struct error *error)
{
    FILE *screen = isatty(STDOUT_FILENO) ? stdout : stderr;
    *editor = NULL;
    if (!isatty(STDIN_FILENO) || !isatty(fileno(screen)))
        return OK;
    if (!setlocale(LC_CTYPE, "C.UTF-8"))
        setlocale(LC_CTYPE, "");
    struct editor *made = *editor = calloc(1, sizeof *made);
    if (!made)
        return FAIL_NO_MEMORY(error);
    made->screen = screen;
    made->signals = open_signals(&made->signal_set);
    made->history = history_init();
    made->line = el_init("sluice", stdin, screen, stderr);
    if (made->signals < 0 || !made->history || !made->line)
        return FAIL(error, "Cannot set up line editing: %s. Pipe the input in instead.", strerror(errno));

    HistEvent event;
    history(made->history, &event, H_SETSIZE, HISTORY_ENTRY_LIMIT);
    history(made->history, &event, H_SETUNIQUE, 1);
    history_file_open(&made->file, state_folder, enter, made);
    el_set(made->line, EL_CLIENTDATA, made);
    el_set(made->line, EL_PROMPT, give_prompt);
    el_set(made->line, EL_HIST, history, made->history);
    el_wset(made->line, EL_GETCFN, read_character);
    bind_keys(made->line);
    return OK;
}

void editor_close(struct editor *editor)
{
    if (!editor)
        return;
    if (editor->line)
        el_end(editor->line);
    if (editor->history)
        history_end(editor->history);
    if (editor->signals >= 0)
        close(editor->signals);
    free(editor);
}

struct line editor_read(struct editor *editor, const char *prompt)
{
    sigset_t before;
    pthread_sigmask(SIG_BLOCK, &editor->signal_set, &before);
    editor->prompt = prompt;
    editor->kind = LINE_TEXT;
    el_resize(editor->line);
    el_set(editor->line, EL_PREP_TERM, 1); /* before the prompt shows, or the terminal would edit the first keys */
    mark_pastes(editor, true);
    int count;
    const char *text = el_gets(editor->line, &count);
    mark_pastes(editor, false);
    if (!text) {
        editor->kind = LINE_END;
        fputc('\n', editor->screen);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return editor->kind == LINE_TEXT && text ? (struct line){LINE_TEXT, text, strlen(text)}
                                             : (struct line){.kind = editor->kind};
}

void editor_remember(struct editor *editor, const char *text)
{
    enter(editor, text);
    history_file_add(&editor->file, text);
}
