#include "tests/support/members.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#define HAS_LEAKED() __lsan_do_recoverable_leak_check()
#else
#define HAS_LEAKED() false
#endif

enum { MEMBER_LIMIT = 4 };

/* On the socket, each has its size in front. */
struct message {
    uint8_t *bytes;
    uint64_t size, told_size, done;
};

struct queue {
    struct message items[LINK_DEPTH];
    unsigned first, count;
};

static struct {
    struct link link;
    const char *version;
    struct pipe {
        int fd;
        pid_t pid;
        struct queue out, in;
    } pipes[1 + MEMBER_LIMIT];
} self;

static void push(struct queue *queue, void *bytes, size_t size)
{
    if (size == 0 || queue->count == LINK_DEPTH)
        abort();
    queue->items[(queue->first + queue->count++) % LINK_DEPTH] = (struct message){bytes, size, size, 0};
}

static void send_message(struct link *link, unsigned rank, const void *bytes, size_t size)
{
    (void)link;
    if (self.version) /* the greeting */
        snprintf(((struct greeting *)bytes)->version, sizeof(struct greeting) / 2, "%s", self.version);
    self.version = NULL;
    push(&self.pipes[rank].out, (void *)bytes, size);
}

static void receive_message(struct link *link, unsigned rank, void *bytes, size_t size)
{
    (void)link;
    push(&self.pipes[rank].in, bytes, size);
}

static enum link_state move(int fd, struct queue *queue, bool is_out)
{
    while (queue->count > 0) {
        struct message *message = &queue->items[queue->first % LINK_DEPTH];
        bool is_in_front = message->done < sizeof message->size;
        uint8_t *at = is_in_front ? (uint8_t *)&message->told_size + message->done
                                  : message->bytes + message->done - sizeof message->size;
        size_t left = sizeof message->size + (is_in_front ? 0 : message->size) - message->done;
        if (!is_in_front && message->told_size != message->size)
            abort();
        ssize_t moved = is_out ? send(fd, at, left, MSG_NOSIGNAL) : recv(fd, at, left, 0);
        if (moved <= 0)
            return moved < 0 && errno == EAGAIN ? LINK_BUSY : LINK_BROKEN;
        message->done += (size_t)moved;
        if (message->done == sizeof message->size + message->size) {
            queue->first++;
            queue->count--;
        }
    }
    return LINK_IDLE;
}

static enum link_state poll_messages(struct link *link, unsigned rank)
{
    (void)link;
    struct pipe *pipe = &self.pipes[rank];
    enum link_state out = move(pipe->fd, &pipe->out, true), in = move(pipe->fd, &pipe->in, false);
    return MAX(out, in);
}

static _Noreturn void be_member(unsigned rank, int fd, struct member_spec spec)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    self.link.rank = rank;
    self.pipes[0].fd = fd;
    self.version = spec.version;
    spec.options.gpu = spec.options.gpu ? spec.options.gpu : "off";
    spec.options.thread_count = MAX(spec.options.thread_count, 1);
    if (spec.prepare)
        spec.prepare();
    sluice_cluster *cluster;
    struct error error;
    bool is_well = cluster_join(&self.link, &cluster, &error) == OK &&
                   cluster_attend(cluster, spec.path, &spec.options, NULL, &error) == OK;
    is_well &= cluster_leave(cluster) && (!spec.was_right || spec.was_right());
    _exit(!is_well || HAS_LEAKED());
}

status members_start(const struct member_spec *specs, unsigned count, sluice_cluster **cluster, struct error *error)
{
    static const struct link_ops ops = {send_message, receive_message, poll_messages};
    cr_assert_leq(count, MEMBER_LIMIT);
    memset(&self, 0, sizeof self);
    self.link = (struct link){.ops = &ops, .rank_count = 1 + count};
    for (unsigned rank = 1; rank <= count; rank++) {
        int ends[2];
        cr_assert(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0);
        pid_t pid = fork();
        cr_assert(pid >= 0);
        if (pid == 0)
            be_member(rank, ends[1], specs[rank - 1]);
        close(ends[1]);
        self.pipes[rank] = (struct pipe){.fd = ends[0], .pid = pid};
    }
    return cluster_join(&self.link, cluster, error);
}

void members_stop(sluice_cluster *cluster)
{
    bool is_whole = cluster_leave(cluster);
    for (unsigned rank = 1; rank < self.link.rank_count; rank++) {
        int how = -1;
        if (!is_whole)
            kill(self.pipes[rank].pid, SIGKILL);
        cr_assert(waitpid(self.pipes[rank].pid, &how, 0) > 0 && (how == 0 || !is_whole), "Rank %u: %#x", rank, how);
        close(self.pipes[rank].fd);
    }
}

pid_t member_pid(unsigned rank)
{
    return self.pipes[rank].pid;
}
