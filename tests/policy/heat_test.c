#include "policy/heat.h"

#include <criterion/criterion.h>

Test(heat, follows_recent_tokens_however_they_are_batched)
{
    enum { TOKENS = 400 };
    float shares[2][3] = {{0, 0, 1}, {0, 0, 1}};
    struct heat heat = {3, 1, shares[0]};
    uint32_t choices[TOKENS];
    for (uint32_t t = 0; t < TOKENS; t++) {
        choices[t] = t % 4 == 0;
        heat_note(&heat, 0, &choices[t], 1);
    }
    heat_note(&heat, 1, choices, TOKENS);
    for (int layer = 0; layer < 2; layer++)
        for (int expert = 0; expert < 3; expert++)
            cr_expect_float_eq(shares[layer][expert], ((float[]){0.75f, 0.25f, 0})[expert], 0.02);
}
