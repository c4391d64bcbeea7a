/* One launch for a list of independent jobs, each of which takes some of the grid's thread blocks. */
#pragma once

#include "kernels/cuda/card.cuh"

/* As many products as fit a kernel's parameters. */
constexpr unsigned BATCH_JOBS = (PARAMETER_BYTES - sizeof(uint32_t)) / (sizeof(product) + sizeof(uint32_t));

template <typename Job> struct batch {
    Job jobs[BATCH_JOBS];
    uint32_t first_blocks[BATCH_JOBS + 1];
};

/* Launches `kernel` over `jobs`. One for which `blocks_for` gives 0 is left out. */
template <typename Job>
static void launch_batches(backend *backend, void (*kernel)(batch<Job>), unsigned thread_count, const Job *jobs,
                           size_t job_count, uint32_t (*blocks_for)(const Job &))
{
    for (size_t next = 0; next < job_count;) {
        batch<Job> batch = {};
        unsigned count = 0;
        for (; next < job_count && count < BATCH_JOBS; next++) {
            uint32_t block_count = blocks_for(jobs[next]);
            batch.jobs[count] = jobs[next];
            batch.first_blocks[count + 1] = batch.first_blocks[count] + block_count;
            count += block_count > 0;
        }
        launch(backend, kernel, {batch.first_blocks[count], thread_count}, batch);
    }
}

/* The job of the calling thread block, and which of the job's blocks that is. */
template <typename Job> DEVICE const Job &own_job(const batch<Job> &batch, uint32_t *block)
{
    unsigned job = 0;
    while (blockIdx.x >= batch.first_blocks[job + 1])
        job++;
    *block = blockIdx.x - batch.first_blocks[job];
    return batch.jobs[job];
}
