/* The checks of the operations on entries. Whole numbers are kept as the floats of their bits. */
#include <math.h>
#include <stdlib.h>

#include "tests/support/backend_checks.h"
#include "tests/support/trial.h"
#include "tests/support/weights.h"

enum { SEQUENCE_LIMIT = 3, ROW_LIMIT = 128, PART_OFFSET = 64 };

enum scores { SCORES_RANDOM, SCORES_TIED, SCORES_FAULTY };

struct entries_case {
    uint32_t ratio, size;
    struct {
        uint32_t past, row_count;
    } sequences[SEQUENCE_LIMIT];
    uint32_t limit;      /* 0 if nothing is chosen */
    uint32_t head_count; /* of the indexer, or of attention */
    enum scores scores;
    uint32_t window; /* takes one sequence, with up to a block's worth of rows */
    enum kv_type type;
};

/* The sequences' blocks lie in one piece of memory, in reverse. */
struct history {
    struct entries entries;
    uint8_t *memory;
    size_t bytes;
    struct row_place rows[ROW_LIMIT];
    const struct row_place *places, *past_places; /* of the rows, and of all positions before them */
    uint32_t row_count, past_count;
    uint32_t most_seen;
};

static struct history put_history(struct trial *trial, const struct entries_case *shape)
{
    struct history history = {.entries = {.offset = PART_OFFSET, .ratio = shape->ratio, shape->size, shape->type}};
    uint32_t block_count = 0, past_count = 0;
    for (size_t s = 0; s < SEQUENCE_LIMIT; s++)
        past_count += shape->sequences[s].past;
    struct row_place *past = calloc(past_count + 1, sizeof *past);
    for (size_t s = 0; s < SEQUENCE_LIMIT; s++) {
        uint32_t first = shape->sequences[s].past, end = first + shape->sequences[s].row_count;
        for (uint32_t p = 0; p < end; p++)
            *(p < first ? &past[history.past_count++] : &history.rows[history.row_count++]) =
                (struct row_place){p, block_count};
        block_count += divide_up(end, KV_BLOCK_POSITIONS);
        history.most_seen = MAX(history.most_seen, shape->ratio ? end / shape->ratio : 0);
    }
    history.places = trial_put(trial, history.rows, history.row_count * sizeof *history.rows);
    history.past_places = trial_put(trial, past, past_count * sizeof *past);
    free(past);

    size_t part_bytes = shape->ratio ? entries_bytes(shape->type, shape->size, shape->ratio) : 0;
    size_t block_bytes = PART_OFFSET + align_up(part_bytes, PART_OFFSET);
    history.bytes = block_count * block_bytes;
    history.memory = trial_poison(trial, history.bytes);
    uint8_t **blocks = calloc(block_count + 1, sizeof *blocks);
    for (size_t b = 0; b < block_count; b++)
        blocks[b] = history.memory + history.bytes - (b + 1) * block_bytes;
    history.entries.blocks = trial_put(trial, blocks, block_count * sizeof *blocks);
    free(blocks);
    return history;
}

/* ---- Choosing ---- */

/* Tied keys are a few that recur. */
static float *put_keys(struct trial *trial, const struct entries_case *shape, size_t count)
{
    float *host = calloc(count * shape->size + 1, sizeof *host);
    for (size_t i = 0; i < count; i++, trial->seed++)
        random_floats(shape->scores == SCORES_TIED ? scramble(trial->seed) % 5 : trial->seed, host + i * shape->size,
                      shape->size);
    float *keys = trial_put(trial, host, count * shape->size * sizeof *host);
    free(host);
    return keys;
}

/* Scores are only worked in, but every back end leaves them, and few of their bits show in a choice. */
static void play_choosing(struct trial *trial, const void *parameters)
{
    const struct entries_case *shape = parameters;
    struct history history = put_history(trial, shape);
    struct choosing choosing = {history.entries, .head_count = shape->head_count, .limit = UINT32_MAX};
    choosing.keys = put_keys(trial, shape, history.past_count);
    choosing.places = history.past_places;
    choosing.row_count = history.past_count;
    trial->ops->choose_entries(trial->backend, &choosing);

    size_t row_count = history.row_count, chosen_count = row_count * shape->limit + 1;
    float *keys = put_keys(trial, shape, row_count);
    if (shape->scores == SCORES_FAULTY)
        trial_set(trial, keys + row_count * shape->size - 1, NAN);
    choosing.keys = keys;
    choosing.places = history.places;
    choosing.row_count = row_count;
    choosing.limit = shape->limit;
    choosing.score_stride = align_up(history.most_seen, KV_BLOCK_POSITIONS);
    choosing.chosen = (uint32_t *)trial_floats(trial, chosen_count, 1); /* poison would pass for FAULTY_ENTRY */
    choosing.queries = trial_floats(trial, row_count * shape->head_count * shape->size, 2);
    choosing.weights = trial_floats(trial, row_count * shape->head_count, 1);
    choosing.scores = trial_poison(trial, row_count * choosing.score_stride * sizeof(float));
    trial->ops->choose_entries(trial->backend, &choosing);

    trial_keep(trial, (const float *)choosing.chosen, chosen_count);
    trial_keep_halves(trial, history.memory, history.bytes / sizeof(uint16_t));
    for (size_t row = 0; row < row_count; row++) {
        uint32_t seen = entries_seen(history.rows[row].position, shape->ratio);
        trial_keep(trial, choosing.scores + row * choosing.score_stride, seen > shape->limit ? seen : 0);
    }
}

/* ---- Gathering ---- */

static void store(struct trial *trial, struct entries entries, const struct row_place *places, uint32_t row_count)
{
    struct storing storing = {entries, trial_floats(trial, (size_t)row_count * entries.size, 2), places, row_count};
    trial->ops->store_entries(trial->backend, &storing);
}

/* Ascending numbers, one from each of `limit` runs. */
static const uint32_t *put_chosen(struct trial *trial, const struct entries_case *shape, const struct history *history)
{
    size_t count = (size_t)history->row_count * shape->limit;
    uint32_t *host = calloc(count + 1, sizeof *host);
    for (size_t i = 0; i < count; i++) {
        uint32_t run = entries_seen(history->rows[i / shape->limit].position, shape->ratio) / shape->limit;
        host[i] = run ? i % shape->limit * run + scramble(trial->seed++) % run : FAULTY_ENTRY;
    }
    if (shape->scores == SCORES_FAULTY)
        host[count - shape->limit] = FAULTY_ENTRY;
    const uint32_t *chosen = trial_put(trial, host, count * sizeof *host);
    free(host);
    return chosen;
}

static struct entries put_ring(struct trial *trial, const struct entries_case *shape, const struct history *history)
{
    struct entries ring = {.ring_blocks = kv_ring_blocks(shape->window), 1, shape->size, shape->type};
    size_t bytes = ring.ring_blocks * entries_bytes(shape->type, shape->size, 1);
    uint32_t count = MIN(history->past_count, shape->window - 1);
    ring.ring = trial_poison(trial, bytes);
    store(trial, ring, history->past_places + history->past_count - count, count);
    store(trial, ring, history->places, history->row_count);
    trial_keep_halves(trial, ring.ring, bytes / sizeof(uint16_t));
    return ring;
}

static void attend_to_gathered(struct trial *trial, const struct entries_case *shape, const struct gathering *gathering)
{
    uint32_t latent_size = hadamard_run(shape->size);
    size_t query_count = (size_t)gathering->row_count * shape->head_count;
    struct attention attention = {
        .places = gathering->new_places,
        .blocks = gathering->new_blocks,
        .row_count = gathering->row_count,
        .head_count = shape->head_count,
        .kv_head_count = 1,
        .head_size = shape->size,
        .score_scale = 0.2f,
        .kv_type = shape->type,
        .latent_size = latent_size,
    };
    attention.output = trial_poison(trial, (query_count * latent_size + 1) * sizeof(float));
    attention.queries = trial_floats(trial, query_count * shape->size, 2);
    attention.sinks = shape->window ? trial_floats(trial, shape->head_count, 4) : NULL;
    trial->ops->attend(trial->backend, &attention);
    trial_keep(trial, attention.output, query_count * latent_size + 1);
}

static void play_gathering(struct trial *trial, const void *parameters)
{
    const struct entries_case *shape = parameters;
    struct history history = put_history(trial, shape);
    struct gathering gathering = {history.entries, .limit = shape->limit, shape->window, history.places,
                                  history.row_count};
    if (shape->ratio) {
        store(trial, history.entries, history.past_places, history.past_count);
        store(trial, history.entries, history.places, history.row_count);
        trial_keep_halves(trial, history.memory, history.bytes / sizeof(uint16_t));
    }
    if (shape->window)
        gathering.recent = put_ring(trial, shape, &history);
    if (shape->limit)
        gathering.chosen = put_chosen(trial, shape, &history);
    gathering.row_blocks =
        divide_up((shape->limit ? shape->limit : history.most_seen) + shape->window, KV_BLOCK_POSITIONS);

    size_t block_count = (size_t)history.row_count * gathering.row_blocks;
    size_t room_bytes = block_count * entries_bytes(shape->type, shape->size, 1) + sizeof(float);
    gathering.room = trial_poison(trial, room_bytes);
    gathering.new_blocks = trial_poison(trial, block_count * sizeof *gathering.new_blocks);
    gathering.new_places = trial_poison(trial, (history.row_count + 1) * sizeof *gathering.new_places);
    trial->ops->gather_entries(trial->backend, &gathering);
    trial_keep(trial, (const float *)gathering.room, room_bytes / sizeof(float));
    trial_keep(trial, (const float *)gathering.new_places, 2 * ((size_t)history.row_count + 1));
    attend_to_gathered(trial, shape, &gathering);
}

void check_backend_entries(struct backend *backend)
{
    static const struct entries_case choosings[] = {
        {1, 16, {{0, 40}}, .limit = 1, 1},
        {1, 48, {{190, 3}, {22, 4}, {64, 1}}, .limit = 24, 13, SCORES_FAULTY},
        {2, 32, {{301, 4}}, .limit = 100, 3, SCORES_TIED},
        {4, 128, {{322, 2}, {3, 1}, {27, 1}}, .limit = 6, INDEX_HEAD_LIMIT, SCORES_FAULTY},
        {4, HEAD_SIZE_LIMIT, {{70, 2}}, .limit = 16, 33},
        {1, 16, {{5000, 1}, {75, 1}, {200, 1}}, .limit = 70, 2, SCORES_TIED},
        {1, 16, {{4200, 2}}, .limit = 33, 5, SCORES_FAULTY},
    };
    for (const struct entries_case *shape = choosings; shape < choosings + COUNT_OF(choosings); shape++)
        trial_compare(backend, play_choosing, shape, "choosing case %td", shape - choosings);

    static const struct entries_case gatherings[] = {
        {1, 48, {{66, 7}, {0, 2}, {200, 1}}, .limit = 70, 3, SCORES_FAULTY},
        {1, HEAD_SIZE_LIMIT, {{20, 1}}, .limit = 9, 2},
        {4, 32, {{250, 9}}, .limit = 63, 9, .window = 70},
        {128, 512, {{255, 2}}, .head_count = 1, .window = 5},
        {128, 16, {{120, 12}}, .head_count = 2, .window = 128},
        {0, 16, {{0, 64}}, .head_count = 1, .window = 24},
    };
    for (size_t i = 0; i < COUNT_OF(gatherings); i++)
        for (struct entries_case shape = gatherings[i]; shape.type < backend->kv_type_count; shape.type++)
            trial_compare(backend, play_gathering, &shape, "gathering case %zu in %s", i,
                          kv_type_infos[shape.type].name);
}

void check_backend_large_choosing(struct backend *backend)
{
    static const struct entries_case cases[] = {
        {1, 128, {{40000, 1}, {5000, 1}}, .limit = 2048, 32},
        {1, 16, {{(1 << 20) - 1, 1}}, .limit = 2048, 2},
        {4, 16, {{300000, 2}}, .limit = 512, 1, SCORES_TIED},
    };
    for (const struct entries_case *shape = cases; shape < cases + COUNT_OF(cases); shape++)
        trial_compare(backend, play_choosing, shape, "large choosing case %td", shape - cases);
}
