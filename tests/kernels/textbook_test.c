/* The reference kernels against the mathematics in double precision, and the best kernels against them however the rows
 * are cut into batches. */
#include "tests/support/textbook.h"

#include "kernels/cpu/kernels.h"
#include "kernels/unpack.h"
#include "tests/support/trial.h"

/* Attention */

enum { POSITIONS = 300, HEADS = 6, KV_HEADS = 2, HEAD_SIZE = 48, LATENT_SIZE = 32, BLOCK_COUNT = 5, REACH = 90 };

static struct {
    float queries[POSITIONS][HEADS][HEAD_SIZE], sinks[HEADS];
    float keys[POSITIONS][KV_HEADS][HEAD_SIZE], values[POSITIONS][KV_HEADS][HEAD_SIZE];
    float relations[POSITIONS][HEADS][RELATION_SIZE], table[RELATION_SIZE][REACH];
} prompt;

static const struct attention variants[] = {
    {0},
    {.sinks = prompt.sinks},
    {.window = 70},
    {.window = 128, .sinks = prompt.sinks},
    {.latent_size = LATENT_SIZE},
    {.relation = {.table = prompt.table[0], REACH}},
};

#define SCORE_SCALE 1.5f

/* Keys and values are exact as halves. */
static void make_prompt(void)
{
    static uint16_t halves[2][FLOATS_IN(prompt.keys)];
    random_floats(1, (float *)prompt.queries, FLOATS_IN(prompt.queries));
    random_floats(2, prompt.sinks, HEADS);
    random_floats(4, (float *)prompt.relations, FLOATS_IN(prompt.relations));
    random_floats(5, (float *)prompt.table, FLOATS_IN(prompt.table));
    random_weights(3, TYPE_F16, halves, 2 * COUNT_OF(halves[0]));
    type_widen(TYPE_F16, halves[0], COUNT_OF(halves[0]), (float *)prompt.keys);
    type_widen(TYPE_F16, halves[1], COUNT_OF(halves[1]), (float *)prompt.values);
}

/* Returns the number of floats that it wrote. No batch goes beyond the end of a block. */
static size_t attend_in_batches(struct backend *backend, struct attention attention, uint32_t batch_rows, float *output)
{
    static uint16_t memory[BLOCK_COUNT][2 * KV_HEADS * KV_BLOCK_POSITIONS * HEAD_SIZE];
    memset(memory, 0xff, sizeof memory);
    uint8_t *blocks[1 + BLOCK_COUNT] = {NULL};
    for (size_t b = 0; b < BLOCK_COUNT; b++)
        blocks[1 + b] = (uint8_t *)memory[2 * b % BLOCK_COUNT];
    struct row_place places[POSITIONS];
    for (uint32_t p = 0; p < POSITIONS; p++)
        places[p] = (struct row_place){p, 1};

    size_t row_floats = HEADS * value_size_of(HEAD_SIZE, attention.latent_size);
    attention.blocks = blocks;
    attention.ring = (uint8_t *)memory;
    attention.head_count = HEADS;
    attention.kv_head_count = KV_HEADS;
    attention.head_size = HEAD_SIZE;
    attention.score_scale = SCORE_SCALE;
    for (uint32_t p = 0; p < POSITIONS; p += attention.row_count) {
        attention.row_count = MIN(MIN(batch_rows, POSITIONS - p), KV_BLOCK_POSITIONS - p % KV_BLOCK_POSITIONS);
        attention.output = output + p * row_floats;
        attention.queries = prompt.queries[p][0];
        attention.keys = prompt.keys[p][0];
        attention.values = prompt.values[p][0];
        attention.places = places + p;
        attention.relation.vectors = attention.relation.table ? prompt.relations[p][0] : NULL;
        backend->ops->attend(backend, &attention);
    }
    backend->ops->destroy(backend);
    return POSITIONS * row_floats;
}

/* The largest error of one head's output. */
static double softmax_error(const struct attention *variant, int row, int head, const float *outputs)
{
    int kv_head = head / (HEADS / KV_HEADS), value_size = variant->latent_size ? LATENT_SIZE : HEAD_SIZE;
    double sums[HEAD_SIZE] = {0}, total = variant->sinks ? exp((double)variant->sinks[head]) : 0, worst = 0;
    for (int p = row; p >= 0 && (!variant->window || row - p < (int)variant->window); p--) {
        double score = 0;
        for (int d = 0; d < HEAD_SIZE; d++)
            score += (double)prompt.queries[row][head][d] * prompt.keys[p][kv_head][d];
        score *= SCORE_SCALE;
        for (int j = 0; variant->relation.table && row - p < REACH && j < RELATION_SIZE; j++)
            score += (double)prompt.relations[row][head][j] * prompt.table[j][REACH - 1 - (row - p)];
        double weight = exp(score);
        total += weight;
        for (int d = 0; d < value_size; d++)
            sums[d] += weight * (variant->latent_size ? prompt.keys : prompt.values)[p][kv_head][d];
    }
    for (int d = 0; d < value_size; d++)
        worst = worse(worst, outputs[(row * HEADS + head) * value_size + d], sums[d] / total);
    return worst;
}

Test(textbook, attention_is_causal_softmax_with_any_sinks_window_relation_or_latent_values)
{
    static const double tolerances[] = {[KV_F16] = 3e-6, [KV_Q8] = 0.05};
    static float outputs[FLOATS_IN(prompt.queries)];
    make_prompt();
    for (size_t v = 0; v < COUNT_OF(variants); v++)
        for (struct attention variant = variants[v]; variant.kv_type < COUNT_OF(tolerances); variant.kv_type++) {
            attend_in_batches(open_backend("ref", 1), variant, POSITIONS, outputs);
            double worst = 0;
            for (int i = 0; i < POSITIONS * HEADS; i++)
                worst = fmax(worst, softmax_error(&variant, i / HEADS, i % HEADS, outputs));
            cr_assert_lt(worst, tolerances[variant.kv_type], "variant %zu is off by %g", v, worst);
        }
}

Test(textbook, attention_has_the_same_bits_in_any_batches)
{
    static float got[FLOATS_IN(prompt.queries)], expected[FLOATS_IN(prompt.queries)];
    make_prompt();
    for (size_t v = 0; v < COUNT_OF(variants); v++)
        for (struct attention variant = variants[v]; variant.kv_type < KV_TYPE_COUNT; variant.kv_type++) {
            size_t count = attend_in_batches(open_backend(NULL, 1), variant, 1, expected);
            for (uint32_t batch_rows = 7; batch_rows < POSITIONS; batch_rows *= 10) {
                attend_in_batches(open_backend(NULL, 3), variant, batch_rows, got);
                assert_same_floats(got, expected, count, "in batches");
            }
        }
}

/* The delta rule */

enum { ROWS = 41, KEY_HEADS = 2, VALUE_HEADS = 6, SIZE = 64, CHANNEL_LIMIT = 3 * VALUE_HEADS * SIZE };

static const struct delta_heads layouts[] = {
    {KEY_HEADS, VALUE_HEADS, SIZE, .keys_cycle = false},
    {KEY_HEADS, VALUE_HEADS, SIZE, .keys_cycle = true},
    {VALUE_HEADS, VALUE_HEADS, SIZE, .decay_floor = -5},
};

/* The first three have rows as long as a layout needs. */
static struct {
    float inputs[ROWS * CHANNEL_LIMIT], taps[DELTA_TAPS * CHANNEL_LIMIT], decays[ROWS * VALUE_HEADS * SIZE];
    float strengths[ROWS][VALUE_HEADS], decay_biases[VALUE_HEADS * SIZE];
} layer;

static const float rates[VALUE_HEADS] = {-0.001f, -0.02f, -0.1f, -0.5f, -2, -30};

struct delta_results {
    float outputs[ROWS][VALUE_HEADS][SIZE];
    float state[VALUE_HEADS * SIZE * SIZE + (DELTA_TAPS - 1) * CHANNEL_LIMIT];
};

static void recur_in_batches(struct backend *backend, struct delta_heads heads, uint32_t batch_rows,
                             struct delta_results *results)
{
    static float scratch[ROWS * 5 * VALUE_HEADS * SIZE];
    random_floats(1, (float *)&layer, FLOATS_IN(layer));
    memset(results, 0xff, sizeof *results);
    for (size_t row = 0; row < ROWS; row += batch_rows) {
        struct recurrence recurrence = {
            .output = results->outputs[row][0],
            .inputs = layer.inputs + row * delta_channels(heads),
            .scratch = scratch,
            .decays = layer.decays + row * delta_decay_count(heads),
            .strengths = layer.strengths[row],
            .taps = layer.taps,
            .rates = rates,
            .decay_biases = layer.decay_biases,
            .from = row > 0 ? results->state : NULL,
            .to = results->state,
            .row_count = MIN(batch_rows, ROWS - row),
            .heads = heads,
        };
        backend->ops->recur(backend, &recurrence);
    }
    backend->ops->destroy(backend);
}

/* Returns what L2 divides the head by. */
static double convolve_head(struct delta_heads heads, int row, int head, double vector[SIZE])
{
    int channels = (int)delta_channels(heads);
    double squares = 1e-6;
    for (int d = 0; d < SIZE; d++) {
        double sum = 0;
        for (int age = 0; age < DELTA_TAPS && age <= row; age++)
            sum += (double)layer.taps[(DELTA_TAPS - 1 - age) * channels + head * SIZE + d] *
                   layer.inputs[(row - age) * channels + head * SIZE + d];
        vector[d] = sum / (1 + exp(-sum));
        squares += vector[d] * vector[d];
    }
    return sqrt(squares);
}

/* Of row i of a head's S. */
static double retention_of(struct delta_heads heads, int row, int head, int i)
{
    int at = heads.decay_floor != 0 ? head * SIZE + i : head;
    double decay = (double)layer.decays[row * delta_decay_count(heads) + at] + layer.decay_biases[at];
    return exp(heads.decay_floor != 0 ? heads.decay_floor * sigmoid(-rates[head] * decay)
                                      : rates[head] * log1p(exp(decay)));
}

/* The largest error in one value head's outputs and in its last S. */
static double delta_error(struct delta_heads heads, int head, const struct delta_results *results)
{
    int key_count = (int)heads.key_count,
        key_head = heads.keys_cycle ? head % key_count : head * key_count / VALUE_HEADS;
    double matrix[SIZE][SIZE] = {0}, q[SIZE], k[SIZE], v[SIZE], alphas[SIZE], worst = 0;
    for (int row = 0; row < ROWS; row++) {
        double q_length = convolve_head(heads, row, key_head, q),
               k_length = convolve_head(heads, row, key_count + key_head, k);
        convolve_head(heads, row, 2 * key_count + head, v);
        for (int i = 0; i < SIZE; i++)
            alphas[i] = retention_of(heads, row, head, i);
        double beta = sigmoid(layer.strengths[row][head]);
        for (int j = 0; j < SIZE; j++) {
            double recalled = 0, output = 0;
            for (int i = 0; i < SIZE; i++) {
                matrix[i][j] *= alphas[i];
                recalled += matrix[i][j] * k[i] / k_length;
            }
            for (int i = 0; i < SIZE; i++) {
                matrix[i][j] += beta * k[i] / k_length * (v[j] - recalled);
                output += matrix[i][j] * q[i] / q_length / sqrt(SIZE);
            }
            worst = worse(worst, results->outputs[row][head][j], output);
        }
    }
    for (int i = 0; i < SIZE * SIZE; i++)
        worst = worse(worst, results->state[head * SIZE * SIZE + i], matrix[i / SIZE][i % SIZE]);
    return worst;
}

Test(textbook, recurrence_is_the_gated_delta_rule_with_either_order_of_heads_and_either_decay)
{
    static struct delta_results results;
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        recur_in_batches(open_backend("ref", 1), layouts[i], ROWS, &results);
        for (int head = 0; head < VALUE_HEADS; head++) {
            double worst = delta_error(layouts[i], head, &results);
            cr_assert_lt(worst, 1e-6, "layout %zu, head %d is off by %g", i, head, worst);
        }
    }
}

Test(textbook, recurrence_has_the_same_bits_in_any_batches)
{
    static struct delta_results got, expected;
    static const uint32_t batches[] = {1, 2, 3, 17, ROWS};
    for (const struct delta_heads *heads = layouts + 1; heads < layouts + COUNT_OF(layouts); heads++) {
        recur_in_batches(open_backend("ref", 1), *heads, ROWS, &expected);
        for (size_t i = 0; i < COUNT_OF(batches); i++) {
            recur_in_batches(open_backend(NULL, 1 + i), *heads, batches[i], &got);
            assert_same_floats((float *)&got, (float *)&expected, FLOATS_IN(got), "in batches");
        }
    }
}

/* Products */

Test(textbook, transposed_product_sums_down_the_columns)
{
    enum { DEPTH = 32, WIDTH = 48, TOKENS = 150, STRIDE = WIDTH + 1 };
    static float weights[DEPTH][WIDTH], inputs[TOKENS][DEPTH], outputs[TOKENS][STRIDE];
    random_floats(1, (float *)weights, FLOATS_IN(weights));
    random_floats(2, (float *)inputs, FLOATS_IN(inputs));
    uint32_t picks[TOKENS];
    for (uint32_t t = 0; t < TOKENS; t++)
        picks[t] = scramble(t) % TOKENS;
    struct product product = {
        .weights = {weights, TYPE_F32, DEPTH, WIDTH, .row_bytes = sizeof weights[0]},
        .input = {{inputs}, TOKENS, DEPTH},
        .picks = picks,
        .token_count = TOKENS,
        .output = (float *)outputs,
        .output_stride = STRIDE,
    };
    struct backend *backend = open_backend("ref", 2);
    backend->ops->multiply_transposed(backend, &product, 1);
    backend->ops->destroy(backend);

    double worst = 0;
    for (int t = 0; t < TOKENS; t++)
        for (int c = 0; c < WIDTH; c++) {
            double sum = 0;
            for (int r = 0; r < DEPTH; r++)
                sum += (double)inputs[picks[t]][r] * weights[r][c];
            worst = worse(worst, outputs[t][c], sum);
        }
    cr_assert_lt(worst, 3e-6, "off by %g", worst);
}
