#include "kernels/team.h"

#include <linux/futex.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "io/clock.h"
#include "io/thread.h"

enum {
    /* Outlasts the gaps between the jobs of a layer, but not a wait for the drive. */
    SPIN_NS = 200 * 1000,
    SPINS_PER_CLOCK_READING = 32,
    /* Each thread that wakes passes the call on, so that the leader does not pay for waking them all. */
    WAKE_FANOUT = 3,
    /* Processors fetch cache lines in pairs. */
    APART_BYTES = 128,
};

/* Where threads sleep until a condition holds. */
struct bell {
    atomic_uint rings, sleeper_count;
};

struct worker {
    struct team *team;
    pthread_t thread;
};

struct team {
    /* Whoever lowers `unclaimed` from above 0 owns a piece. The job cannot change until that piece is reported, so the
     * owner may read the job's description, and a latecomer needs no other proof of which job it has joined. */
    alignas(APART_BYTES) _Atomic int64_t unclaimed;
    team_task *task;
    void *context;
    uint32_t piece_count;
    atomic_bool stopping;

    alignas(APART_BYTES) atomic_uint unfinished;
    struct bell job_finished;

    alignas(APART_BYTES) struct bell job_posted;
    struct numa_choice numa;
    unsigned size, worker_count;
    struct worker workers[];
};

typedef bool condition(struct team *team);

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

/* Call once the condition holds: either this sees a sleeper, or the sleeper sees the condition. */
static void ring(struct bell *bell, int thread_count)
{
    if (bell->sleeper_count == 0)
        return;
    bell->rings++;
    syscall(SYS_futex, &bell->rings, FUTEX_WAKE_PRIVATE, thread_count, NULL, NULL, 0);
}

static bool spin_until(condition *holds, struct team *team)
{
    uint64_t deadline_ns = clock_ns() + SPIN_NS;
    do {
        for (int i = 0; i < SPINS_PER_CLOCK_READING; i++) {
            if (holds(team))
                return true;
            relax();
        }
    } while (clock_ns() < deadline_ns);
    return false;
}

/* May return early. */
static void sleep_unless(condition *holds, struct team *team, struct bell *bell)
{
    unsigned rings = bell->rings;
    bell->sleeper_count++;
    if (!holds(team))
        syscall(SYS_futex, &bell->rings, FUTEX_WAIT_PRIVATE, rings, NULL, NULL, 0);
    bell->sleeper_count--;
}

static bool is_needed(struct team *team)
{
    return team->unclaimed > 0 || team->stopping;
}

static bool is_finished(struct team *team)
{
    return team->unfinished == 0;
}

/* Does pieces until none is left, and says whether the last to finish was among them. */
static bool take_pieces(struct team *team, unsigned member)
{
    unsigned done = 0;
    for (int64_t left; (left = team->unclaimed--) > 0; done++)
        team->task(team->context, team->piece_count - (uint32_t)left, member);
    return done > 0 && atomic_fetch_sub(&team->unfinished, done) == done;
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct team *team = worker->team;
    numa_place_thread(team->numa, (unsigned)(worker - team->workers) + 1, team->size);
    while (!team->stopping) {
        if (!spin_until(is_needed, team)) {
            sleep_unless(is_needed, team, &team->job_posted);
            if (team->unclaimed > 1)
                ring(&team->job_posted, WAKE_FANOUT);
        }
        if (take_pieces(team, (unsigned)(worker - team->workers) + 1))
            ring(&team->job_finished, 1);
    }
    return NULL;
}

void team_run(struct team *team, team_task *task, void *context, uint32_t piece_count)
{
    if (piece_count <= 1 || team->worker_count == 0) {
        for (uint32_t piece = 0; piece < piece_count; piece++)
            task(context, piece, 0);
        return;
    }
    team->task = task;
    team->context = context;
    team->piece_count = piece_count;
    atomic_store_explicit(&team->unfinished, piece_count, memory_order_relaxed);
    team->unclaimed = piece_count;
    ring(&team->job_posted, (int)MIN(piece_count - 1, WAKE_FANOUT));

    if (take_pieces(team, 0) || spin_until(is_finished, team))
        return;
    while (!is_finished(team))
        sleep_unless(is_finished, team, &team->job_finished);
}

/* Returns 0 or an errno value. */
static int start_workers(struct team *team, unsigned count)
{
    for (; team->worker_count < count; team->worker_count++) {
        struct worker *worker = &team->workers[team->worker_count];
        worker->team = team;
        int failure = thread_spawn(&worker->thread, "sluice-team", TEAM_STACK_BYTES, work, worker);
        if (failure)
            return failure;
    }
    return 0;
}

status team_create(unsigned size, struct numa_choice numa, struct team **team, struct error *error)
{
    if (size == 0)
        return MISUSE(error, "The number of threads must be at least 1.");
    size_t bytes = align_up(sizeof(struct team) + size * sizeof(struct worker), APART_BYTES);
    struct team *made = aligned_alloc(APART_BYTES, bytes);
    if (!made)
        return FAIL_NO_MEMORY(error);
    memset(made, 0, bytes);
    made->numa = numa;
    made->size = size;

    int failure = start_workers(made, size - 1);
    if (failure) {
        error_set(error, "The system started only %u of %u threads (%s). Lower --threads.", made->worker_count + 1,
                  size, strerror(failure));
        team_destroy(made);
        return FAILED;
    }
    if (numa.kind == NUMA_NODE) /* otherwise the caller's thread stays free to move */
        numa_place_thread(numa, 0, size);
    *team = made;
    return OK;
}

void team_destroy(struct team *team)
{
    if (!team)
        return;
    team->stopping = true;
    ring(&team->job_posted, INT32_MAX);
    for (unsigned i = 0; i < team->worker_count; i++)
        pthread_join(team->workers[i].thread, NULL);
    free(team);
}
