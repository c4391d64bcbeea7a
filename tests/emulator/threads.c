#include "tests/emulator/threads.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "io/base.h"

enum { STACK_BYTES = 128 * KIB, CACHE_SKEW = 192 /* keeps the stacks' tops out of each other's cache sets */ };

enum halt { HAS_ENDED, AT_WARP_MEETING, AT_BLOCK_MEETING, IS_READY };

struct emulated_index threadIdx, blockIdx, blockDim, gridDim;

/* Where to go on from. Most of the time goes into these jumps, and the compiler's cost a fraction of the C library's.
 */
typedef void *place[5];

static struct fibre {
    place place;
    enum halt halt;
    int line;
} fibres[EMULATED_THREAD_LIMIT];

static struct {
    place place;
    unsigned fibre_count;
    bool is_reversed;
    unsigned lanes_to_go; /* in the running warp, after the running lane */
    void (*kernel)(const void *);
    const void *context;

    /* Some threads are on their way to the next meeting while others have yet to read the last one's. */
    struct offer offers[2][EMULATED_LANES];
    bool votes[2];
    unsigned warp_turn, block_turn;
} scheduler;

void emulated_fault(const char *what, int line)
{
    fprintf(stderr, "Emulated CUDA: %s, at line %d of its file (thread %u of %u, block %u of %u).\n", what, line,
            threadIdx.x, blockDim.x, blockIdx.x, gridDim.x);
    abort();
}

/* Goes on with the next lane of the warp that has not ended, or else with the scheduler. */
static void jump_to_next(void)
{
    while (scheduler.lanes_to_go > 0) {
        scheduler.lanes_to_go--;
        threadIdx.x += scheduler.is_reversed ? -1 : 1;
        if (fibres[threadIdx.x].halt != HAS_ENDED)
            __builtin_longjmp(fibres[threadIdx.x].place, 1);
    }
    __builtin_longjmp(scheduler.place, 1);
}

/* The compiler must not see that this never returns: it would take registers and memory to stay as they are. */
static void (*volatile const pass_on)(void) = jump_to_next;

static void halt(enum halt halt, int line)
{
    struct fibre *own = &fibres[threadIdx.x];
    own->halt = halt;
    own->line = line;
    if (!__builtin_setjmp(own->place))
        pass_on();
}

static void serve(void)
{
    for (;;) {
        halt(HAS_ENDED, 0);
        scheduler.kernel(scheduler.context);
    }
}

static void add_fibre(void)
{
    ucontext_t context;
    getcontext(&context);
    threadIdx.x = scheduler.fibre_count++;
    context.uc_stack.ss_sp = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    context.uc_stack.ss_size = STACK_BYTES - threadIdx.x % 128 * CACHE_SKEW;
    if (context.uc_stack.ss_sp == MAP_FAILED)
        emulated_fault("no memory for a stack", __LINE__);
    makecontext(&context, serve, 0);
    if (!__builtin_setjmp(scheduler.place))
        setcontext(&context);
}

bool meet_block(bool vote, int line)
{
    bool *votes = &scheduler.votes[scheduler.block_turn];
    *votes |= vote;
    halt(AT_BLOCK_MEETING, line);
    return *votes;
}

struct offer *next_offers(void)
{
    return scheduler.offers[scheduler.warp_turn];
}

void meet_warp(int line)
{
    halt(AT_WARP_MEETING, line);
}

static unsigned in_order(unsigned step, unsigned count)
{
    return scheduler.is_reversed ? count - 1 - step : step;
}

/* The first of those fibres that has not ended, or NULL. All that have not must be where it is. */
static const struct fibre *meeting_of(const struct fibre *first, unsigned count)
{
    const struct fibre *host = NULL;
    for (const struct fibre *fibre = first; fibre < first + count; fibre++) {
        if (fibre->halt == HAS_ENDED)
            continue;
        host = host ? host : fibre;
        if (fibre->halt != host->halt || fibre->line != host->line)
            emulated_fault("threads wait at different places", fibre->line);
    }
    return host;
}

static void run_lanes(unsigned first, unsigned count)
{
    threadIdx.x = scheduler.is_reversed ? first + count : first - 1;
    scheduler.lanes_to_go = count;
    if (!__builtin_setjmp(scheduler.place))
        pass_on();
}

static void run_warp(unsigned first)
{
    unsigned lane_count = MIN(blockDim.x - first, EMULATED_LANES);
    for (;; scheduler.warp_turn ^= 1) {
        run_lanes(first, lane_count);
        const struct fibre *host = meeting_of(fibres + first, lane_count);
        if (!host || host->halt != AT_WARP_MEETING)
            return;
        for (unsigned lane = 0; lane < EMULATED_LANES; lane++)
            if (lane >= lane_count || fibres[first + lane].halt == HAS_ENDED)
                emulated_fault("a warp meets with lanes missing", host->line);
    }
}

static void run_block(void)
{
    unsigned warp_count = divide_up(blockDim.x, EMULATED_LANES);
    for (unsigned thread = 0; thread < blockDim.x; thread++)
        fibres[thread].halt = IS_READY;
    do {
        scheduler.block_turn ^= 1;
        scheduler.votes[scheduler.block_turn] = false;
        for (unsigned step = 0; step < warp_count; step++)
            run_warp(in_order(step, warp_count) * EMULATED_LANES);
    } while (meeting_of(fibres, blockDim.x));
}

void emulate_grid(unsigned block_count, unsigned thread_count, void (*kernel)(const void *), const void *context)
{
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    static uint64_t launch_count;
    pthread_mutex_lock(&turn);
    while (scheduler.fibre_count < thread_count)
        add_fibre();
    scheduler.is_reversed = scramble(launch_count++) % 2;
    scheduler.kernel = kernel;
    scheduler.context = context;
    gridDim.x = block_count;
    blockDim.x = thread_count;
    for (unsigned step = 0; step < block_count; step++) {
        blockIdx.x = in_order(step, block_count);
        run_block();
    }
    pthread_mutex_unlock(&turn);
}
