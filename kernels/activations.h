/* How a gate acts on a value. activated() of formulas.h has the roundings. */
#pragma once

enum activation {
    ACTIVATION_SILU,    /* gate · σ(gate) · up */
    ACTIVATION_GELU,    /* the tanh approximation of GELU(gate), times up */
    ACTIVATION_CLAMPED, /* g · σ(1.702 g) · (u + 1), where g = min(gate, 7) and u is up, held within ±7 */
    ACTIVATION_BOUNDED, /* SiLU of min(gate, 10), times up, held within ±10 */
    ACTIVATION_SITU,    /* 4 tanh(gate / 4) · σ(gate) · 25 tanh(up / 25) */
    ACTIVATION_SIGMOID, /* σ(gate) · up */
};

enum { ACTIVATION_CLAMP = 7, ACTIVATION_BOUND = 10, SITU_GATE_CAP = 4, SITU_UP_CAP = 25 };
