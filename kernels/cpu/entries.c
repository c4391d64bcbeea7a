/* Spreads the operations on entries over the team. */
#include "kernels/cpu/cpu.h"

enum {
    STORE_COST = 16,   /* of a dimension, in values that are only added */
    CHOICE_COST = 32,  /* of an entry, likewise */
    PIECE_BLOCKS = 16, /* that are scored together; a multiple of INDEX_RATIO_LIMIT */
    DIGIT_BITS = 8,
};

static void store_rows(const struct cpu *cpu, const void *job, size_t first, size_t end)
{
    const struct storing *storing = job;
    const struct entries *entries = &storing->entries;
    for (size_t row = first; row < end; row++) {
        struct row_place place = storing->places[row];
        if (completes_entry(place.position, entries->ratio))
            cpu->vectors->store_entry(entries->type,
                                      entry_numbered(entries, place.first_block, place.position / entries->ratio),
                                      storing->vectors + row * entries->size, entries->size);
    }
}

void cpu_store_entries(struct backend *backend, const struct storing *storing)
{
    cpu_spread(cpu_of(backend), store_rows, storing, storing->row_count,
               (size_t)STORE_COST * storing->entries.size / storing->entries.ratio);
}

/* ---- Choosing ---- */

struct scoring {
    const struct cpu *cpu;
    const struct choosing *choosing;
    uint32_t row_pieces;
};

static void store_keys(const struct cpu *cpu, const void *job, size_t first, size_t end)
{
    (void)cpu;
    const struct choosing *choosing = job;
    const struct entries *entries = &choosing->entries;
    size_t slot_count = entry_slot_count(entries->ratio);
    for (size_t row = first; row < end; row++) {
        struct row_place place = choosing->places[row];
        if (!completes_entry(place.position, entries->ratio))
            continue;
        struct entry entry = entry_numbered(entries, place.first_block, place.position / entries->ratio);
        for (size_t d = 0; d < entries->size; d++)
            ((uint16_t *)(void *)entry.part)[d * slot_count + entry.slot] =
                float_to_half(choosing->keys[row * entries->size + d]);
    }
}

/* How many entries a row has to choose among; 0 if it takes them all. */
static uint32_t candidate_count(const struct choosing *choosing, size_t row)
{
    uint32_t seen = entries_seen(choosing->places[row].position, choosing->entries.ratio);
    return seen > choosing->limit ? seen : 0;
}

static uint32_t candidate_blocks(const struct choosing *choosing, size_t row)
{
    return (uint32_t)divide_up(candidate_count(choosing, row), entry_slot_count(choosing->entries.ratio));
}

/* Neighbouring pieces are the same blocks for different rows, which then find them in the cache. */
static void score_piece(void *context, uint32_t piece, unsigned member)
{
    const struct scoring *job = context;
    uint32_t row = piece % job->choosing->row_count, first = piece / job->choosing->row_count * PIECE_BLOCKS;
    uint32_t end = MIN(first + PIECE_BLOCKS, candidate_blocks(job->choosing, row));
    if (first < end)
        job->cpu->vectors->score_entries(job->choosing, row, first, end, job->cpu->workspaces[member].scratch);
}

/* The merit of the last that is wanted, digit by digit. `wanted` is left as the number that are wanted of just that. */
static uint32_t least_merit(const float *scores, uint32_t count, uint32_t *wanted)
{
    uint32_t least = 0, settled = 0;
    for (int shift = 32 - DIGIT_BITS; shift >= 0; shift -= DIGIT_BITS) {
        uint32_t tallies[1 << DIGIT_BITS] = {0}, digit = COUNT_OF(tallies) - 1;
        for (uint32_t i = 0; i < count; i++)
            if ((merit_of(scores[i]) & settled) == least)
                tallies[(merit_of(scores[i]) >> shift) % COUNT_OF(tallies)]++;
        for (; tallies[digit] < *wanted; digit--)
            *wanted -= tallies[digit];
        least |= digit << shift;
        settled = UINT32_MAX << shift;
    }
    return least;
}

static void list_best(const float *scores, uint32_t count, uint32_t limit, uint32_t *chosen)
{
    uint32_t tie_count = limit, least = least_merit(scores, count, &tie_count), listed = 0;
    bool is_faulty = false;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t merit = merit_of(scores[i]);
        is_faulty |= merit == UINT32_MAX;
        if (merit > least || (merit == least && tie_count > 0)) {
            tie_count -= merit == least;
            chosen[listed++] = i;
        }
    }
    if (is_faulty)
        chosen[0] = FAULTY_ENTRY;
}

static void choose_rows(const struct cpu *cpu, const void *job, size_t first, size_t end)
{
    (void)cpu;
    const struct choosing *choosing = job;
    for (size_t row = first; row < end; row++)
        if (candidate_count(choosing, row) > 0)
            list_best(choosing->scores + row * choosing->score_stride, candidate_count(choosing, row), choosing->limit,
                      choosing->chosen + row * choosing->limit);
}

void cpu_choose_entries(struct backend *backend, const struct choosing *choosing)
{
    struct scoring job = {cpu_of(backend), choosing, 0};
    cpu_spread(job.cpu, store_keys, choosing, choosing->row_count, (size_t)STORE_COST * choosing->entries.size);
    for (size_t row = 0; row < choosing->row_count; row++)
        job.row_pieces = MAX(job.row_pieces, (uint32_t)divide_up(candidate_blocks(choosing, row), PIECE_BLOCKS));
    if (job.row_pieces == 0)
        return;
    team_run(job.cpu->team, score_piece, &job, choosing->row_count * job.row_pieces);
    cpu_spread(job.cpu, choose_rows, choosing, choosing->row_count, (size_t)CHOICE_COST * choosing->score_stride);
}

/* ---- Gathering ---- */

static void copy_entry(struct entry to, struct entry from, size_t bytes)
{
    if (from.vector)
        memcpy(to.vector, from.vector, bytes);
    else
        memset(to.vector, 0xff, bytes);
    if (to.scale)
        *to.scale = from.scale ? *from.scale : NAN;
}

static void gather_blocks(const struct cpu *cpu, const void *job, size_t first, size_t end)
{
    (void)cpu;
    const struct gathering *gathering = job;
    size_t bytes = entry_bytes(gathering->older.type, gathering->older.size);
    for (size_t block = first; block < end; block++) {
        size_t row = block / gathering->row_blocks;
        uint32_t start = block % gathering->row_blocks * KV_BLOCK_POSITIONS;
        uint32_t count = gathered_count(gathering, gathering->places[row].position);
        gathering->new_blocks[block] = gathered_target(gathering, row, start).part;
        if (start == 0)
            gathering->new_places[row] = (struct row_place){count - 1, (uint32_t)block};
        for (uint32_t index = start; index < MIN(count, start + KV_BLOCK_POSITIONS); index++)
            copy_entry(gathered_target(gathering, row, index), gathered_source(gathering, row, index), bytes);
    }
}

void cpu_gather_entries(struct backend *backend, const struct gathering *gathering)
{
    cpu_spread(cpu_of(backend), gather_blocks, gathering, (size_t)gathering->row_count * gathering->row_blocks,
               (size_t)KV_BLOCK_POSITIONS * gathering->older.size);
}
