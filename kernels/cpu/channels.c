/* The operations that take each channel through a sequence's rows by itself. */
#include "kernels/cpu/cpu.h"

enum { CONVOLUTION_COST = 4, POOLING_COST = 12 }; /* in values that are only added */

static void convolve_units(const struct cpu *cpu, const void *job, size_t first, size_t end)
{
    cpu->vectors->convolve_channels(job, first * CHANNEL_UNIT, end * CHANNEL_UNIT);
}

void cpu_convolve(struct backend *backend, const struct convolution *convolution)
{
    cpu_spread(cpu_of(backend), convolve_units, convolution, convolution->width / CHANNEL_UNIT,
               (size_t)convolution->row_count * CHANNEL_UNIT * CONVOLUTION_COST);
}

static void pool_units(const struct cpu *cpu, const void *job, size_t first, size_t end)
{
    cpu->vectors->pool_channels(job, first * CHANNEL_UNIT, end * CHANNEL_UNIT);
}

void cpu_pool(struct backend *backend, const struct pooling *pooling)
{
    cpu_spread(cpu_of(backend), pool_units, pooling, pooling->size / CHANNEL_UNIT,
               (size_t)pooling->row_count * CHANNEL_UNIT * POOLING_COST);
}
