#include <criterion/criterion.h>

#include "engine/trunk/quantize.h"
#include "io/base.h"
#include "kernels/unpack.h"

enum { WIDTH = 8192 };

/* The most relative error of bell-shaped weights: a little over what that many even steps can reach. */
static const struct bound {
    enum weight_type type;
    double error;
} bounds[] = {{TYPE_Q8_0, 0.006}, {TYPE_Q6_K, 0.019}, {TYPE_Q5_0, 0.043}, {TYPE_Q4_K, 0.075}};

static float values[WIDTH], widened[WIDTH];
static uint8_t row[2 * WIDTH];

static void draw(float deviation, float mean)
{
    for (uint64_t i = 0; i < WIDTH; i++) {
        float sum = -6;
        for (uint64_t j = 0; j < 12; j++)
            sum += (float)(scramble(12 * i + j) >> 40) * 0x1p-24f;
        values[i] = mean + deviation * sum;
    }
}

static double error_of(enum weight_type type)
{
    memset(row, 0xff, sizeof row);
    cr_assert(quantize_row(type, values, WIDTH, row));
    cr_assert_eq(row[type_bytes(type, WIDTH)], 0xff);
    type_widen(type, row, WIDTH, widened);
    double errors = 0, squares = 1e-60;
    for (size_t i = 0; i < WIDTH; i++) {
        errors += pow((double)widened[i] - values[i], 2);
        squares += pow(values[i], 2);
    }
    return sqrt(errors / squares);
}

Test(quantize, weights_of_any_size_and_mean_come_back_within_their_types_error)
{
    const float draws[][2] = {{0.02f, 0},     {0.001f, 0}, {3000, 0}, {0.02f, 0.1f},
                              {0.02f, -0.1f}, {0, 1},      {0, -1},   {0, 0}};
    for (size_t d = 0; d < COUNT_OF(draws); d++) {
        draw(draws[d][0], draws[d][1]);
        for (const struct bound *bound = bounds; bound < bounds + COUNT_OF(bounds); bound++) {
            double error = error_of(bound->type);
            cr_expect_leq(error, bound->error, "%s, draw %zu: %g", type_infos[bound->type].name, d, error);
        }
    }
}

Test(quantize, weights_too_small_for_a_scale_stay_small)
{
    for (int exponent = -140; exponent < -10; exponent += 5) {
        draw(ldexpf(1, exponent), 0);
        for (size_t b = 0; b < COUNT_OF(bounds); b++)
            cr_expect_leq(error_of(bounds[b].type), 1.001, "%s at 2^%d", type_infos[bounds[b].type].name, exponent);
    }
}

Test(quantize, what_no_block_can_hold_is_refused)
{
    const float strays[] = {NAN, INFINITY, -1e9f};
    for (size_t s = 0; s < COUNT_OF(strays); s++) {
        values[WIDTH - 1] = strays[s];
        for (size_t b = 0; b < COUNT_OF(bounds); b++)
            cr_assert_not(quantize_row(bounds[b].type, values, WIDTH, row));
    }
}
