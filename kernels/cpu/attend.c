/* Spreads attention over the team. A group of queries is neighbouring rows of one sequence, and heads that share a KV
 * head. The larger the group, the more often each key and value serves once it is fetched and widened.
 *
 * Where there are enough groups, each is a piece. Few queries deep in a context would need groups that are too small;
 * then the groups stay whole, and a piece is a range of their blocks. Each block leaves a partial result, and a second
 * job joins those in order. The memory for them is fixed, so a long context takes several such waves. */
#include <math.h>
#include <string.h>

#include "kernels/cpu/cpu.h"

enum {
    SPAN_LIMIT = 512, /* in one job */
    GROUPS_PER_THREAD = 2,
    GROUP_QUERIES_LEAST = 2,
    GROUP_QUERIES_AMPLE = 16, /* so many share a fetch well enough */
    /* Keys are stored one value at a time, each costing about as much as this many in a vector operation. */
    STORE_COST = 16,
    WAVE_BLOCKS_LEAST = 16, /* fewer do not pay for the second job */
    RANGES_PER_THREAD = 4,
    RANGE_BLOCKS_LEAST = 2, /* the first block of a range is not fetched ahead */
};

/* Neighbouring rows of one sequence. */
struct span {
    uint32_t first_row, row_count;
    uint32_t block_count; /* that any of them sees */
    uint64_t work;
};

/* The blocks from `first` up to `end`, in ranges. */
struct wave {
    uint32_t first, end, range_blocks, range_count;
    uint32_t query_partials; /* from one query's joined partial to the next one's */
};

struct job {
    const struct cpu *cpu;
    const struct attention *attention;
    uint32_t sharing_heads; /* for each KV head */
    uint32_t group_heads, group_rows, groups_per_kv_head;
    struct wave wave;
    uint32_t span_count;
    struct span spans[SPAN_LIMIT]; /* the most work first */
};

static size_t head_offset(const struct attention *attention, uint32_t kv_head)
{
    return attention->layer_offset + kv_head * kv_head_bytes(attention->kv_type, attention->head_size);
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
        cpu->vectors->store(attention->kv_type, block + head_offset(attention, kv_head),
                            place.position % KV_BLOCK_POSITIONS, attention->keys + at, attention->values + at,
                            attention->head_size);
    }
}

static uint32_t groups_per_span(const struct job *job)
{
    return job->attention->kv_head_count * job->groups_per_kv_head;
}

static struct query_group form_group(const struct job *job, uint32_t number, struct query queries[QUERY_LIMIT])
{
    const struct attention *attention = job->attention;
    struct span span = job->spans[number / groups_per_span(job)];
    uint32_t kv_head = number % groups_per_span(job) / job->groups_per_kv_head;
    uint32_t first_head = kv_head * job->sharing_heads + number % job->groups_per_kv_head * job->group_heads;
    uint32_t end_head = MIN(first_head + job->group_heads, (kv_head + 1) * job->sharing_heads);

    struct query_group group = {
        .queries = queries,
        .blocks = attention->blocks + attention->places[span.first_row].first_block,
        .head_offset = head_offset(attention, kv_head),
        .head_size = attention->head_size,
        .score_scale = attention->score_scale,
        .kv_type = attention->kv_type,
    };
    for (size_t row = span.first_row; row < span.first_row + span.row_count; row++)
        for (uint32_t head = first_head; head < end_head; head++) {
            size_t at = (row * attention->head_count + head) * attention->head_size;
            queries[group.query_count++] =
                (struct query){attention->queries + at, attention->output + at, attention->places[row].position, NULL};
        }
    return group;
}

static void attend_group(void *context, uint32_t piece, unsigned member)
{
    const struct job *job = context;
    struct query queries[QUERY_LIMIT];
    struct query_group group = form_group(job, piece, queries);
    job->cpu->vectors->attend(&group, job->cpu->workspaces[member].scratch);
}

/* Queries are numbered as they lie in memory. Each has its joined partial, then one for each block of the wave. */
static struct partial *partial_of(const struct job *job, size_t query, uint32_t index)
{
    return partial_at(job->cpu->partials, job->attention->head_size, query * job->wave.query_partials + index);
}

static void attend_range(void *context, uint32_t piece, unsigned member)
{
    const struct job *job = context;
    const struct wave *wave = &job->wave;
    uint32_t skipped = piece % wave->range_count * wave->range_blocks, first = wave->first + skipped;
    struct query queries[QUERY_LIMIT];
    struct query_group group = form_group(job, piece / wave->range_count, queries);
    for (struct query *query = queries; query < queries + group.query_count; query++)
        query->partials = partial_of(job, (query->vector - job->attention->queries) / group.head_size, 1 + skipped);
    job->cpu->vectors->attend_apart(&group, first, MIN(first + wave->range_blocks, wave->end),
                                    job->cpu->workspaces[member].scratch);
}

static uint32_t blocks_seen(struct row_place place)
{
    return place.position / KV_BLOCK_POSITIONS + 1;
}

static void join_queries(const struct cpu *cpu, const void *context, size_t first, size_t end)
{
    const struct job *job = context;
    const struct attention *attention = job->attention;
    for (size_t query = first; query < end; query++) {
        uint32_t end_block = MIN(blocks_seen(attention->places[query / attention->head_count]), job->wave.end);
        struct partial *joined = partial_of(job, query, 0);
        if (job->wave.first == 0) {
            memset(joined, 0, partial_bytes(attention->head_size));
            joined->peak = -INFINITY;
        }
        if (end_block > job->wave.first)
            cpu->vectors->join(attention->kv_type, joined, end_block - job->wave.first, attention->head_size,
                               attention->output + query * attention->head_size);
    }
}

/* The longest span, of up to `row_limit` rows, that ends just before row `end`. */
static struct span span_before(const struct row_place *places, uint32_t end, uint32_t row_limit)
{
    struct span span = {.first_row = end};
    while (span.first_row > 0 && span.row_count < row_limit &&
           places[span.first_row - 1].first_block == places[end - 1].first_block) {
        span.work += places[--span.first_row].position + 1;
        span.block_count = MAX(span.block_count, blocks_seen(places[span.first_row]));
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

static void size_groups(struct job *job, uint32_t query_limit)
{
    job->groups_per_kv_head = divide_up(job->sharing_heads, query_limit);
    job->group_heads = divide_up(job->sharing_heads, job->groups_per_kv_head);
    job->group_rows = query_limit / job->group_heads;
}

/* Lists as many spans before row `end` as a job holds, and returns the first row among them. */
static uint32_t list_spans(struct job *job, uint32_t end)
{
    for (job->span_count = 0; end > 0 && job->span_count < SPAN_LIMIT;) {
        struct span span = span_before(job->attention->places, end, job->group_rows);
        insert_span(job, span);
        end = span.first_row;
    }
    return end;
}

/* Groups are as large as they can be while every thread still gets some. */
static void attend_in_groups(struct job *job)
{
    const struct attention *attention = job->attention;
    unsigned thread_count = job->cpu->thread_count;
    size_t fair = (size_t)attention->row_count * attention->head_count / GROUPS_PER_THREAD / thread_count;
    size_groups(job, thread_count == 1 ? QUERY_LIMIT : MIN(MAX(fair, GROUP_QUERIES_LEAST), QUERY_LIMIT));
    for (uint32_t end = attention->row_count; end > 0;) {
        end = list_spans(job, end);
        team_run(job->cpu->team, attend_group, job, job->span_count * groups_per_span(job));
    }
}

/* Returns the number of blocks to go through in waves, with the job set up for them, or 0 where they would not pay. */
static uint32_t plan_waves(struct job *job)
{
    const struct attention *attention = job->attention;
    uint64_t thread_count = job->cpu->thread_count, work = 0;
    if (thread_count == 1 || attention->row_count == 0 || attention->row_count > SPAN_LIMIT)
        return 0;
    uint32_t longest = 0;
    for (uint32_t row = 0; row < attention->row_count; row++) {
        work += attention->places[row].position + 1;
        longest = MAX(longest, attention->places[row].position + 1);
    }
    uint32_t block_count = divide_up(longest, KV_BLOCK_POSITIONS);
    uint64_t fair_work = work * attention->head_count / GROUPS_PER_THREAD / thread_count;
    uint64_t room = thread_count * PARTIAL_BYTES_PER_THREAD / partial_bytes(attention->head_size) /
                    attention->row_count / attention->head_count;
    if (block_count < WAVE_BLOCKS_LEAST || room <= WAVE_BLOCKS_LEAST || fair_work / longest >= GROUP_QUERIES_AMPLE)
        return 0;

    size_groups(job, QUERY_LIMIT);
    list_spans(job, attention->row_count);
    if (job->spans[0].work * job->group_heads <= fair_work)
        return 0;
    job->wave.query_partials = 1 + divide_up(block_count, divide_up(block_count, room - 1));
    return block_count;
}

static void attend_in_waves(struct job *job, uint32_t block_count)
{
    const struct attention *attention = job->attention;
    struct wave *wave = &job->wave;
    for (wave->first = 0; wave->first < block_count; wave->first = wave->end) {
        wave->end = MIN(wave->first + wave->query_partials - 1, block_count);
        uint32_t wave_blocks = wave->end - wave->first, live_count = 0;
        uint64_t visit_count = 0; /* of a group to a block */
        for (const struct span *span = job->spans; span < job->spans + job->span_count; span++) {
            uint64_t blocks = left_after(MIN(span->block_count, wave->end), wave->first);
            visit_count += blocks * groups_per_span(job);
            if (blocks > 0)
                live_count = span - job->spans + 1;
        }
        wave->range_blocks = MAX(visit_count / RANGES_PER_THREAD / job->cpu->thread_count, RANGE_BLOCKS_LEAST);
        wave->range_count = divide_up(wave_blocks, wave->range_blocks);
        team_run(job->cpu->team, attend_range, job, live_count * groups_per_span(job) * wave->range_count);
        cpu_spread(job->cpu, join_queries, job, (size_t)attention->row_count * attention->head_count,
                   (size_t)wave_blocks * attention->head_size);
    }
}

void cpu_attend(struct backend *backend, const struct attention *attention)
{
    const struct cpu *cpu = cpu_of(backend);
    cpu_spread(cpu, store_heads, attention, (size_t)attention->row_count * attention->kv_head_count,
               STORE_COST * attention->head_size);

    struct job job;
    job.cpu = cpu;
    job.attention = attention;
    job.sharing_heads = attention->head_count / attention->kv_head_count;
    uint32_t block_count = plan_waves(&job);
    if (block_count > 0)
        attend_in_waves(&job, block_count);
    else
        attend_in_groups(&job);
}
