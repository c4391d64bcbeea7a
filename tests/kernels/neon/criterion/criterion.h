/* As much of Criterion as the kernels' tests use, for a static arm64 program where no arm64 libraries are at hand. */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "io/base.h"

void offer_test(const char *name, void (*test)(void));

/* Ends the program with a message. */
_Noreturn void fail_test(const char *file, int line, const char *format, ...) PRINTF_LIKE(3);

#define Test(suite, name)                                                 \
    static void suite##_##name(void);                                     \
    __attribute__((constructor)) static void offer_##suite##_##name(void) \
    {                                                                     \
        offer_test(#suite "/" #name, suite##_##name);                     \
    }                                                                     \
    static void suite##_##name(void)

#define cr_assert_fail(...) fail_test(__FILE__, __LINE__, "Failed. " __VA_ARGS__)
#define cr_assert(condition, ...) ((condition) ? (void)0 : cr_assert_fail(__VA_ARGS__))
#define cr_assert_eq(a, b, ...) cr_assert((a) == (b), __VA_ARGS__)
#define cr_assert_neq(a, b, ...) cr_assert((a) != (b), __VA_ARGS__)
#define cr_assert_leq(a, b, ...) cr_assert((a) <= (b), __VA_ARGS__)

/* The emulated processor has all that a test could ask for. */
#define cr_skip_test cr_assert_fail
