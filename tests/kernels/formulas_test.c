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

Test(formulas, swiglu_is_the_gate_times_its_sigmoid_times_up)
{
    for (int step = -300; step <= 300; step++) {
        float gate = (float)step / 7;
        double expected = gate / (1 + exp(-(double)gate)) * 3;
        cr_assert_leq(fabs(activated(ACTIVATION_SILU, gate, 3) - expected), 6e-7 * fabs(expected), "at %g", gate);
    }
    cr_assert_float_eq(activated(ACTIVATION_SILU, -1e4f, 3), 0, 1e-30);
}
