#include <criterion/criterion.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "io/clock.h"
#include "kernels/team.h"
#include "tests/support/scratch.h"

enum { SIZE_LIMIT = 16, PIECE_LIMIT = 100, LONG_ENOUGH_TO_SLEEP_US = 20000, PATIENCE_S = 60 };

static struct team *create(unsigned size)
{
    struct error error;
    struct team *team;
    ASSERT_OK(team_create(size, (struct numa_choice){0}, &team, &error));
    return team;
}

struct tally {
    unsigned size, calls[PIECE_LIMIT];
    atomic_bool busy[SIZE_LIMIT], member_misused;
};

static void count_call(void *context, uint32_t piece, unsigned member)
{
    struct tally *tally = context;
    if (member >= tally->size || atomic_exchange(&tally->busy[member], true)) {
        tally->member_misused = true;
        return;
    }
    for (uint64_t until = clock_ns() + 500; clock_ns() < until;)
        continue;
    tally->calls[piece]++;
    tally->busy[member] = false;
}

Test(team, each_piece_is_done_once_before_the_job_returns)
{
    for (unsigned size = 1; size <= SIZE_LIMIT; size *= 2) {
        struct team *team = create(size);
        for (unsigned job = 0; job < 1000; job++) {
            struct tally tally = {.size = size};
            uint32_t piece_count = scramble(job) % (job % 2 ? 4 : PIECE_LIMIT);
            if (job % 50 == 0)
                usleep(job); /* from less than the workers spin to more */
            team_run(team, count_call, &tally, piece_count);
            for (uint32_t piece = 0; piece < PIECE_LIMIT; piece++)
                if (tally.calls[piece] != (piece < piece_count) || tally.member_misused)
                    cr_assert_fail("team of %u, job %u: piece %u ran %u times", size, job, piece, tally.calls[piece]);
        }
        team_destroy(team);
    }
}

/* No piece ends until every member holds one. */
struct meeting {
    pthread_barrier_t barrier;
    pthread_t threads[SIZE_LIMIT];
    bool blocks_interrupts[SIZE_LIMIT];
};

static void meet(void *context, uint32_t piece, unsigned member)
{
    (void)piece;
    struct meeting *meeting = context;
    pthread_barrier_wait(&meeting->barrier);
    if (member > 0)
        usleep(LONG_ENOUGH_TO_SLEEP_US);
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    meeting->blocks_interrupts[member] = sigismember(&blocked, SIGINT);
    meeting->threads[member] = pthread_self();
}

static void hold_meeting(struct team *team, unsigned size, struct meeting *meeting)
{
    *meeting = (struct meeting){0};
    pthread_barrier_init(&meeting->barrier, NULL, size);
    alarm(PATIENCE_S);
    team_run(team, meet, meeting, size);
    pthread_barrier_destroy(&meeting->barrier);
}

Test(team, sleepers_all_wake_and_only_the_leader_takes_signals)
{
    struct team *team = create(SIZE_LIMIT);
    for (int round = 0; round < 3; round++) {
        struct meeting meeting;
        usleep(LONG_ENOUGH_TO_SLEEP_US);
        hold_meeting(team, SIZE_LIMIT, &meeting);
        cr_assert(pthread_equal(meeting.threads[0], pthread_self()));
        for (unsigned member = 0; member < SIZE_LIMIT; member++)
            cr_assert_eq(meeting.blocks_interrupts[member], member > 0);
    }
    team_destroy(team);
}

static uint64_t thread_time_ns(pthread_t thread)
{
    clockid_t clock;
    struct timespec used;
    cr_assert_eq(pthread_getcpuclockid(thread, &clock), 0);
    clock_gettime(clock, &used);
    return (uint64_t)used.tv_sec * 1000000000 + (uint64_t)used.tv_nsec;
}

Test(team, idle_workers_stop_using_the_processor)
{
    struct team *team = create(2);
    struct meeting meeting;
    hold_meeting(team, 2, &meeting);
    uint64_t before_ns = thread_time_ns(meeting.threads[1]);
    usleep(200 * 1000);
    cr_assert_lt(thread_time_ns(meeting.threads[1]) - before_ns, 10 * 1000 * 1000);
    team_destroy(team);
}

static atomic_bool stalled, released;

static void stall(int number)
{
    (void)number;
    stalled = true;
    while (!released)
        sleep(0);
}

static void admit_stall(void *context, uint32_t piece, unsigned member)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
    meet(context, piece, member);
}

Test(team, stalled_worker_without_a_piece_holds_nothing_up)
{
    struct team *team = create(2);
    struct meeting meeting;
    pthread_barrier_init(&meeting.barrier, NULL, 2);
    alarm(PATIENCE_S);
    team_run(team, admit_stall, &meeting, 2);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = stall}, NULL);
    pthread_kill(meeting.threads[1], SIGUSR1);
    while (!stalled)
        usleep(100);

    struct tally tally = {.size = 1};
    team_run(team, count_call, &tally, PIECE_LIMIT);
    cr_assert(tally.calls[PIECE_LIMIT - 1] == 1 && !tally.member_misused);
    released = true;
    team_destroy(team);
}

Test(team, no_threads_is_refused)
{
    struct error error;
    struct team *team;
    cr_assert_eq(team_create(0, (struct numa_choice){0}, &team, &error), MISUSED);
    ASSERT_SAYS(error.message, "at least 1");
}
