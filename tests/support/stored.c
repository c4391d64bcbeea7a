#include "tests/support/stored.h"

#include <criterion/criterion.h>
#include <linux/capability.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "io/log.h"

static char lines[1024][1024];
static atomic_uint line_count;

static void keep_line(void *context, const char *line)
{
    (void)context;
    if (line_count < COUNT_OF(lines)) {
        snprintf(lines[line_count], sizeof lines[0], "%s", line);
        line_count++;
    }
}

void listen_to_log(void)
{
    line_count = 0;
    log_redirect(keep_line, NULL);
}

unsigned logged(const char *part)
{
    unsigned count = 0;
    for (unsigned i = 0; i < line_count; i++)
        count += strstr(lines[i], part) != NULL;
    return count;
}

void obey_permissions(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    cr_assert(syscall(SYS_capget, &header, sets) == 0);
    sets[0].effective &= ~(1U << CAP_DAC_OVERRIDE);
    cr_assert(syscall(SYS_capset, &header, sets) == 0);
}

void limit_file_size(uint64_t bytes)
{
    struct rlimit limit;
    signal(SIGXFSZ, SIG_IGN);
    cr_assert(getrlimit(RLIMIT_FSIZE, &limit) == 0);
    limit.rlim_cur = MIN(bytes, limit.rlim_max);
    cr_assert(setrlimit(RLIMIT_FSIZE, &limit) == 0);
}

pid_t start_process(bool (*work)(uint32_t), uint32_t argument)
{
    pid_t process = fork();
    cr_assert(process >= 0);
    if (process == 0)
        _exit(work(argument) ? 0 : 1);
    return process;
}

void await_process(pid_t process)
{
    int how;
    cr_assert(waitpid(process, &how, 0) == process);
    cr_assert(WIFEXITED(how) && WEXITSTATUS(how) == 0, "The process ended with %#x", how);
}
