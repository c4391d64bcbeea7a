/* The reference's operations on entries against their plain description. All numbers are small and whole, so sums are
 * exact and ties are many. */
#include "kernels/formulas.h"
#include "tests/support/textbook.h"

enum { POSITIONS = 320, BLOCK_COUNT = POSITIONS / KV_BLOCK_POSITIONS, RATIO = 4, SIZE = 16, HEADS = 3, LIMIT = 20 };

static struct {
    float keys[POSITIONS][SIZE], queries[POSITIONS][HEADS][SIZE], weights[POSITIONS][HEADS];
} prompt;

static struct row_place places[POSITIONS];
static uint32_t chosen[POSITIONS][LIMIT];

/* Each call takes the same memory. */
static struct entries blank_entries(void)
{
    static uint16_t memory[BLOCK_COUNT][KV_BLOCK_POSITIONS / RATIO * SIZE];
    static uint8_t *blocks[BLOCK_COUNT];
    memset(memory, 0xff, sizeof memory);
    for (size_t b = 0; b < BLOCK_COUNT; b++)
        blocks[b] = (uint8_t *)memory[2 * b % BLOCK_COUNT];
    return (struct entries){blocks, .ratio = RATIO, SIZE, KV_F16};
}

static void make_prompt(void)
{
    for (size_t i = 0; i < FLOATS_IN(prompt); i++)
        ((float *)&prompt)[i] = (float)(scramble(i) % 5) - 2;
    for (uint32_t p = 0; p < POSITIONS; p++)
        places[p].position = p;
}

TestSuite(textbook_entries, .init = make_prompt);

static void choose(void)
{
    static float scores[POSITIONS][2 * KV_BLOCK_POSITIONS];
    struct choosing choosing = {blank_entries(),   chosen[0], prompt.keys[0], prompt.queries[0][0],
                                prompt.weights[0], scores[0], places,         COUNT_OF(scores[0]),
                                POSITIONS,         HEADS,     LIMIT};
    struct backend *backend = open_backend("ref", 2);
    backend->ops->choose_entries(backend, &choosing);
    backend->ops->destroy(backend);
}

static double score_of(int row, int entry)
{
    double score = 0;
    for (int head = 0; head < HEADS; head++) {
        double product = 0;
        for (int d = 0; d < SIZE; d++)
            product += prompt.queries[row][head][d] * prompt.keys[entry * RATIO + RATIO - 1][d];
        score += prompt.weights[row][head] * fmax(product, 0);
    }
    return score;
}

Test(textbook_entries, an_entry_is_chosen_if_fewer_than_the_limit_beat_it)
{
    choose();
    for (int row = (LIMIT + 1) * RATIO - 1; row < POSITIONS; row++) {
        double scores[POSITIONS / RATIO];
        uint32_t expected[POSITIONS / RATIO];
        int seen = (row + 1) / RATIO, listed = 0;
        for (int entry = 0; entry < seen; entry++)
            scores[entry] = score_of(row, entry);
        for (int entry = 0; entry < seen; entry++) {
            int beaten_by = 0;
            for (int other = 0; other < seen; other++)
                beaten_by += scores[other] > scores[entry] || (scores[other] == scores[entry] && other < entry);
            if (beaten_by < LIMIT)
                expected[listed++] = entry;
        }
        cr_assert(memcmp(chosen[row], expected, sizeof chosen[row]) == 0, "row %d", row);
    }
}

Test(textbook_entries, a_faulty_key_marks_the_rows_that_see_it)
{
    enum { FAULT = 50 * RATIO - 1 };
    prompt.keys[FAULT][3] = NAN;
    choose();
    for (int row = 0; row < POSITIONS; row++)
        cr_assert_eq(chosen[row][0] == FAULTY_ENTRY, row >= FAULT, "row %d", row);
}

enum { WINDOW = 50, ROW_BLOCKS = 2 };

/* Lists the positions whose keys a row is to get, and returns their number. */
static uint32_t positions_seen(int row, int *positions)
{
    uint32_t count = 0;
    for (int i = 0, seen = (row + 1) / RATIO; i < MIN(seen, LIMIT); i++)
        positions[count++] = (seen > LIMIT ? (int)chosen[row][i] : i) * RATIO + RATIO - 1;
    for (int p = MAX(row + 1 - WINDOW, 0); p <= row; p++)
        positions[count++] = p;
    return count;
}

Test(textbook_entries, a_row_gathers_its_chosen_entries_and_then_its_window)
{
    static uint16_t ring[2][KV_BLOCK_POSITIONS][SIZE], room[ROW_BLOCKS * KV_BLOCK_POSITIONS][SIZE];
    choose();
    uint8_t *blocks[ROW_BLOCKS];
    struct row_place place;
    struct gathering gathering = {blank_entries(), {.ring = (uint8_t *)ring, COUNT_OF(ring), 1, SIZE, KV_F16},
                                  .limit = LIMIT,  WINDOW,
                                  .row_count = 1,  (uint8_t *)room,
                                  ROW_BLOCKS,      blocks,
                                  &place};
    struct backend *backend = open_backend("ref", 1);
    for (int row = 0; row < POSITIONS; row++) {
        gathering.chosen = chosen[row];
        gathering.places = places + row;
        backend->ops->store_entries(backend, &(struct storing){gathering.older, prompt.keys[row], places + row, 1});
        backend->ops->store_entries(backend, &(struct storing){gathering.recent, prompt.keys[row], places + row, 1});
        backend->ops->gather_entries(backend, &gathering);

        int positions[LIMIT + WINDOW];
        uint32_t count = positions_seen(row, positions);
        bool is_right = place.position + 1 == count && place.first_block == 0 && blocks[0] == (uint8_t *)room &&
                        blocks[1] == (uint8_t *)room[KV_BLOCK_POSITIONS];
        for (uint32_t i = 0; i < count * SIZE; i++)
            is_right &= half_to_float(room[i / SIZE][i % SIZE]) == prompt.keys[positions[i / SIZE]][i % SIZE];
        cr_assert(is_right, "row %d", row);
    }
    backend->ops->destroy(backend);
}
