/* The operations that treat each row by itself. */
#include <string.h>

#include "kernels/channels.h"
#include "kernels/cpu/cpu.h"
#include "kernels/streams.h"

enum {
    /* Some microseconds of work: less is done sooner than another core could fetch it. */
    PIECE_FLOATS_LEAST = 32 * 1024,
    RANGES_PER_THREAD = 4,
    EXPONENTIAL_COST = 4, /* in values that are only added */
    SCALAR_COST = 16,     /* likewise */
};

struct spread {
    const struct cpu *cpu;
    range_task *task;
    const void *job;
    size_t item_count, piece_count;
};

static void do_range(void *context, uint32_t piece, unsigned member)
{
    (void)member;
    const struct spread *spread = context;
    spread->task(spread->cpu, spread->job, spread->item_count * piece / spread->piece_count,
                 spread->item_count * (piece + 1) / spread->piece_count);
}

void cpu_spread(const struct cpu *cpu, range_task *task, const void *job, size_t item_count, size_t item_floats)
{
    size_t worthwhile = MAX(item_count * item_floats / PIECE_FLOATS_LEAST, 1);
    size_t piece_count = MIN(MIN(worthwhile, item_count), (size_t)cpu->thread_count * RANGES_PER_THREAD);
    struct spread spread = {cpu, task, job, item_count, piece_count};
    team_run(cpu->team, do_range, &spread, (uint32_t)piece_count);
}

struct norm_job {
    float *output;
    const float *input, *weights;
    uint32_t width;
    float epsilon;
};

static void norm_rows(const struct cpu *cpu, const void *job, size_t first, size_t end)
{
    const struct norm_job *norm = job;
    for (size_t at = first * norm->width; at < end * norm->width; at += norm->width)
        cpu->vectors->norm(norm->output + at, norm->input + at, norm->weights, norm->width, norm->epsilon);
}

void cpu_norm(struct backend *backend, float *output, const float *input, const float *weights, uint32_t row_count,
              uint32_t width, float epsilon)
{
    struct norm_job job = {output, input, weights, width, epsilon};
    cpu_spread(cpu_of(backend), norm_rows, &job, row_count, width);
}

static void standardize_rows(const struct cpu *cpu, const void *job, size_t first, size_t end)
{
    (void)cpu;
    for (size_t row = first; row < end; row++)
        standardize_row(job, row);
}

void cpu_standardize(struct backend *backend, const struct standardizing *standardizing)
{
    cpu_spread(cpu_of(backend), standardize_rows, standardizing, standardizing->row_count,
               (size_t)SCALAR_COST * standardizing->width);
}

static void weigh_rows(const struct cpu *cpu, const void *job, size_t first, size_t end)
{
    (void)cpu;
    for (size_t row = first; row < end; row++)
        weigh_row_of_streams(job, (uint32_t)row);
}

void cpu_weigh_streams(struct backend *backend, const struct stream_weighing *weighing)
{
    size_t count = weighing->stream_count;
    cpu_spread(cpu_of(backend), weigh_rows, weighing, weighing->row_count,
               SCALAR_COST * count * (1 + count * weighing->round_count));
}

static void quantize_row(const struct cpu *cpu, const struct input *input, size_t row)
{
    const float *values = (const float *)input->rows[FORM_F32] + row * input->width;
    for (enum input_form form = FORM_F32 + 1; form < FORM_COUNT; form++)
        if (input->rows[form])
            cpu->products->quantize(form, values, input->width,
                                    (uint8_t *)input->rows[form] + row * input_row_bytes(form, input->width));
}

/* Rows are numbered through the whole list of inputs. */
static void quantize_rows(const struct cpu *cpu, const void *job, size_t first, size_t end)
{
    const struct input *input = job;
    for (size_t base = 0; base < end; base += input->row_count, input++)
        for (size_t row = MAX(first, base); row < MIN(end, base + input->row_count); row++)
            quantize_row(cpu, input, row - base);
}

void cpu_quantize(struct backend *backend, const struct input *inputs, size_t count)
{
    size_t row_count = 0, width = 0;
    for (size_t i = 0; i < count; i++) {
        row_count += inputs[i].row_count;
        width = MAX(width, inputs[i].width);
    }
    cpu_spread(cpu_of(backend), quantize_rows, inputs, row_count, width);
}

static void copy_range(const struct cpu *cpu, const void *job, size_t first, size_t end)
{
    (void)cpu;
    const struct row_copy *copy = job;
    for (size_t row = first; row < end; row++)
        memcpy(copy->to + row * copy->to_stride, copy->from + row * copy->from_stride, copy->width * sizeof(float));
}

void cpu_copy_rows(struct backend *backend, const struct row_copy *copy)
{
    cpu_spread(cpu_of(backend), copy_range, copy, copy->row_count, copy->width);
}

static void rotate_rows(const struct cpu *cpu, const void *job, size_t first, size_t end)
{
    const struct rotation *rotation = job;
    float *head = rotation->heads + first * rotation->head_count * rotation->head_size;
    for (size_t row = first; row < end; row++)
        for (uint32_t h = 0; h < rotation->head_count; h++, head += rotation->head_size)
            cpu->vectors->rotate(head, rotation->turns + row * 2 * rotation->pair_count, rotation->pair_count,
                                 rotation->pairing);
}

void cpu_rotate(struct backend *backend, const struct rotation *rotation)
{
    cpu_spread(cpu_of(backend), rotate_rows, rotation, rotation->row_count,
               (size_t)rotation->head_count * rotation->head_size);
}

static void mix_rows(const struct cpu *cpu, const void *job, size_t first, size_t end)
{
    const struct mixture *mixture = job;
    size_t width = mixture->width;
    for (size_t row = first; row < end; row++) {
        float *output = mixture->output + row * width;
        const struct share *shares = mixture->shares + row * mixture->share_count;
        memset(output, 0, width * sizeof *output);
        for (uint32_t s = 0; s < mixture->share_count; s++)
            cpu->vectors->add(output, mixture->parts + shares[s].part * width, shares[s].weight, width);
    }
}

void cpu_mix(struct backend *backend, const struct mixture *mixture)
{
    cpu_spread(cpu_of(backend), mix_rows, mixture, mixture->row_count, (size_t)mixture->share_count * mixture->width);
}

/* For the operations that treat each value by itself. Each takes the fields that it needs. */
struct values_job {
    float *values;
    const float *others;
    float number;
    enum activation activation;
};

static void add_range(const struct cpu *cpu, const void *context, size_t first, size_t end)
{
    const struct values_job *job = context;
    cpu->vectors->add(job->values + first, job->others + first, job->number, end - first);
}

void cpu_add(struct backend *backend, float *sum, const float *addend, float scale, size_t count)
{
    cpu_spread(cpu_of(backend), add_range, &(struct values_job){sum, addend, .number = scale}, count, 1);
}

static void activate_range(const struct cpu *cpu, const void *context, size_t first, size_t end)
{
    const struct values_job *job = context;
    cpu->vectors->activate(job->activation, job->values + first, job->others + first, end - first);
}

void cpu_activate(struct backend *backend, enum activation activation, float *values, const float *gates, size_t count)
{
    struct values_job job = {values, gates, .activation = activation};
    cpu_spread(cpu_of(backend), activate_range, &job, count, EXPONENTIAL_COST);
}

static void scale_range(const struct cpu *cpu, const void *context, size_t first, size_t end)
{
    const struct values_job *job = context;
    cpu->vectors->scale(job->values + first, job->number, end - first);
}

void cpu_scale(struct backend *backend, float *values, float factor, size_t count)
{
    cpu_spread(cpu_of(backend), scale_range, &(struct values_job){values, .number = factor}, count, 1);
}

static void cap_range(const struct cpu *cpu, const void *context, size_t first, size_t end)
{
    const struct values_job *job = context;
    cpu->vectors->cap(job->values + first, job->number, end - first);
}

void cpu_cap(struct backend *backend, float *values, float limit, size_t count)
{
    cpu_spread(cpu_of(backend), cap_range, &(struct values_job){values, .number = limit}, count, EXPONENTIAL_COST);
}
