/* The static arm64 program: `kernels-test SUITE/NAME` runs one test of tests/kernels, and exits with 0 if it passes. */
#include <stdarg.h>
#include <stdio.h>

#include "io/log.h"
#include "io/numa.h"
#include "tests/kernels/neon/criterion/criterion.h"

static struct {
    const char *name;
    void (*run)(void);
} tests[64];
static size_t test_count;

void offer_test(const char *name, void (*test)(void))
{
    cr_assert(test_count < COUNT_OF(tests), "There is no room for %s.", name);
    tests[test_count].name = name;
    tests[test_count++].run = test;
}

void fail_test(const char *file, int line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s:%d: ", file, line);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    exit(EXIT_FAILURE);
}

/* The real ones need utf8proc and libnuma. The kernels log only when they fall back to plain C. */
void log_line(const char *format, ...)
{
    cr_assert_fail("The kernels logged: %s", format);
}

void numa_place_thread(struct numa_choice choice, unsigned member, unsigned member_count)
{
    (void)choice, (void)member, (void)member_count;
}

int main(int argc, char **argv)
{
    for (size_t i = 0; argc == 2 && i < test_count; i++)
        if (strcmp(argv[1], tests[i].name) == 0) {
            tests[i].run();
            return EXIT_SUCCESS;
        }
    cr_assert_fail("Name one test, as SUITE/NAME.");
}
