/* The reference's operations on rows and channels against the mathematics in double precision. */
#include "tests/support/textbook.h"

static struct backend *reference;

static void open_reference(void)
{
    reference = open_backend("ref", 1);
}

static void close_reference(void)
{
    reference->ops->destroy(reference);
}

TestSuite(textbook_rows, .init = open_reference, .fini = close_reference);

enum { ROWS = 23, SIZE = 2 * CHANNEL_UNIT, BATCH_ROWS = 5 };

Test(textbook_rows, convolution_adds_four_taps_across_batches)
{
    float inputs[ROWS][SIZE], rows[ROWS][SIZE], taps[CONVOLUTION_TAPS][SIZE], state[CONVOLUTION_TAPS - 1][SIZE];
    random_floats(1, (float *)inputs, FLOATS_IN(inputs));
    random_floats(2, (float *)taps, FLOATS_IN(taps));
    memcpy(rows, inputs, sizeof rows);
    for (uint32_t row = 0; row < ROWS; row += BATCH_ROWS)
        reference->ops->convolve(reference, &(struct convolution){rows[row], taps[0], row ? state[0] : NULL, state[0],
                                                                  MIN(BATCH_ROWS, ROWS - row), SIZE});
    double worst = 0;
    for (int row = 0; row < ROWS; row++)
        for (int c = 0; c < SIZE; c++) {
            double sum = inputs[row][c];
            for (int age = 0; age < CONVOLUTION_TAPS && age <= row; age++)
                sum += (double)taps[CONVOLUTION_TAPS - 1 - age][c] * inputs[row - age][c];
            worst = worse(worst, rows[row][c], sum);
        }
    cr_assert_lt(worst, 1e-6, "off by %g", worst);
}

enum { RATIO = 4 };

static struct {
    float values[ROWS * 2 * SIZE], gates[ROWS * 2 * SIZE], biases[RATIO * 2 * SIZE];
} pooled;

/* Of the group that ends in that row. */
static double pooled_channel(int width, int row, int channel)
{
    double total = 0, sum = 0;
    for (int age = 0; age < RATIO * width / SIZE && age <= row; age++) {
        int p = row - age, at = age < RATIO ? width - SIZE + channel : channel;
        double weight = exp((double)pooled.gates[p * width + at] + pooled.biases[p % RATIO * width + at]);
        total += weight;
        sum += weight * pooled.values[p * width + at];
    }
    return sum / total;
}

Test(textbook_rows, pooling_is_a_softmax_over_each_group_and_any_overlap)
{
    float outputs[ROWS][SIZE], state[POOL_STATE_ROWS * 2 * SIZE];
    random_floats(1, (float *)&pooled, FLOATS_IN(pooled));
    for (int width = SIZE; width <= 2 * SIZE; width += SIZE) {
        for (size_t row = 0; row < ROWS; row += BATCH_ROWS)
            reference->ops->pool(reference,
                                 &(struct pooling){outputs[row], pooled.values + row * width,
                                                   pooled.gates + row * width, pooled.biases, row ? state : NULL, state,
                                                   row, MIN(BATCH_ROWS, ROWS - row), RATIO, SIZE, width});
        double worst = 0;
        for (int row = 0; row < ROWS; row++)
            for (int c = 0; c < SIZE; c++)
                worst = worse(worst, outputs[row][c], (row + 1) % RATIO ? 0 : pooled_channel(width, row, c));
        cr_assert_lt(worst, 1e-6, "a width of %d is off by %g", width, worst);
    }
}

Test(textbook_rows, standardizing_is_layer_normalisation)
{
    float inputs[3][SIZE], row[SIZE];
    random_floats(1, (float *)inputs, FLOATS_IN(inputs));
    memcpy(row, inputs[0], sizeof row);
    reference->ops->standardize(reference, &(struct standardizing){row, inputs[1], inputs[2], 1, SIZE, 0.1f});
    double mean = 0, mean_square = 0, worst = 0;
    for (int i = 0; i < SIZE; i++) {
        mean += (double)inputs[0][i] / SIZE;
        mean_square += (double)inputs[0][i] * inputs[0][i] / SIZE;
    }
    for (int i = 0; i < SIZE; i++)
        worst = worse(worst, row[i],
                      (inputs[0][i] - mean) / sqrt(mean_square - mean * mean + 0.1) * inputs[1][i] + inputs[2][i]);
    cr_assert_lt(worst, 1e-6, "off by %g", worst);
}

enum { STREAMS = 4 };

Test(textbook_rows, streams_without_biases_get_a_softmax_over_the_live_ones)
{
    static const float logits[STREAMS] = {1, -2, 0.5f, 9};
    struct share shares[STREAMS - 1];
    reference->ops->weigh_streams(
        reference, &(struct stream_weighing){shares, .logits = logits, .row_count = 1, STREAMS, STREAMS - 1});
    for (uint32_t i = 0; i < COUNT_OF(shares); i++) {
        cr_assert_eq(shares[i].part, i);
        cr_assert_float_eq(shares[i].weight, exp((double)logits[i]) / (exp(1) + exp(-2) + exp(0.5)), 1e-6);
    }
}

/* Sinkhorn's limit is the one square whose lines add up to 1, and which is exp(logit) times a factor for each line. */
Test(textbook_rows, shares_between_streams_are_the_balanced_exponentials)
{
    static const float scales[] = {0.7f, -1.2f, 0.9f};
    float logits[2 + STREAMS][STREAMS], biases[2 + STREAMS][STREAMS];
    struct share inward[STREAMS], outward[STREAMS][STREAMS + 1];
    random_floats(1, (float *)logits, FLOATS_IN(logits));
    random_floats(2, (float *)biases, FLOATS_IN(biases));
    reference->ops->weigh_streams(reference, &(struct stream_weighing){inward, outward[0], logits[0], biases[0], scales,
                                                                       1, STREAMS, STREAMS, 50, 0});
    double factors[STREAMS][STREAMS], worst = 0;
    for (int to = 0; to < STREAMS; to++) {
        double taken = 0, given = 0;
        for (int from = 0; from < STREAMS; from++) {
            cr_assert_eq(outward[to][from].part, (uint32_t)from);
            taken += outward[to][from].weight;
            given += outward[from][to].weight;
            factors[to][from] =
                outward[to][from].weight / exp((double)logits[2 + from][to] * scales[2] + biases[2 + from][to]);
            worst = worse(worst, factors[to][from] * factors[0][0] / (factors[to][0] * factors[0][from]), 1);
        }
        worst = worse(worse(worst, taken, 1), given, 1);
        worst = worse(worst, inward[to].weight, sigmoid((double)logits[0][to] * scales[0] + biases[0][to]));
        worst =
            worse(worst, outward[to][STREAMS].weight, 2 * sigmoid((double)logits[1][to] * scales[1] + biases[1][to]));
        cr_assert_eq(outward[to][STREAMS].part, STREAMS);
    }
    cr_assert_lt(worst, 5e-6, "off by %g", worst);
}

Test(textbook_rows, told_experts_and_rivals_share_the_scale_by_their_roots)
{
    static const float logits[] = {3, -1, 0.2f, 2, 0.7f}; /* the last is the rival's */
    static const int weighed[] = {2, 1, 4};
    uint32_t choices[] = {2, 1};
    struct share shares[3];
    float ratings[4];
    struct router router = {
        choices, shares,           logits,       .ratings = ratings, .row_count = 1,      4,         2,
        3,       .rival_count = 1, RATE_BY_ROOT, .is_told = true,    .renormalize = true, .scale = 8};
    reference->ops->route(reference, &router);
    double roots[3], total = 0;
    for (int i = 0; i < 3; i++)
        total += roots[i] = sqrt(log1p(exp((double)logits[weighed[i]])));
    cr_assert(choices[0] == 2 && choices[1] == 1);
    for (uint32_t i = 0; i < 3; i++) {
        cr_assert_eq(shares[i].part, i);
        cr_assert_float_eq(shares[i].weight, 8 * roots[i] / total, 2e-6);
    }
}
