#include "tools/interrupt.h"

#include "io/clock.h"

static sigset_t interrupt_set(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGINT);
    return set;
}

sigset_t interrupt_hold(void)
{
    /* A background job ignores the signal, but would see it pending if it were held. */
    struct sigaction action;
    sigaction(SIGINT, NULL, &action);
    sigset_t set = interrupt_set(), before;
    pthread_sigmask(SIG_BLOCK, action.sa_handler == SIG_IGN ? NULL : &set, &before);
    return before;
}

void interrupt_release(const sigset_t *before)
{
    sigset_t set = interrupt_set();
    sigtimedwait(&set, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, before, NULL);
}

status interrupt_check(struct error *error)
{
    sigset_t pending;
    if (sigpending(&pending) != 0 || !sigismember(&pending, SIGINT))
        return OK;
    error_set(error, "Interrupted.");
    return CANCELLED;
}

status interrupt_sleep(double seconds, struct error *error)
{
    for (uint64_t start_ns = clock_ns(); seconds_since(start_ns) < seconds;) {
        TRY(interrupt_check(error));
        nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);
    }
    return OK;
}

static sigset_t stop_set(void)
{
    sigset_t set = interrupt_set();
    sigaddset(&set, SIGTERM);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* as under nohup */
        sigaddset(&set, SIGHUP);
    return set;
}

void interrupt_hold_stops(void)
{
    sigset_t set = stop_set();
    pthread_sigmask(SIG_BLOCK, &set, NULL);
}

bool interrupt_await_stop(double seconds)
{
    sigset_t set = stop_set();
    time_t whole = (time_t)seconds;
    return sigtimedwait(&set, NULL, &(struct timespec){whole, (long)((seconds - (double)whole) * 1e9)}) > 0;
}
