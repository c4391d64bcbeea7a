/* Routing traces, plain and gzipped, and every policy's replay of them. */
#include <assert.h>
#include <sys/mman.h>
#include <unistd.h>

#include "engine/format/paths.h"
#include "policy/eviction.h"
#include "policy/replay.h"
#include "tools/trace.h"

/* Replaying takes time for each expert that the header declares, and more of them show nothing new. */
enum { REPLAYED_EXPERT_LIMIT = 1 << 12 };

static void replay_all(const struct routing *routing, struct replay_setup setup)
{
    for (size_t i = 0; i == 0 || eviction_name(i - 1); i++) {
        setup.policy = i == 0 ? REPLAY_BELADY : eviction_name(i - 1);
        struct replay_score score;
        bool has_run = replay(routing, &setup, &score);
        assert(has_run && score.token_count == replay_scored_count(routing, setup.history_count));
        assert(score.lookup_count == score.token_count * routing->layer_count * routing->top_k);
        assert(score.hit_count <= (setup.capacity > 0 ? score.lookup_count : 0));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size)
{
    int fd = memfd_create("trace", MFD_CLOEXEC);
    ssize_t written = write(fd, input, size);
    assert(written == (ssize_t)size);
    struct routing routing;
    struct error error;
    if (trace_read(path_format("/proc/self/fd/%d", fd).text, &routing, &error) == OK) {
        /* The flags come from the size, so that an input is a trace as it stands. */
        struct replay_setup setup = {.capacity = replay_capacity(&routing, (double)(size % 5) / 4),
                                     .history_count = size % 3};
        setup.pin_count = setup.history_count > 0 ? setup.capacity >> size % 4 : 0;
        if (routing.layer_count * routing.expert_count <= REPLAYED_EXPERT_LIMIT)
            replay_all(&routing, setup);
        trace_free(&routing);
    }
    close(fd);
    return 0;
}
