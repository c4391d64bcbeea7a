#include "io/thread.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

int thread_spawn(pthread_t *thread, const char *name, size_t stack_bytes, void *(*run)(void *), void *argument)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_bytes);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(thread, &attributes, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    if (!failure)
        pthread_setname_np(*thread, name);
    return failure;
}

status thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument, struct error *error)
{
    int failure = thread_spawn(thread, name, 512 * KIB, run, argument); /* too small to be given a huge page */
    if (failure)
        return FAIL(error, "Cannot start a thread: %s. Raise the limit on processes (ulimit -u).", strerror(failure));
    return OK;
}

void thread_ask_for_short_turns(void)
{
    struct { /* struct sched_attr, which older C libraries lack */
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime_ns, deadline_ns, period_ns;
    } attributes = {0};
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0 || attributes.policy != SCHED_OTHER)
        return;
    attributes.runtime_ns = 100000;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

status bell_open(int *bell, struct error *error)
{
    *bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (*bell < 0)
        return FAIL(error, "Cannot open an eventfd: %s. Raise the limit on open files (ulimit -n).", strerror(errno));
    return OK;
}

void bell_ring(int bell)
{
    eventfd_write(bell, 1);
}

void bell_clear(int bell)
{
    eventfd_t rings;
    eventfd_read(bell, &rings);
}

status either_open(int first, int second, int *either, struct error *error)
{
    struct epoll_event readable = {.events = EPOLLIN};
    *either = epoll_create1(EPOLL_CLOEXEC);
    if (*either >= 0 && epoll_ctl(*either, EPOLL_CTL_ADD, first, &readable) == 0 &&
        epoll_ctl(*either, EPOLL_CTL_ADD, second, &readable) == 0)
        return OK;
    error_set(error, "Cannot set up epoll: %s. Raise the limit on open files (ulimit -n).", strerror(errno));
    if (*either >= 0)
        close(*either);
    *either = -1;
    return FAILED;
}
