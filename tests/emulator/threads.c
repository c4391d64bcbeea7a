/* It would take a jump to another stack for an error. */
#undef _FORTIFY_SOURCE

#include "tests/emulator/threads.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "io/base.h"

enum { STACK_BYTES = 128 * KIB, CACHE_SKEW = 192 /* keeps the stacks' tops out of each other's cache sets */ };

enum halt { HAS_ENDED, AT_WARP_MEETING, AT_BLOCK_MEETING, IS_READY };

struct emulated_index threadIdx, blockIdx, blockDim, gridDim;

static struct fibre {
    jmp_buf place;
    enum halt halt;
    int line;
} fibres[EMULATED_THREAD_LIMIT];

static struct {
    jmp_buf place;
    unsigned fibre_count;
    bool is_reversed;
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

/* Unlike swapcontext(), this makes no system call. */
static void switch_fibres(jmp_buf from, jmp_buf to)
{
    if (!_setjmp(from))
        _longjmp(to, 1);
}

static void halt(enum halt halt, int line)
{
    struct fibre *own = &fibres[threadIdx.x];
    own->halt = halt;
    own->line = line;
    switch_fibres(own->place, scheduler.place);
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
    if (!_setjmp(scheduler.place))
        setcontext(&context);
}

bool meet_block(bool vote, int line)
{
    bool *votes = &scheduler.votes[scheduler.block_turn];
    *votes |= vote;
    halt(AT_BLOCK_MEETING, line);
    return *votes;
}

const struct offer *meet_warp(const struct offer *own, int line)
{
    struct offer *offers = scheduler.offers[scheduler.warp_turn];
    offers[threadIdx.x % EMULATED_LANES] = *own;
    halt(AT_WARP_MEETING, line);
    return offers;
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

static void run_warp(unsigned first)
{
    unsigned lane_count = MIN(blockDim.x - first, EMULATED_LANES);
    for (;; scheduler.warp_turn ^= 1) {
        unsigned live_count = 0;
        for (unsigned step = 0; step < lane_count; step++) {
            threadIdx.x = first + in_order(step, lane_count);
            if (fibres[threadIdx.x].halt != HAS_ENDED)
                switch_fibres(scheduler.place, fibres[threadIdx.x].place);
            live_count += fibres[threadIdx.x].halt != HAS_ENDED;
        }
        const struct fibre *host = meeting_of(fibres + first, lane_count);
        if (!host || host->halt != AT_WARP_MEETING)
            return;
        if (live_count < EMULATED_LANES)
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
