/* How a gate acts on a value. activated() of formulas.h has the roundings. */
#pragma once

enum activation {
    ACTIVATION_SILU,    /* gate · σ(gate) · up */
    ACTIVATION_GELU,    /* the tanh approximation of GELU(gate), times up */
    ACTIVATION_CLAMPED, /* g · σ(1.702 g) · (u + 1), where g = min(gate, 7) and u is up, held within ±7 */
    ACTIVATION_SIGMOID, /* σ(gate) · up */
};

enum { ACTIVATION_CLAMP = 7 };
