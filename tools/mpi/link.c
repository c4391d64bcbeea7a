#include "tools/mpi/link.h"

#include <assert.h>
#include <mpi.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "io/thread.h"
#include "tools/interrupt.h"

enum { TAG_MESSAGE, TAG_PULSE };
enum { TICKS_PER_S = 10, TICKS_PER_PULSE = 5 };
enum { PIECE_BYTES = 1 << 30, REQUEST_LIMIT = 4 * LINK_DEPTH }; /* MPI counts in int */

struct wire {
    MPI_Request requests[REQUEST_LIMIT], pulse;
    int request_count;
    uint64_t silent_ticks; /* not the clock's time, which goes on while the whole job is suspended */
    enum link_state fate;  /* LINK_IDLE until it is lost */
};

struct mpi_link {
    struct link link;
    pthread_mutex_t lock; /* guards MPI and all below */
    pthread_t pulser;
    bool has_pulser, is_closing;
    bool has_lost; /* MPI is not called again then, as it may still have memory that is no longer its own */
    struct wire wires[];
};

static struct mpi_link *self_of(struct link *link)
{
    return CONTAINER_OF(link, struct mpi_link, link);
}

static void check(struct mpi_link *self, unsigned rank, int code)
{
    if (code != MPI_SUCCESS && self->wires[rank].fate == LINK_IDLE)
        self->wires[rank].fate = LINK_BROKEN;
}

static void start(struct mpi_link *self, unsigned rank, char *bytes, size_t size, bool is_sent)
{
    struct wire *wire = &self->wires[rank];
    pthread_mutex_lock(&self->lock);
    for (size_t done = 0; done < size && !self->has_lost; done += PIECE_BYTES) {
        assert(wire->request_count < REQUEST_LIMIT);
        MPI_Request *request = &wire->requests[wire->request_count++];
        int count = (int)MIN(size - done, PIECE_BYTES);
        check(self, rank,
              is_sent ? MPI_Isend(bytes + done, count, MPI_BYTE, (int)rank, TAG_MESSAGE, MPI_COMM_WORLD, request)
                      : MPI_Irecv(bytes + done, count, MPI_BYTE, (int)rank, TAG_MESSAGE, MPI_COMM_WORLD, request));
    }
    pthread_mutex_unlock(&self->lock);
}

static void send_message(struct link *link, unsigned rank, const void *bytes, size_t size)
{
    start(self_of(link), rank, (char *)bytes, size, true);
}

static void receive_message(struct link *link, unsigned rank, void *bytes, size_t size)
{
    start(self_of(link), rank, bytes, size, false);
}

static enum link_state poll_messages(struct link *link, unsigned rank)
{
    struct mpi_link *self = self_of(link);
    struct wire *wire = &self->wires[rank];
    int have_ended = 0;
    pthread_mutex_lock(&self->lock);
    if (!self->has_lost && wire->fate == LINK_IDLE)
        check(self, rank, MPI_Testall(wire->request_count, wire->requests, &have_ended, MPI_STATUSES_IGNORE));
    if (have_ended)
        wire->request_count = 0;
    self->has_lost |= wire->fate != LINK_IDLE;
    enum link_state state = wire->fate != LINK_IDLE ? wire->fate : have_ended ? LINK_IDLE : LINK_BUSY;
    pthread_mutex_unlock(&self->lock);
    return state;
}

static void feel_pulse(struct mpi_link *self, unsigned rank, bool gives_own)
{
    struct wire *wire = &self->wires[rank];
    int flag = 0;
    check(self, rank, MPI_Test(&wire->pulse, &flag, MPI_STATUS_IGNORE));
    if (flag && gives_own)
        check(self, rank, MPI_Isend(NULL, 0, MPI_BYTE, (int)rank, TAG_PULSE, MPI_COMM_WORLD, &wire->pulse));
    while (MPI_Iprobe((int)rank, TAG_PULSE, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE) == MPI_SUCCESS && flag) {
        check(self, rank, MPI_Recv(NULL, 0, MPI_BYTE, (int)rank, TAG_PULSE, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
        wire->silent_ticks = 0;
    }
    if (++wire->silent_ticks > (uint64_t)self->link.timeout_s * TICKS_PER_S && wire->fate == LINK_IDLE)
        wire->fate = LINK_SILENT;
}

static void *pulse(void *context)
{
    struct mpi_link *self = context;
    bool is_root = self->link.rank == 0;
    pthread_mutex_lock(&self->lock);
    for (unsigned tick = 0; !self->is_closing && !self->has_lost; tick++) {
        for (unsigned rank = is_root; rank < (is_root ? self->link.rank_count : 1); rank++)
            feel_pulse(self, rank, tick % TICKS_PER_PULSE == 0);
        pthread_mutex_unlock(&self->lock);
        nanosleep(&(struct timespec){.tv_nsec = 1000000000 / TICKS_PER_S}, NULL);
        pthread_mutex_lock(&self->lock);
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

static void give_up_waiting(int signal_number)
{
    static const char message[] = "sluice: A rank is silent while the job starts or ends. Check the machines, and that "
                                  "no firewall stands between them, or raise --rank-timeout.\n";
    (void)signal_number;
    _exit(write(STDERR_FILENO, message, sizeof message - 1) >= 0 ? 1 : 2);
}

/* MPI starts and ends by waiting for every rank, without a limit of its own. 0 lifts this one. */
static void limit_waiting(unsigned seconds)
{
    signal(SIGALRM, give_up_waiting);
    alarm(seconds);
}

static unsigned count_neighbours(void)
{
    MPI_Comm machine;
    int count = 1;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Comm_size(machine, &count);
    MPI_Comm_free(&machine);
    return (unsigned)count;
}

status mpi_link_open(unsigned timeout_s, struct link **link, unsigned *neighbour_count, struct error *error)
{
    static const struct link_ops ops = {send_message, receive_message, poll_messages};
    enum { LEAST_START_S = 60 };
    int support, rank, rank_count;
    limit_waiting(MAX(timeout_s, LEAST_START_S));
    sigset_t signals = interrupt_hold(); /* from MPI's threads */
    MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &support);
    pthread_sigmask(SIG_SETMASK, &signals, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &rank_count);
    *neighbour_count = count_neighbours();
    limit_waiting(0);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    if (support < MPI_THREAD_SERIALIZED)
        return FAIL(error, "This MPI library cannot be called from several threads. Use Open MPI 4 or later.");

    struct mpi_link *self = calloc(1, sizeof *self + (size_t)rank_count * sizeof *self->wires);
    if (!self)
        return FAIL_NO_MEMORY(error);
    self->link = (struct link){&ops, (unsigned)rank, (unsigned)rank_count, timeout_s};
    pthread_mutex_init(&self->lock, NULL);
    for (int other = 0; other < rank_count; other++)
        self->wires[other].pulse = MPI_REQUEST_NULL;
    *link = &self->link;
    int failure = thread_spawn(&self->pulser, "sluice-pulse", MIB, pulse, self);
    self->has_pulser = failure == 0;
    return failure ? FAIL_NO_MEMORY(error) : OK;
}

static void stop_pulsing(struct mpi_link *self)
{
    pthread_mutex_lock(&self->lock);
    self->is_closing = true;
    pthread_mutex_unlock(&self->lock);
    if (self->has_pulser)
        pthread_join(self->pulser, NULL);
}

void mpi_link_close(struct link *link)
{
    stop_pulsing(self_of(link));
    limit_waiting(link->timeout_s);
    MPI_Finalize();
    free(self_of(link));
}

void mpi_link_abort(struct link *link, int exit_status)
{
    if (link)
        stop_pulsing(self_of(link));
    limit_waiting(link ? link->timeout_s : 0);
    MPI_Abort(MPI_COMM_WORLD, exit_status);
    _exit(exit_status);
}
