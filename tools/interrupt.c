#include "tools/interrupt.h"

#include "io/clock.h"

static const int stops[] = {SIGINT, SIGTERM, SIGHUP};

/* One that is ignored, as Ctrl-C in a background job or a hang-up under nohup, would be pending if it were held. */
static sigset_t heeded_stops(void)
{
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(stops); i++) {
        struct sigaction action;
        if (sigaction(stops[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&set, stops[i]);
    }
    return set;
}

sigset_t interrupt_hold(void)
{
    sigset_t set = heeded_stops(), before;
    pthread_sigmask(SIG_BLOCK, &set, &before);
    return before;
}

void interrupt_release(const sigset_t *before)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGINT);
    sigtimedwait(&set, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, before, NULL);
}

status interrupt_check(struct error *error)
{
    sigset_t pending;
    sigpending(&pending);
    for (size_t i = 0; i < COUNT_OF(stops); i++) {
        if (sigismember(&pending, stops[i])) {
            error_set(error, "Interrupted.");
            return CANCELLED;
        }
    }
    return OK;
}

status interrupt_sleep(double seconds, struct error *error)
{
    for (uint64_t start_ns = clock_ns(); seconds_since(start_ns) < seconds;) {
        TRY(interrupt_check(error));
        nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);
    }
    return OK;
}

/* A server that a script has put in the background still stops on SIGINT. */
static sigset_t stop_set(void)
{
    sigset_t set = heeded_stops();
    sigaddset(&set, SIGINT);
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
