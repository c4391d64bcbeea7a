/* Spreads attention over the team. A group of queries is neighbouring rows of one sequence, and heads that share a KV
 * head. The larger the group, the more often each key and value serves once it is fetched and widened.
 *
 * Where there are enough groups, each is a piece. Few queries deep in a context would need groups that are too small;
 * then the groups stay whole, and a piece is a range of their blocks. Each block leaves a partial result, and a second
 * job joins those in order. The memory for them is fixed, so a long context takes several such waves. */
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
    RANGE_BLOCKS_LEAST = 2, /* the first block of a range is not fetched ahead, which an ample group can bear */
    CACHED_PARTIAL_BYTES = 256 * 1024, /* for each thread: a wave takes more only to have ranges for all */
};

/* Neighbouring rows of one sequence. */
struct span {
    uint32_t first_row, row_count;
    uint32_t end_block; /* of those that any of them sees */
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
    uint32_t value_size;
    uint32_t group_heads, group_rows, groups_per_kv_head;
    struct wave wave;
    uint32_t span_count;
    struct span spans[SPAN_LIMIT]; /* the most work first */
};

/* One KV head of the sequence that a row belongs to, as yet without queries. */
static struct query_group empty_group(const struct attention *attention, uint32_t row, uint32_t kv_head)
{
    struct query_group group = {
        .head_size = attention->head_size,
        .score_scale = attention->score_scale,
        .kv_type = attention->kv_type,
        .latent_size = attention->latent_size,
        .window = attention->window,
        .relation_table = attention->relation.table,
        .reach = attention->relation.reach,
    };
    size_t head_bytes = (group.latent_size ? kv_latent_bytes : kv_head_bytes)(group.kv_type, group.head_size);
    group.head_offset = kv_head * head_bytes;
    if (group.window) {
        group.ring = attention->ring;
        group.ring_block_bytes = attention->kv_head_count * head_bytes;
    } else {
        group.blocks = attention->blocks + attention->places[row].first_block;
        group.head_offset += attention->layer_offset;
    }
    return group;
}

/* Items run through all rows of one KV head before the next, for neighbouring positions share cache lines. */
static void store_heads(const struct cpu *cpu, const void *job, size_t first, size_t end)
{
    const struct attention *attention = job;
    for (size_t item = first; item < end; item++) {
        size_t kv_head = item / attention->row_count, row = item % attention->row_count;
        struct query_group group = empty_group(attention, row, kv_head);
        uint32_t position = attention->places[row].position;
        size_t at = (row * attention->kv_head_count + kv_head) * attention->head_size;
        cpu->vectors->store(group.kv_type, head_in_block(&group, position / KV_BLOCK_POSITIONS),
                            position % KV_BLOCK_POSITIONS, attention->keys + at,
                            group.latent_size ? NULL : attention->values + at, group.head_size);
    }
}

static const float *sink_of(const struct attention *attention, uint32_t head)
{
    return attention->sinks ? attention->sinks + head : NULL;
}

static uint32_t position_count(const struct attention *attention, uint32_t row)
{
    struct interval seen = positions_seen(attention->places[row].position, attention->window);
    return seen.end - seen.first;
}

static struct interval blocks_of(const struct attention *attention, uint32_t row)
{
    return blocks_seen(attention->places[row].position, attention->window);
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

    struct query_group group = empty_group(attention, span.first_row, kv_head);
    group.queries = queries;
    const float *relations = attention->relation.vectors;
    for (size_t row = span.first_row; row < span.first_row + span.row_count; row++)
        for (uint32_t head = first_head; head < end_head; head++) {
            size_t at = row * attention->head_count + head;
            queries[group.query_count++] =
                (struct query){.vector = attention->queries + at * attention->head_size,
                               .output = attention->output + at * job->value_size,
                               .position = attention->places[row].position,
                               .sink = sink_of(attention, head),
                               .relation = relations ? relations + at * RELATION_SIZE : NULL};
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
    return partial_at(job->cpu->partials, job->value_size, query * job->wave.query_partials + index);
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

static void join_queries(const struct cpu *cpu, const void *context, size_t first, size_t end)
{
    const struct job *job = context;
    const struct attention *attention = job->attention;
    for (size_t query = first; query < end; query++) {
        struct interval seen = blocks_of(attention, query / attention->head_count);
        uint32_t first_block = MAX(seen.first, job->wave.first), end_block = MIN(seen.end, job->wave.end);
        if (first_block >= end_block)
            continue;
        struct partial *joined = partial_of(job, query, 0);
        if (first_block == seen.first)
            partial_start(joined, job->value_size, sink_of(attention, query % attention->head_count));
        cpu->vectors->join(attention->kv_type, joined, partial_of(job, query, 1 + first_block - job->wave.first),
                           end_block - first_block, job->value_size, attention->output + query * job->value_size);
    }
}

/* The longest span, of up to `row_limit` rows, that ends just before row `end`. */
static struct span span_before(const struct attention *attention, uint32_t end, uint32_t row_limit)
{
    const struct row_place *places = attention->places;
    struct span span = {.first_row = end};
    while (span.first_row > 0 && span.row_count < row_limit &&
           (attention->window || places[span.first_row - 1].first_block == places[end - 1].first_block)) {
        span.work += position_count(attention, --span.first_row);
        span.end_block = MAX(span.end_block, blocks_of(attention, span.first_row).end);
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
        struct span span = span_before(job->attention, end, job->group_rows);
        insert_span(job, span);
        end = span.first_row;
    }
    return end;
}

/* Groups are as large as they can be while every thread still gets some. Each group transposes a latent head for
 * itself, so there a thread gets but one. */
static void attend_in_groups(struct job *job)
{
    const struct attention *attention = job->attention;
    unsigned thread_count = job->cpu->thread_count;
    size_t query_count = (size_t)attention->row_count * attention->head_count;
    size_t fair =
        attention->latent_size ? divide_up(query_count, thread_count) : query_count / GROUPS_PER_THREAD / thread_count;
    size_groups(job, thread_count == 1 ? QUERY_LIMIT : MIN(MAX(fair, GROUP_QUERIES_LEAST), QUERY_LIMIT));
    for (uint32_t end = attention->row_count; end > 0;) {
        end = list_spans(job, end);
        team_run(job->cpu->team, attend_group, job, job->span_count * groups_per_span(job));
    }
}

/* How many partials each query may have at once. */
static uint64_t partial_room(const struct job *job)
{
    uint64_t thread_count = job->cpu->thread_count;
    uint64_t bytes = partial_bytes(job->value_size) * job->attention->row_count * job->attention->head_count;
    uint64_t wanted = MAX(thread_count * CACHED_PARTIAL_BYTES / bytes, 1 + thread_count * RANGES_PER_THREAD);
    return MIN(wanted, thread_count * PARTIAL_BYTES_PER_THREAD / bytes);
}

/* Finds the blocks to go through in waves and sets the job up for them, unless they would not pay. */
static bool plan_waves(struct job *job, struct interval *blocks)
{
    const struct attention *attention = job->attention;
    uint64_t thread_count = job->cpu->thread_count, work = 0;
    if (thread_count == 1 || attention->row_count == 0 || attention->row_count > SPAN_LIMIT)
        return false;
    uint32_t longest = 1;
    *blocks = blocks_of(attention, 0);
    for (uint32_t row = 0; row < attention->row_count; row++) {
        work += position_count(attention, row);
        longest = MAX(longest, position_count(attention, row));
        blocks->end = MAX(blocks->end, blocks_of(attention, row).end);
    }
    uint32_t block_count = blocks->end - blocks->first;
    uint64_t fair_work = work * attention->head_count / GROUPS_PER_THREAD / thread_count, room = partial_room(job);
    if (block_count < WAVE_BLOCKS_LEAST || room <= WAVE_BLOCKS_LEAST ||
        divide_up(fair_work, longest) >= GROUP_QUERIES_AMPLE)
        return false;

    size_groups(job, QUERY_LIMIT);
    list_spans(job, attention->row_count);
    job->wave.query_partials = 1 + divide_up(block_count, divide_up(block_count, room - 1));
    return job->spans[0].work * job->group_heads > fair_work;
}

static void attend_in_waves(struct job *job, struct interval all)
{
    const struct attention *attention = job->attention;
    struct wave *wave = &job->wave;
    uint32_t range_least = job->group_heads >= GROUP_QUERIES_AMPLE ? 1 : RANGE_BLOCKS_LEAST;
    for (wave->first = all.first; wave->first < all.end; wave->first = wave->end) {
        wave->end = MIN(wave->first + wave->query_partials - 1, all.end);
        uint32_t wave_blocks = wave->end - wave->first, live_count = 0;
        uint64_t visit_count = 0; /* of a group to a block */
        for (const struct span *span = job->spans; span < job->spans + job->span_count; span++) {
            uint64_t blocks = left_after(MIN(span->end_block, wave->end), wave->first);
            visit_count += blocks * groups_per_span(job);
            if (blocks > 0)
                live_count = span - job->spans + 1;
        }
        wave->range_blocks = MAX(visit_count / RANGES_PER_THREAD / job->cpu->thread_count, range_least);
        wave->range_count = divide_up(wave_blocks, wave->range_blocks);
        team_run(job->cpu->team, attend_range, job, live_count * groups_per_span(job) * wave->range_count);
        cpu_spread(job->cpu, join_queries, job, (size_t)attention->row_count * attention->head_count,
                   (size_t)wave_blocks * job->value_size);
    }
}

void cpu_attend(struct backend *backend, const struct attention *attention)
{
    const struct cpu *cpu = cpu_of(backend);
    if (attention->keys)
        cpu_spread(cpu, store_heads, attention, (size_t)attention->row_count * attention->kv_head_count,
                   STORE_COST * attention->head_size);

    struct job job;
    job.cpu = cpu;
    job.attention = attention;
    job.sharing_heads = attention->head_count / attention->kv_head_count;
    job.value_size = value_size_of(attention->head_size, attention->latent_size);
    struct interval blocks;
    if (plan_waves(&job, &blocks))
        attend_in_waves(&job, blocks);
    else
        attend_in_groups(&job);
}
