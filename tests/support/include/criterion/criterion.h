/* Criterion, with shorter assertions. Its own spell out the whole report wherever they stand, for the case that they
 * pass as well: the analyzer's paths multiply at each, and use up its allowance. These make one call if they fail. So
 * --full-stats lists no assertion that passed. */
#pragma once
#pragma GCC system_header

#include_next <criterion/criterion.h>

/* Frees `standard`, which stands in for a message that is empty. `format` starts with a space that is left out. */
void report_failed_assertion(const char *file, unsigned line, char *standard, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* A release that works differently keeps its own. */
#if defined(cr_assert_impl) && defined(CR_TRANSLATE_DEF_MSG_)
#define REPORT_FAILED_ASSERTION(...)                                                \
    report_failed_assertion(__FILE__, __LINE__, CR_TRANSLATE_DEF_MSG_(__VA_ARGS__), \
                            " " CR_VA_TAIL(CR_VA_TAIL(__VA_ARGS__)))

#undef cr_assert_impl
#define cr_assert_impl(fail, condition, ...)                  \
    do {                                                      \
        if (condition) {                                      \
            cri_asserts_passed_incr();                        \
        } else {                                              \
            REPORT_FAILED_ASSERTION(CR_VA_TAIL(__VA_ARGS__)); \
            fail();                                           \
        }                                                     \
    } while (0)
#endif
