/* Runs the NEON tests of tests/kernels under qemu, from the program that mk/neon.mk builds. */
#include <criterion/criterion.h>
#include <unistd.h>

#include "tests/support/command.h"

#ifndef __aarch64__
static void emulate(const char *test)
{
    struct path program = build_path("arm64/kernels-test");
    if (access(program.text, X_OK) != 0)
        cr_skip_test("needs gcc-aarch64-linux-gnu and libc6-dev-arm64-cross, and a build without SANITIZE=1");
    if (run_program((const char *[]){"qemu-aarch64", "--version", NULL}, NULL).exit_status != 0)
        cr_skip_test("needs qemu-aarch64");
    /* It has dot products and little more, so a newer instruction would fault. */
    const char *argv[] = {"qemu-aarch64", "-cpu", "cortex-a76", program.text, test, NULL};
    struct outcome outcome = run_program(argv, NULL);
    cr_assert_eq(outcome.exit_status, 0, "exit status %d: %s", outcome.exit_status, outcome.err);
}

Test(emulated_neon, products_give_the_bits_of_ref)
{
    emulate("products/neon_gives_the_bits_of_ref");
}

Test(emulated_neon, vectors_give_the_reference_bits)
{
    emulate("vectors/neon_gives_the_reference_bits");
}
#endif
