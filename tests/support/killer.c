#include "tests/support/killer.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "io/clock.h"
#include "tests/support/scratch.h"

/* The last of so many calls of that number; never if `count` is 0. */
struct moment {
    uint32_t number, count;
};

static long trace(enum __ptrace_request request, pid_t thread, uintptr_t address, uintptr_t data)
{
    return syscall(SYS_ptrace, request, thread, address, data);
}

bool killer_can_trace(void)
{
    int how = -1;
    pid_t child = fork();
    if (child == 0)
        _exit(trace(PTRACE_TRACEME, 0, 0, 0) != 0);
    return waitpid(child, &how, 0) == child && how == 0;
}

static pid_t launch(const char *const *argv, void (*prepare)(void), bool is_traced)
{
    pid_t child = fork();
    cr_assert(child >= 0);
    if (child > 0)
        return child;
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(nothing, fd);
    setenv("ASAN_OPTIONS", "detect_leaks=0", 1); /* that check does not work under a tracer */
    if (prepare)
        prepare();
    if (is_traced)
        trace(PTRACE_TRACEME, 0, 0, 0);
    execv(argv[0], (char *const *)argv);
    _exit(127);
}

static bool is_scratch_file(pid_t thread, uint64_t fd)
{
    char link[64];
    struct path file = {""}, folder = scratch_path("%s", "");
    snprintf(link, sizeof link, "/proc/%d/fd/%d", thread, (int)fd);
    return readlink(link, file.text, sizeof file.text - 1) > 0 && !strncmp(file.text, folder.text, strlen(folder.text));
}

static bool is_writing(pid_t thread, const struct __ptrace_syscall_info *call)
{
    switch (call->op == PTRACE_SYSCALL_INFO_ENTRY ? call->entry.nr : UINT64_MAX) {
    case SYS_write:
    case SYS_pwrite64:
    case SYS_fallocate:
    case SYS_ftruncate:
    case SYS_sync_file_range:
    case SYS_fsync:
    case SYS_fdatasync:
    case SYS_flock:
        return is_scratch_file(thread, call->entry.args[0]);
    case SYS_openat:
        return call->entry.args[2] & O_CREAT;
#ifdef SYS_rename
    case SYS_mkdir:
    case SYS_rename:
    case SYS_symlink:
    case SYS_unlink:
#endif
    case SYS_mkdirat:
    case SYS_renameat:
    case SYS_symlinkat:
    case SYS_unlinkat:
    case SYS_utimensat:
        return true;
    default:
        return false;
    }
}

/* First a kind of call and then one of those, or the one renaming would be lost among a thousand writes. */
static struct moment pick_moment(const struct habits *habits, uint64_t seed)
{
    uint32_t numbers[CALL_NUMBER_LIMIT], count = 0;
    for (uint32_t number = 0; number < CALL_NUMBER_LIMIT; number++)
        if (habits->call_counts[number] > 0)
            numbers[count++] = number;
    if (count == 0)
        return (struct moment){0};
    uint32_t number = numbers[scramble(seed) % count];
    return (struct moment){number, 1 + scramble(~seed) % habits->call_counts[number]};
}

/* Returns how the process ended. */
static int follow(pid_t process, struct moment moment, enum kill_way way, uint32_t *call_counts)
{
    enum { AT_CALL = SIGTRAP | 0x80 };
    int how;
    cr_assert(waitpid(process, &how, 0) == process && WIFSTOPPED(how));
    trace(PTRACE_SETOPTIONS, process, 0, PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE | PTRACE_O_EXITKILL);
    for (pid_t thread = process; WIFSTOPPED(how) || thread != process; thread = waitpid(-1, &how, __WALL)) {
        cr_assert(thread > 0);
        if (!WIFSTOPPED(how))
            continue;
        int cause = WSTOPSIG(how);
        struct __ptrace_syscall_info call = {0};
        if (cause == AT_CALL)
            trace(PTRACE_GET_SYSCALL_INFO, thread, sizeof call, (uintptr_t)&call);
        bool is_due =
            is_writing(thread, &call) && ++call_counts[call.entry.nr] == moment.count && call.entry.nr == moment.number;
        if (!is_due || way == KILL_WITHIN_CALL)
            trace(PTRACE_SYSCALL, thread, 0, cause == AT_CALL || cause == SIGTRAP || cause == SIGSTOP ? 0 : cause);
        if (is_due && way == KILL_WITHIN_CALL)
            usleep(1);
        if (is_due)
            kill(process, SIGKILL);
    }
    return how;
}

static int kill_by_clock(pid_t process, uint64_t seed, uint64_t *run_ns)
{
    int how;
    uint64_t start_ns = clock_ns();
    if (*run_ns > 0) {
        usleep(scramble(seed) % (*run_ns / 1000));
        kill(process, SIGKILL);
    }
    cr_assert(waitpid(process, &how, 0) == process);
    if (how == 0)
        *run_ns = clock_ns() - start_ns;
    return how;
}

bool run_and_kill(const char *const *argv, void (*prepare)(void), enum kill_way way, uint64_t seed,
                  struct habits *habits)
{
    uint32_t call_counts[CALL_NUMBER_LIMIT] = {0};
    pid_t process = launch(argv, prepare, way != KILL_BY_CLOCK);
    int how = way == KILL_BY_CLOCK ? kill_by_clock(process, seed, &habits->run_ns)
                                   : follow(process, pick_moment(habits, seed), way, call_counts);
    if (WIFSIGNALED(how) && WTERMSIG(how) == SIGKILL)
        return true;
    cr_assert_eq(how, 0, "sluice %s ended with %#x", argv[1], how);
    for (size_t number = 0; number < CALL_NUMBER_LIMIT; number++)
        habits->call_counts[number] = MAX(habits->call_counts[number], call_counts[number]);
    return false;
}
