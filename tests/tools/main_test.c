#include <criterion/criterion.h>
#include <unistd.h>

#include "tests/support/command.h"

Test(main, help_and_version_go_to_standard_output)
{
    struct outcome outcome = SLUICE("--version");
    cr_assert_eq(outcome.exit_status, 0);
    ASSERT_SAYS(outcome.out, "sluice 0.1.0 (");
    outcome = SLUICE("run", "--help");
    cr_assert_eq(outcome.exit_status, 0);
    ASSERT_SAYS(outcome.out, "(default: the model's, or 0.8)");
    cr_assert_str_empty(outcome.err);
}

Test(main, wrong_usage_is_printed_once_without_control_characters)
{
    struct outcome outcome = SLUICE("\033[2J\xc2\x9b\n\xc3\xa9");
    cr_assert_eq(outcome.exit_status, 2);
    cr_assert_str_empty(outcome.out);
    cr_assert_str_eq(outcome.err,
                     "sluice: There is no command \"?[2J??\n\xc3\xa9\". `sluice --help` lists the commands.\n");
}

static void make_output_unwritable(void)
{
    dup2(STDIN_FILENO, STDOUT_FILENO);
}

Test(main, lost_output_is_a_failure)
{
    struct outcome outcome = SLUICE_WITH(make_output_unwritable, "--help");
    cr_assert_eq(outcome.exit_status, 1);
    ASSERT_SAYS(outcome.err, "Cannot write to standard output");
}

Test(main, ollamas_commands_lead_to_ours)
{
    ASSERT_SAYS(SLUICE("ls").err, "Did you mean list?");
    ASSERT_SAYS(SLUICE("show", "m").err, "Did you mean plan?");
}
