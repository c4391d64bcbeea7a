#include <criterion/criterion.h>

#include "engine/format/paths.h"
#include "tests/support/command.h"
#include "tools/options.h"

static void require(const char *program)
{
    if (run_program((const char *[]){program, "--version", NULL}, NULL).exit_status == 127)
        cr_skip_test("%s is not installed", program);
}

Test(manual, page_is_clean_and_has_every_command_and_flag)
{
    require("groff");
    struct path page = build_path("manual/sluice.1");
    struct outcome outcome =
        run_program((const char *[]){"groff", "-man", "-ww", "-Tascii", "-P-cbou", page.text, NULL}, NULL);
    cr_assert_eq(outcome.exit_status, 0);
    cr_assert_str_empty(outcome.err);
    for (enum command_id id = 0; id < COMMAND_COUNT; id++)
        ASSERT_SAYS(outcome.out, path_format("\n   sluice %s", command_table[id].name).text);
    for (const struct flag *flag = flag_table; flag < flag_table + flag_count; flag++)
        ASSERT_SAYS(outcome.out, flag->value_name ? path_format(" --%s %s", flag->name, flag->value_name).text
                                                  : path_format(" --%s", flag->name).text);
    const char *ram = strstr(outcome.out, "--ram SIZE");
    cr_assert(ram && !strstr(ram + 1, "--ram SIZE"));
}

static void check_completion(const char *shell)
{
    static const char *const cases[][2] = {
        {"sluice perp", "<perplexity>"},
        {"sluice help tok", "<help><tokenize>"},
        {"sluice serve m --verb", "<serve><m><--verbose>"},
        {"sluice plan m --verb", "<plan><m><--verb>"},
        {"sluice run m --io u", "<run><m><--io><uring>"},
        {"sluice run m --gpu=o", "<run><m><--gpu=off>"},
        {"sluice replay t --policy b", "<replay><t><--policy><belady>"},
        {"sluice run m -f my\\ t", "<run><m><-f><my text.txt>"},
        {"sluice run m --config=\"my t", "<run><m><--config=my text.txt>"},
        {"sluice run m -p my\\ t", "<run><m><-p><my t>"},
        {"sluice run m --drive my", "<run><m><--drive><my drive"},
        {"sluice run --ram=8G -t 2 my\\ drive/a", "<run><--ram=8G><-t><2><my drive/a model.gguf>"},
        {"sluice chat own", "<chat><owner/pulled>"},
        {"sluice chat -m oth", "<chat><-m><other/cached>"},
        {"sluice synth mix", "<synth><mixtral>"},
    };
    require("zsh"); /* which does the typing */
    scratch_file("home/my text.txt", "", 0);
    scratch_file("home/my drive/a model.gguf", "", 0);
    scratch_file("home/.local/share/sluice/models/owner/pulled/model.gguf", "", 0);
    scratch_file("home/.cache/huggingface/hub/models--other--cached/refs/main", "", 0);
    struct path script = source_path("tests/tools/complete.zsh"), manual = build_path("manual");
    struct path home = scratch_path("home");
    const char *argv[7 + COUNT_OF(cases)] = {"zsh", "-f", script.text, shell, manual.text, home.text};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        argv[6 + i] = cases[i][0];
    struct outcome outcome = run_program(argv, NULL);
    char *rest = outcome.out;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *line = strsep(&rest, "\n");
        cr_assert(line && has_prefix(line, cases[i][1]), "%s gave %s %s", cases[i][0], line, outcome.err);
    }
}

Test(manual, bash_completes_commands_flags_choices_paths_and_models, .timeout = 60)
{
    check_completion("bash");
}

Test(manual, zsh_completes_commands_flags_choices_paths_and_models, .timeout = 60)
{
    check_completion("zsh");
}
