#include "tests/support/command.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static void collect(int fd, char *text, size_t capacity)
{
    ssize_t size = pread(fd, text, capacity - 1, 0);
    cr_assert(size >= 0);
    text[size] = '\0';
    close(fd);
}

struct outcome run_program(const char *const *argv, void (*prepare)(void))
{
    int out = memfd_create("out", MFD_CLOEXEC), err = memfd_create("err", MFD_CLOEXEC);
    cr_assert(out >= 0 && err >= 0);
    pid_t child = fork();
    cr_assert(child >= 0);
    if (child == 0) {
        dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
        dup2(out, STDOUT_FILENO);
        dup2(err, STDERR_FILENO);
        signal(SIGINT, SIG_DFL); /* a shell has its background jobs ignore it */
        if (prepare)
            prepare();
        execvp(argv[0], (char *const *)argv);
        _exit(127);
    }

    int how;
    struct rusage usage;
    cr_assert(wait4(child, &how, 0, &usage) == child);
    struct outcome outcome = {
        .exit_status = WIFEXITED(how) ? WEXITSTATUS(how) : 128 + WTERMSIG(how),
        .peak_rss_bytes = (uint64_t)usage.ru_maxrss * KIB,
    };
    collect(out, outcome.out, sizeof outcome.out);
    collect(err, outcome.err, sizeof outcome.err);
    return outcome;
}
