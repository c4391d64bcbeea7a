#include <criterion/criterion.h>

#include "io/base.h"
#include "kernels/formulas.h"

enum { HALF_SIGN = 0x8000, HALF_INFINITY = 0x7c00 };

static double relative_error(float x)
{
    double error = fabs(exponential(x) / exp((double)x) - 1);
    return isnan(error) ? INFINITY : error;
}

Test(formulas, exponential_is_within_three_parts_in_ten_million)
{
    double worst = fmax(relative_error(EXP_LOWEST), relative_error(EXP_HIGHEST));
    for (uint32_t bits = float_bits(0x1p-30f); bits < float_bits(EXP_HIGHEST); bits += 251) {
        float x = float_from_bits(bits);
        worst = fmax(worst, fmax(relative_error(x), relative_error(fmaxf(-x, EXP_LOWEST))));
    }
    cr_assert_lt(worst, 3e-7, "off by %g", worst);
}

Test(formulas, exponential_saturates_and_keeps_nan)
{
    cr_assert_eq(exponential(0), 1);
    cr_assert_eq(exponential(nextafterf(EXP_LOWEST, -INFINITY)), 0);
    cr_assert_eq(exponential(-INFINITY), 0);
    cr_assert_eq(exponential(INFINITY), exponential(EXP_HIGHEST));
    cr_assert(isnan(exponential(NAN)));
}

/* By IEEE 754's definition. It gives 2^16 for infinity, which is where rounding takes infinity to be. */
static float half_magnitude(unsigned half)
{
    int exponent = (int)(half >> 10), fraction = (int)(half & 1023);
    return exponent == 0 ? ldexpf((float)fraction, -24) : ldexpf((float)(1024 + fraction), exponent - 25);
}

Test(formulas, every_half_widens_exactly)
{
    for (unsigned half = 0; half <= UINT16_MAX; half++) {
        unsigned rest = half & ~HALF_SIGN;
        float got = half_to_float(half), magnitude = rest == HALF_INFINITY ? INFINITY : half_magnitude(rest);
        if (rest > HALF_INFINITY ? !isnan(got) : float_bits(got) != float_bits(half == rest ? magnitude : -magnitude))
            cr_assert_fail("%#x became %a", half, got);
    }
}

static void expect_half(float magnitude, unsigned half)
{
    if (float_to_half(magnitude) != half || float_to_half(-magnitude) != (half | HALF_SIGN))
        cr_assert_fail("%a became %#x, not %#x", magnitude, float_to_half(magnitude), half);
}

Test(formulas, floats_round_to_the_nearest_half_and_ties_to_even)
{
    for (unsigned half = 0; half < HALF_INFINITY; half++) {
        float tie = (half_magnitude(half) + half_magnitude(half + 1)) / 2;
        expect_half(half_magnitude(half), half);
        expect_half(nextafterf(tie, 0), half);
        expect_half(tie, half + half % 2);
        expect_half(nextafterf(tie, INFINITY), half + 1);
    }
    expect_half(1e30f, HALF_INFINITY);
    expect_half(INFINITY, HALF_INFINITY);
    cr_assert(isnan(half_to_float(float_to_half(NAN))));
}

static double textbook_activation(enum activation activation, double gate, double up)
{
    switch (activation) {
    case ACTIVATION_GELU:
        return gate / 2 * (1 + tanh(sqrt(2 / M_PI) * (gate + 0.044715 * pow(gate, 3)))) * up;
    case ACTIVATION_CLAMPED:
        return fmin(gate, 7) / (1 + exp(-1.702 * fmin(gate, 7))) * (fmax(-7, fmin(up, 7)) + 1);
    case ACTIVATION_BOUNDED:
        return fmin(gate, 10) / (1 + exp(-fmin(gate, 10))) * fmax(-10, fmin(up, 10));
    case ACTIVATION_SITU:
        return 4 * tanh(gate / 4) / (1 + exp(-gate)) * 25 * tanh(up / 25);
    case ACTIVATION_SIGMOID:
        return up / (1 + exp(-gate));
    default:
        return gate / (1 + exp(-gate)) * up;
    }
}

Test(formulas, activations_are_those_of_the_textbook_and_keep_nan)
{
    for (enum activation activation = 0; activation <= ACTIVATION_SIGMOID; activation++) {
        double slack = activation == ACTIVATION_SITU ? 3e-7 * SITU_GATE_CAP * SITU_UP_CAP : 1e-7; /* see capped() */
        for (int step = -300; step <= 300; step++) {
            float gate = (float)step / 7, up = (float)(step * step % 23) - 11;
            double expected = textbook_activation(activation, gate, up);
            cr_assert_leq(fabs(activated(activation, gate, up) - expected), 6e-7 * fabs(expected) + slack,
                          "number %d at %g", activation, gate);
        }
        cr_assert_float_eq(activated(activation, -1e4f, 3), 0, 1e-30);
        cr_assert(isnan(activated(activation, NAN, 1)) && isnan(activated(activation, 1, NAN)));
    }
}

Test(formulas, cap_is_a_scaled_tanh_that_hides_no_fault)
{
    for (int step = -30000; step <= 30000; step++) {
        float value = (float)step / 70;
        if (!(fabs(capped(value, 30) - 30 * tanh(value / 30.0)) < 30 * 3e-7))
            cr_assert_fail("%g gives %g", value, capped(value, 30));
    }
    cr_assert(capped(1e38f, 30) == 30 && capped(-1e38f, 30) == -30);
    cr_assert(capped(INFINITY, 30) == INFINITY && capped(-INFINITY, 30) == -INFINITY && isnan(capped(NAN, 30)));
}

Test(formulas, softplus_is_within_five_parts_in_ten_million)
{
    for (int step = -80000; step <= 100000; step++) {
        float x = (float)step / 1000;
        if (!(fabs(softplus(x) / log1p(exp((double)x)) - 1) < 5e-7))
            cr_assert_fail("%g gives %g", x, softplus(x));
    }
    cr_assert(softplus(-INFINITY) == 0 && softplus(1e30f) == 1e30f && isnan(softplus(NAN)));
}
