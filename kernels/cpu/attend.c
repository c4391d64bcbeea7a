/* Spreads attention over the team. A piece is one group of queries: neighbouring rows of one sequence, and heads that
 * share a KV head. The larger the group, the more often each key and value serves once it is fetched and widened. */
#include "kernels/cpu/cpu.h"

enum {
    SPAN_LIMIT = 512, /* in one job */
    GROUPS_PER_THREAD = 2,
    GROUP_QUERIES_LEAST = 2,
    /* Keys are stored one value at a time, each costing about as much as this many in a vector operation. */
    STORE_COST = 16,
};

/* Neighbouring rows of one sequence. */
struct span {
    uint32_t first_row, row_count;
    uint64_t work;
};

struct job {
    const struct cpu *cpu;
    const struct attention *attention;
    uint32_t sharing_heads; /* for each KV head */
    uint32_t group_heads, groups_per_kv_head;
    uint32_t span_count;
    struct span spans[SPAN_LIMIT]; /* the most work first */
};

static size_t head_offset(const struct attention *attention, uint32_t kv_head)
{
    return attention->layer_offset + kv_head * kv_head_bytes(attention->head_size);
}

/* Items run through all rows of one KV head before the next, for neighbouring positions share cache lines. */
static void store_heads(const struct cpu *cpu, const void *job, size_t first, size_t end)
{
    const struct attention *attention = job;
    for (size_t item = first; item < end; item++) {
        size_t kv_head = item / attention->row_count, row = item % attention->row_count;
        struct row_place place = attention->places[row];
        uint8_t *block = attention->blocks[place.first_block + place.position / KV_BLOCK_POSITIONS];
        size_t at = (row * attention->kv_head_count + kv_head) * attention->head_size;
        cpu->vectors->store(block + head_offset(attention, kv_head), place.position % KV_BLOCK_POSITIONS,
                            attention->keys + at, attention->values + at, attention->head_size);
    }
}

static void attend_group(void *context, uint32_t piece, unsigned member)
{
    const struct job *job = context;
    const struct attention *attention = job->attention;
    uint32_t groups_per_span = attention->kv_head_count * job->groups_per_kv_head;
    struct span span = job->spans[piece / groups_per_span];
    uint32_t kv_head = piece % groups_per_span / job->groups_per_kv_head;
    uint32_t first_head = kv_head * job->sharing_heads + piece % job->groups_per_kv_head * job->group_heads;
    uint32_t end_head = MIN(first_head + job->group_heads, (kv_head + 1) * job->sharing_heads);

    struct query queries[QUERY_LIMIT];
    struct query_group group = {
        .queries = queries,
        .blocks = attention->blocks + attention->places[span.first_row].first_block,
        .head_offset = head_offset(attention, kv_head),
        .head_size = attention->head_size,
        .score_scale = attention->score_scale,
    };
    for (size_t row = span.first_row; row < span.first_row + span.row_count; row++)
        for (uint32_t head = first_head; head < end_head; head++) {
            size_t at = (row * attention->head_count + head) * attention->head_size;
            queries[group.query_count++] =
                (struct query){attention->queries + at, attention->output + at, attention->places[row].position};
        }
    job->cpu->vectors->attend(&group, job->cpu->workspaces[member].scratch);
}

/* The longest span, of up to `row_limit` rows, that ends just before row `end`. */
static struct span span_before(const struct row_place *places, uint32_t end, uint32_t row_limit)
{
    struct span span = {.first_row = end};
    while (span.first_row > 0 && span.row_count < row_limit &&
           places[span.first_row - 1].first_block == places[end - 1].first_block) {
        span.work += places[--span.first_row].position + 1;
        span.row_count++;
    }
    return span;
}

/* A prompt's spans arrive from its end, and so nearly in order. */
static void insert_span(struct job *job, struct span span)
{
    uint32_t at = job->span_count++;
    for (; at > 0 && job->spans[at - 1].work < span.work; at--)
        job->spans[at] = job->spans[at - 1];
    job->spans[at] = span;
}

void cpu_attend(struct backend *backend, const struct attention *attention)
{
    const struct cpu *cpu = cpu_of(backend);
    cpu_spread(cpu, store_heads, attention, (size_t)attention->row_count * attention->kv_head_count,
               STORE_COST * attention->head_size);

    /* Groups are as large as they can be while every thread still gets some. */
    size_t fair = (size_t)attention->row_count * attention->head_count / GROUPS_PER_THREAD / cpu->thread_count;
    uint32_t query_limit = MIN(MAX(fair, GROUP_QUERIES_LEAST), QUERY_LIMIT);
    struct job job;
    job.cpu = cpu;
    job.attention = attention;
    job.sharing_heads = attention->head_count / attention->kv_head_count;
    job.groups_per_kv_head = divide_up(job.sharing_heads, query_limit);
    job.group_heads = divide_up(job.sharing_heads, job.groups_per_kv_head);

    for (uint32_t end = attention->row_count; end > 0;) {
        for (job.span_count = 0; end > 0 && job.span_count < SPAN_LIMIT;) {
            struct span span = span_before(attention->places, end, query_limit / job.group_heads);
            insert_span(&job, span);
            end = span.first_row;
        }
        team_run(cpu->team, attend_group, &job, job.span_count * attention->kv_head_count * job.groups_per_kv_head);
    }
}
