/* Opens and closes the CPU back end. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/cpu/cpu.h"

static void destroy(struct backend *backend)
{
    struct cpu *cpu = cpu_of(backend);
    team_destroy(cpu->team);
    cpu_release(backend, cpu->workspaces);
    cpu_release(backend, cpu->partials);
    free(cpu->cuts);
    free(cpu);
}

static void copy(struct backend *backend, void *to, const void *from, size_t bytes)
{
    (void)backend;
    if (bytes > 0 && to != from)
        memcpy(to, from, bytes);
}

static status wait_for_nothing(struct backend *backend, struct error *error)
{
    (void)backend, (void)error;
    return OK;
}

static status download(struct backend *backend, void *host, const void *from, size_t bytes, struct error *error)
{
    (void)error;
    copy(backend, host, from, bytes);
    return OK;
}

static const struct backend_ops cpu_ops = {
    .destroy = destroy,
    .allocate = cpu_allocate,
    .release = cpu_release,
    .upload = copy,
    .copy = copy,
    .queue_download = copy,
    .download = download,
    .wait = wait_for_nothing,
    .norm = cpu_norm,
    .quantize = cpu_quantize,
    .multiply = cpu_multiply,
    .multiply_transposed = cpu_multiply_transposed,
    .copy_rows = cpu_copy_rows,
    .rotate = cpu_rotate,
    .attend = cpu_attend,
    .recur = cpu_recur,
    .store_entries = cpu_store_entries,
    .choose_entries = cpu_choose_entries,
    .gather_entries = cpu_gather_entries,
    .convolve = cpu_convolve,
    .pool = cpu_pool,
    .standardize = cpu_standardize,
    .weigh_streams = cpu_weigh_streams,
    .route = cpu_route,
    .mix = cpu_mix,
    .add = cpu_add,
    .activate = cpu_activate,
    .scale = cpu_scale,
    .cap = cpu_cap,
};

static status equip(struct cpu *cpu, struct numa_choice numa, struct error *error)
{
    size_t threads = cpu->thread_count;
    TRY(team_create(cpu->thread_count, numa, &cpu->team, error));
    size_t workspace_bytes = threads * sizeof(struct workspace);
    size_t cut_bytes = (threads * PIECES_PER_THREAD + 1) * sizeof(struct cut);
    size_t wave_bytes = threads > 1 ? threads * PARTIAL_BYTES_PER_THREAD : 0;
    cpu->partials = wave_bytes ? cpu_allocate(&cpu->backend, wave_bytes) : NULL;
    cpu->workspaces = cpu_allocate(&cpu->backend, workspace_bytes);
    cpu->cuts = malloc(cut_bytes);
    if (!cpu->workspaces || !cpu->cuts || (wave_bytes && !cpu->partials))
        return FAIL_NO_MEMORY(error);
    cpu->backend.host_bytes = workspace_bytes + cut_bytes + wave_bytes + threads * TEAM_STACK_BYTES;
    return OK;
}

status cpu_backend_open(const char *isa, unsigned thread_count, struct numa_choice numa, struct backend **backend,
                        struct error *error)
{
    const struct isa *set;
    TRY(isa_choose(isa, isa_detect(), &set, error));
    struct cpu *cpu = malloc(sizeof *cpu);
    if (!cpu)
        return FAIL_NO_MEMORY(error);
    *cpu = (struct cpu){.backend = {.ops = &cpu_ops, .types = (1u << TYPE_COUNT) - 1, .kv_type_count = KV_TYPE_COUNT},
                        .products = set->products,
                        .vectors = set->vectors,
                        .thread_count = thread_count};
    snprintf(cpu->backend.name, sizeof cpu->backend.name, "%s, %u thread%s", set->title, thread_count,
             thread_count == 1 ? "" : "s");

    status result = equip(cpu, numa, error);
    if (result == OK)
        *backend = &cpu->backend;
    else
        destroy(&cpu->backend);
    return result;
}
