/* route(), with a crew of one for each row. */
#include "kernels/cpu/cpu.h"
#include "kernels/routing.h"

CREWED void crew_meet(void)
{
}

CREWED void crew_choose(const float *scores, uint32_t count, uint32_t wanted, uint32_t *numbers)
{
    uint64_t best[ROUTER_LIST_LIMIT + 1]; /* the one after those wanted falls out */
    memset(best, 0, wanted * sizeof *best);
    for (uint32_t i = 0; i < count; i++) {
        uint64_t next = standing(scores[i], i);
        uint32_t rank = wanted;
        for (; rank > 0 && next > best[rank - 1]; rank--)
            best[rank] = best[rank - 1];
        best[rank] = next;
    }
    for (uint32_t rank = 0; rank < wanted; rank++)
        numbers[rank] = number_in(best[rank]);
}

static void route_rows(const struct cpu *cpu, const void *job, size_t first, size_t end)
{
    (void)cpu;
    struct desk desk = {0};
    for (size_t row = first; row < end; row++)
        route_row((struct crew){0, 1, &desk}, job, row);
}

void cpu_route(struct backend *backend, const struct router *router)
{
    enum { RATING_COST = 16 }; /* of scalar code, in values that are only added */
    cpu_spread(cpu_of(backend), route_rows, router, router->row_count, (size_t)RATING_COST * router->expert_count);
}
