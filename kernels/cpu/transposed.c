/* Spreads products by transposed weights over the team. They are small, so a piece is a whole one, for some tokens. */
#include "kernels/cpu/cpu.h"

struct job {
    const struct cpu *cpu;
    const struct product *products;
    uint32_t tile_count; /* for each product */
};

static void compute_tile(void *context, uint32_t piece, unsigned member)
{
    const struct job *job = context;
    const struct product *product = &job->products[piece / job->tile_count];
    size_t tile = piece % job->tile_count;
    size_t first = product->token_count * tile / job->tile_count;
    size_t end = product->token_count * (tile + 1) / job->tile_count;
    if (first == end)
        return;
    const float *rows = product->input.rows[FORM_F32], *inputs[TRANSPOSED_TOKEN_LIMIT];
    for (size_t t = first; t < end; t++)
        inputs[t - first] = rows + (product->picks ? product->picks[t] : t) * product->input.width;
    job->cpu->vectors->multiply_transposed(&product->weights, inputs, end - first,
                                           product->output + first * product->output_stride, product->output_stride,
                                           job->cpu->workspaces[member].scratch);
}

void cpu_multiply_transposed(struct backend *backend, const struct product *products, size_t count)
{
    struct job job = {cpu_of(backend), products, 0};
    for (size_t p = 0; p < count; p++)
        job.tile_count = MAX(job.tile_count, divide_up(products[p].token_count, TRANSPOSED_TOKEN_LIMIT));
    team_run(job.cpu->team, compute_tile, &job, count * job.tile_count);
}
