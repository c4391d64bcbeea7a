#include <criterion/criterion.h>
#include <jansson.h>

#include "tests/support/runs.h"

#define PLAN(model, ...) SLUICE("plan", (model).text, "-t", "1", __VA_ARGS__)

static struct path sparse_model(const char *family, const char *preset)
{
    struct path path = scratch_path("m.gguf");
    struct outcome made = SLUICE("synth", family, "--preset", preset, "--vocab", "512", "--sparse", "--out", path.text);
    cr_assert_eq(made.exit_status, 0, "%s", made.err);
    return path;
}

Test(assume, machine_may_have_more_than_this_one)
{
    struct path model = sparse_model("qwen3moe", "tiny");
    struct outcome outcome = PLAN(model, "--assume", "ram=10T,vram=8G,drive=7G,drive=7G", "--json");
    cr_assert_eq(json_field(outcome, "assumed.ram_bytes"), 10240 * (double)GIB);
    cr_assert_eq(json_field(outcome, "ram.limit_bytes"), 9216 * (double)GIB);
    cr_assert_float_eq(json_field(outcome, "predicted.here.drive_bytes_s") / GIB, 14, 1e-3);
    json_t *plan = json_loads(outcome.out, 0, NULL);
    json_int_t limit_bytes, trunk_bytes;
    const char *kept;
    cr_assert(json_unpack(plan, "{s[{sI sI}!] s{s[s!]}}", "cards", "limit_bytes", &limit_bytes, "pinned_trunk_bytes",
                          &trunk_bytes, "assumed", "from_this_machine", &kept) == 0,
              "%s", outcome.out);
    cr_assert(limit_bytes == 8 * GIB - 128 * MIB && trunk_bytes > 0);
    cr_assert_str_eq(kept, "processor");
    json_decref(plan);
}

Test(assume, flags_bound_the_assumed_machine_and_the_rest_is_named)
{
    struct path model = sparse_model("qwen3moe", "tiny");
    struct outcome outcome =
        PLAN(model, "--assume", "RAM=1T", "--assume", "vram=24,vram=24", "--ram", "500G", "--vram", "2G");
    ASSERT_SAYS(outcome.out, "of 500.0 GiB allowed");
    cr_assert_eq(count_of(outcome.out, "of 2.0 GiB allowed"), 2);
    ASSERT_SAYS(outcome.out, "Still this machine's: the speed of the processor and its memory, the drives.");
    cr_assert_null(strstr(outcome.err, "skipped"), "%s", outcome.err);

    outcome = PLAN(model, "--assume", "ram=4M");
    cr_assert_eq(outcome.exit_status, 1);
    ASSERT_SAYS(outcome.err, "is too little");
    ASSERT_SAYS(outcome.err, "--assume");
}

Test(assume, a_config_file_for_this_machine_gives_way)
{
    struct path model = sparse_model("qwen3moe", "tiny");
    const char text[] = "ram = 1G\ngpu = off\nvram = 20G\ndrive = .\n";
    struct path config = scratch_file("sluice.conf", text, sizeof text - 1);
    struct outcome outcome = PLAN(model, "--config", config.text, "--assume", "ram=10T,vram=8G,drive=7G", "--json");
    cr_assert_eq(json_field(outcome, "ram.limit_bytes"), 9216 * (double)GIB);
    cr_assert_float_eq(json_field(outcome, "predicted.here.drive_bytes_s") / GIB, 7, 1e-3);
    ASSERT_SAYS(outcome.err, "Skipped --ram in ");
}

Test(assume, nonsense_and_clashes_are_refused_before_the_model_is_looked_for)
{
    static const char *const cases[][4] = {
        {"cpu=8", "--ctx", "64", "takes ram=SIZE, vram=SIZE, drive=RATE, machines=N and link=BITS, not \"cpu=8\""},
        {"ram", "--ctx", "64", "not \"ram\""},
        {"ram=", "--ctx", "64", "try ram=64G"},
        {"ram=0", "--ctx", "64", "try ram=64G"},
        {"vram=-1", "--ctx", "64", "try vram=8G"},
        {"drive=7000", "--ctx", "64", "A bare number is GiB"},
        {"ram=8G,ram=16G", "--ctx", "64", "twice"},
        {"vram=0,vram=8G", "--ctx", "64", "Leave out one"},
        {"ram=8G", "--ram", "9G", "--ram asks for 9.0 GiB, but --assume"},
        {"vram=8G", "--vram", "9G", "--vram asks for 9.0 GiB, but --assume"},
        {"vram=0", "--vram", "1G", "--vram asks for 1.0 GiB, but --assume"},
        {"vram=8G", "--gpu", "off", "unused"},
        {"vram=8G", "--gpu", "0", "cards of this machine"},
        {"drive=7G/s", "--drive", "/", "drives of this machine"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct outcome outcome = SLUICE("plan", "/absent.gguf", "--assume", cases[i][0], cases[i][1], cases[i][2]);
        cr_assert_eq(outcome.exit_status, 2, "%s", outcome.err);
        ASSERT_SAYS(outcome.err, cases[i][3]);
    }
}
