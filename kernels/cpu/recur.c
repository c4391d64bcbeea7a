/* Spreads the delta rule over the team, in two jobs: the convolution by heads, then the recurrence by strips. */
#include <assert.h>
#include <string.h>

#include "kernels/cpu/cpu.h"

enum {
    /* A channel costs about as much as this many values in a vector operation. */
    CONVOLUTION_COST = 32,
    /* With fewer rows, fetching S costs more than computing on it. */
    ROWS_AMPLE = 8,
    RANGES_PER_THREAD = 2,
};

struct job {
    const struct cpu *cpu;
    const struct recurrence *recurrence;
    uint32_t unit_strips, unit_count, piece_count;
};

static void convolve_heads(const struct cpu *cpu, const void *job, size_t first, size_t end)
{
    const struct recurrence *recurrence = job;
    struct delta_heads heads = recurrence->heads;
    float *remembered = (float *)recurrence->to + delta_matrix_floats(heads);
    for (size_t head = first; head < end; head++) {
        cpu->vectors->convolve(recurrence, head);
        for (size_t step = 0; step < DELTA_TAPS - 1; step++)
            memcpy(remembered + step * delta_channels(heads) + head * heads.size,
                   delta_inputs(recurrence, head, recurrence->row_count + step), heads.size * sizeof(float));
    }
}

static void recur_strips(void *context, uint32_t piece, unsigned member)
{
    const struct job *job = context;
    uint32_t first = job->unit_count * piece / job->piece_count, end = job->unit_count * (piece + 1) / job->piece_count;
    job->cpu->vectors->recur(job->recurrence, first * job->unit_strips, end * job->unit_strips,
                             job->cpu->workspaces[member].scratch);
}

void cpu_recur(struct backend *backend, const struct recurrence *recurrence)
{
    assert(recurrence->row_count > 0);
    const struct cpu *cpu = cpu_of(backend);
    struct delta_heads heads = recurrence->heads;
    cpu_spread(cpu, convolve_heads, recurrence, delta_channels(heads) / heads.size,
               (size_t)recurrence->row_count * heads.size * CONVOLUTION_COST);

    /* Few rows take runs of whole heads, which are fetched in address order. */
    uint32_t head_strips = heads.size / DELTA_HEAD_UNIT, strip_count = heads.value_count * head_strips;
    struct job job = {cpu, recurrence, 1, strip_count, strip_count};
    if (recurrence->row_count < ROWS_AMPLE)
        job = (struct job){cpu, recurrence, head_strips, heads.value_count,
                           MIN(heads.value_count, cpu->thread_count * RANGES_PER_THREAD)};
    team_run(cpu->team, recur_strips, &job, job.piece_count);
}
