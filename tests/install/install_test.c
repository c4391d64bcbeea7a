#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/command.h"
#include "tests/support/models.h"

/* Runs commands that must succeed. `staged TARGET` is make's, into $STAGE, and never builds. */
static struct outcome shell(const char *commands)
{
    setenv("BUILT", build_path(".").text, 1);
    setenv("HERE", scratch_path(".").text, 1);
    const char *frame =
        "unset MAKEFLAGS LIBDIR SYSCONFDIR; STAGE=$HERE/stage; TOP=$STAGE/usr/local\n"
        "staged() { make -s -o all CUDA=off BUILD=\"$BUILT\" DESTDIR=\"$STAGE\" PREFIX=/usr/local \"$@\"; }\n"
        "eval \"$0\"";
    struct outcome outcome = run_program((const char *[]){"/bin/sh", "-ec", frame, commands, NULL}, NULL);
    cr_assert_eq(outcome.exit_status, 0, "%s\n%s%s", commands, outcome.out, outcome.err);
    return outcome;
}

Test(install, libraries_show_the_names_of_the_header_and_no_others)
{
    struct outcome declared =
        shell("${CC:-cc} -E -P engine/sluice.h | grep -o 'sluice_[a-z0-9_]*(' | tr -d '(' | sort");
    ASSERT_SAYS(declared.out, "sluice_open\n");
    struct outcome shared = shell("nm -D --defined-only \"$BUILT/lib/libsluice.so\" | awk '{ print $3 }' | sort");
    struct outcome fixed = shell("nm -g --defined-only \"$BUILT/lib/libsluice.a\" | awk 'NF == 3 { print $3 }' | sort");
    cr_assert_str_eq(shared.out, declared.out);
    cr_assert_str_eq(fixed.out, declared.out);
}

Test(install, example_builds_through_pkg_config_with_either_library)
{
    setenv("MODEL", synth_model("llama", "Q8_0", "model.gguf", 1).text, 1);
    shell("staged install\n"
          "export PKG_CONFIG_PATH=$TOP/lib/pkgconfig\n"
          "flags() { pkg-config --define-variable=prefix=\"$TOP\" --cflags --libs \"$@\" sluice; }\n"
          "${CC:-cc} examples/complete.c $(flags) -o \"$HERE/shared\"\n"
          "${CC:-cc} examples/complete.c -l:libsluice.a -Wl,--as-needed $(flags --static) -o \"$HERE/static\"");
    ASSERT_SAYS(shell("readelf -d \"$HERE/shared\"").out, "[libsluice.so.0]");

    struct outcome shared = shell("LD_LIBRARY_PATH=$TOP/lib \"$HERE/shared\" \"$MODEL\" '1, 2, 3'");
    struct outcome fixed = shell("\"$HERE/static\" \"$MODEL\" '1, 2, 3'");
    cr_assert_gt(strlen(shared.out), 1);
    cr_assert_str_eq(shared.out, fixed.out);
    cr_assert_null(strstr(shell("readelf -d \"$HERE/static\"").out, "libsluice"));
}

Test(install, uninstall_leaves_nothing)
{
    ASSERT_SAYS(shell("staged install; \"$TOP/bin/sluice\" --version").out, SLUICE("--version").out);
    ASSERT_SAYS(shell("cat \"$TOP/lib/systemd/system/sluice.service\"").out,
                "\"/usr/local/bin/sluice\" serve --config \"/etc/sluice/sluice.conf\"");
    cr_assert_str_empty(shell("staged uninstall >&2; cd \"$STAGE\"; find . ! -type d -o -name '*sluice*'").out);
}

Test(install, edited_settings_outlive_install_and_uninstall)
{
    const char settings[] = "model = /srv/models/mine.gguf\n";
    scratch_file("stage/etc/sluice/sluice.conf", settings, strlen(settings));
    ASSERT_SAYS(shell("staged install; staged uninstall").out, "Kept your settings");
    cr_assert_str_eq(shell("cat \"$STAGE/etc/sluice/sluice.conf\"").out, settings);
}

Test(install, relative_prefix_is_refused_before_anything_is_written)
{
    ASSERT_SAYS(shell("! staged install PREFIX=local && test ! -e \"$STAGE\"").err, "is not an absolute path");
}
