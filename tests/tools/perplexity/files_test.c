/* The text and the saved run, good and bad. */
#include <glob.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "io/little_endian.h"
#include "tests/support/stored.h"
#include "tests/tools/perplexity/rig.h"
#include "tools/synth/synth.h"

#define TEXT "A sluice gate\nholds back the water of a mill pond."

static struct path model, text, fixture, saved;
static uint8_t bytes[1 << 16];

/* The fixture is `perplexity -c 8 --chunks 2 --save` of these. */
static void write_inputs(void)
{
    model = synth_model("llama", "F32", "m.gguf", 1);
    text = scratch_file("t.txt", TEXT, strlen(TEXT));
    fixture = source_path("tests/stored/fixtures/version-1.logits");
    saved = scratch_path("m.logits");
}

TestSuite(files, .init = write_inputs);

static struct outcome against_bytes(size_t size)
{
    return SCORE(model, text, "-c", "8", "--against", scratch_file("copy.logits", bytes, size).text);
}

static void assert_no_temporary_file(void)
{
    glob_t found;
    cr_assert_eq(glob(scratch_path("*.tmp").text, 0, NULL, &found), GLOB_NOMATCH);
}

Test(files, a_run_of_version_1_is_read_and_bounds_the_chunks)
{
    struct outcome outcome = SCORE(model, text, "-c", "8", "--against", fixture.text);
    cr_assert_lt(json_field(outcome, "against.kl_max"), 1e-5);
    cr_assert_float_eq(json_field(outcome, "against.ratio"), 1, 1e-3);
    cr_assert(json_field(outcome, "chunks") == 2 && json_field(outcome, "against.top1_agreement") == 1);
    ASSERT_SAYS(outcome.err, "ends after chunk 2");

    outcome = SLUICE("perplexity", model.text, "-f", text.text, "-c", "8", "--against", fixture.text, "--chunks", "1");
    ASSERT_SAYS(outcome.out, "3 tokens, in 1 chunk of 8\n");
    ASSERT_SAYS(outcome.out, "KL divergence  0.00000");
    ASSERT_SAYS(SCORE(model, text, "-c", "8", "--chunks", "99").err, "--chunks is cut");
}

Test(files, a_text_saved_on_windows_is_the_same_text)
{
    static const char marked[] = "\xef\xbb\xbf"
                                 "A sluice gate\r\nholds back the water of a mill pond.\r\n";
    char wide[2 * sizeof marked] = "\xff\xfe";
    for (size_t i = 3; marked[i]; i++)
        wide[2 * (i - 2)] = marked[i];
    struct path texts[] = {scratch_file("marked.txt", marked, strlen(marked)),
                           scratch_file("wide.txt", wide, 2 * (strlen(marked) - 2))};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        cr_assert_lt(json_field(SCORE(model, texts[i], "-c", "8", "--against", fixture.text), "against.kl_max"), 1e-5);
}

Test(files, a_text_that_is_short_or_in_another_encoding_is_refused)
{
    assert_refused(SCORE(model, write_digits("short.txt", 511, 1), "--save", saved.text), 1, "only 511 tokens",
                   "smaller --ctx");
    assert_refused(SCORE(model, scratch_file("empty.txt", "", 0), "-c", "8"), 1, "only 0 tokens", "longer text");
    assert_refused(SCORE(model, scratch_file("latin.txt", "Un\ncaf\xe9 au lait", 15), "-c", "4"), 1, "Line 2",
                   "Save it as UTF-8");
    assert_refused(SCORE(model, scratch_file("bare.txt", "a\0b\0c\0d\0e\0", 10), "-c", "4"), 1, "UTF-16", "UTF-8");
    assert_refused(SCORE(model, write_digits("long.txt", 60000, 1), "-c", "60000"), 2, "this model takes", "Use --ctx");
    cr_assert_neq(access(saved.text, F_OK), 0);
}

Test(files, a_run_of_something_else_is_refused)
{
    assert_refused(SCORE(model, text, "-c", "6", "--against", fixture.text), 1, "chunks of 8", "--ctx 8");
    assert_refused(SCORE(model, write_digits("other.txt", 40, 1), "-c", "8", "--against", fixture.text), 1,
                   "another text", "Give -f");
    assert_refused(SCORE(model, text, "-c", "8", "--save", "-"), 2, "standard output", "Name a file");
    assert_refused(SCORE(model, text, "-c", "8", "--against", text.text), 1, "not a run", "--save");
    assert_refused(SCORE(model, text, "-c", "8", "--against", saved.text), 1, "No such file", "--save");
    cr_assert_eq(mkfifo(saved.text, 0600), 0);
    assert_refused(SCORE(model, text, "-c", "8", "--against", saved.text), 1, "a pipe", "--save");

    struct recipe recipe = recipe_of("llama", "tiny", "F32");
    recipe.preset.shape.vocabulary_size = 640;
    assert_refused(SCORE(synth_recipe(&recipe, "wide.gguf", 1), text, "-c", "8", "--against", fixture.text), 1,
                   "has 512 tokens, and this model's 640", "same model");
    switch_bos_on(model);
    assert_refused(SCORE(model, text, "-c", "8", "--against", fixture.text), 1, "gives other tokens", "same model");
}

Test(files, a_run_that_is_cut_damaged_or_newer_is_refused)
{
    size_t size = read_start(fixture, bytes, sizeof bytes);
    assert_refused(against_bytes(size - 3), 1, "cut short by 3 bytes", "again");
    assert_refused(against_bytes(20), 1, "cut short", "again");
    assert_refused(against_bytes(size + 1), 1, "damaged", "again");
    const size_t places[] = {21, 70, size - 1};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        bytes[places[i]] ^= 1;
        assert_refused(against_bytes(size), 1, "damaged", "again");
        bytes[places[i]] ^= 1;
    }
    bytes[8] = 2;
    assert_refused(against_bytes(size), 1, "format version 2", "Update sluice");
}

Test(files, a_digest_outside_the_vocabulary_is_refused_though_the_checksums_fit)
{
    enum { DIGEST = 64 + 2 * 8 * 4 };
    const size_t places[] = {DIGEST + 4, DIGEST + 24}; /* its count, and its first token */
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        size_t size = read_start(fixture, bytes, sizeof bytes);
        little_store(bytes + places[i], 2, 0x7fff);
        little_store(bytes + 48, 8, XXH3_64bits(bytes + 64, size - 64));
        little_store(bytes + 56, 8, XXH3_64bits(bytes, 56));
        assert_refused(against_bytes(size), 1, "damaged", "again");
    }
}

Test(files, save_replaces_only_a_saved_run)
{
    struct path link = scratch_path("link.logits");
    cr_assert_eq(symlink(model.text, link.text), 0);
    const struct path kept[] = {model, text, link, scratch_path(".")};
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        assert_refused(SCORE(model, text, "-c", "8", "--save", kept[i].text), 2, "would overwrite", "another file");
    assert_refused(SCORE(model, text, "-c", "8", "--save", scratch_path("absent/m.logits").text), 1, "No such file",
                   "writable");

    cr_assert_eq(SCORE(model, text, "-c", "6", "--save", saved.text).exit_status, 0);
    cr_assert_eq(SCORE(model, text, "-c", "8", "--against", fixture.text, "--save", saved.text).exit_status, 0);
    assert_refused(SCORE(model, text, "-c", "8", "--against", saved.text, "--save", saved.text), 2, "--against reads",
                   "another file");
    cr_assert_lt(json_field(SCORE(model, text, "-c", "8", "--against", saved.text), "against.kl_max"), 1e-7);
    assert_no_temporary_file();
}

static void assert_older_run_stays(size_t size)
{
    static uint8_t now[sizeof bytes];
    cr_assert(read_start(saved, now, sizeof now) == size && memcmp(now, bytes, size) == 0);
    assert_no_temporary_file();
}

static void fill_the_disk(void)
{
    limit_file_size(4 * KIB);
}

Test(files, a_full_disk_costs_neither_the_figures_nor_the_older_run)
{
    size_t size = read_start(fixture, bytes, sizeof bytes);
    scratch_file("m.logits", bytes, size);
    /* It shows at the end, or on the way. */
    const struct path texts[] = {write_digits("short.txt", 8, 1), write_digits("long.txt", 200, 1)};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct outcome outcome = SCORE_WITH(fill_the_disk, model, texts[i], "-c", "8", "--save", saved.text);
        cr_assert_eq(outcome.exit_status, 1);
        ASSERT_SAYS(outcome.err, "Cannot write");
        ASSERT_SAYS(outcome.out, i ? "\"complete\": false" : "\"complete\": true");
        assert_older_run_stays(size);
    }
}

Test(files, ctrl_c_prints_the_figures_so_far_and_keeps_the_older_run)
{
    /* The tokens take 240 kB of the temporary file, so anything more has been scored. */
    static const char script[] = "import glob, os, signal, subprocess, sys, time\n"
                                 "signal.signal(signal.SIGINT, signal.SIG_DFL)\n"
                                 "run = subprocess.Popen(sys.argv[1:])\n"
                                 "names = glob.escape(sys.argv[-1]) + '.*.tmp'\n"
                                 "while run.poll() is None and sum(map(os.path.getsize, glob.glob(names))) < 300000:\n"
                                 "    time.sleep(0.002)\n"
                                 "run.send_signal(signal.SIGINT)\n"
                                 "sys.exit(run.wait())\n";
    size_t size = read_start(fixture, bytes, sizeof bytes);
    scratch_file("m.logits", bytes, size);
    struct path sluice = build_path("sluice"), digits = write_digits("long.txt", 60000, 1);
    struct outcome outcome =
        run_program((const char *[]){"python3", "-c", script, sluice.text, "perplexity", model.text, "-f", digits.text,
                                     "-c", "64", "--batch", "64", "-t", "1", "--save", saved.text, NULL},
                    NULL);
    cr_assert_eq(outcome.exit_status, 130, "%s", outcome.err);
    ASSERT_SAYS(outcome.out, "(stopped early)\nPerplexity ");
    ASSERT_SAYS(outcome.err, "not saved");
    assert_older_run_stays(size);
}
