/* One figure bounds the whole process. */
#include <criterion/criterion.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/models.h"
#include "tests/support/runs.h"
#include "tests/support/sandbox.h"

static struct path model;

/* 248 MiB: a trunk of 56 MiB, and experts of 3 MiB. */
static void write_model(void)
{
    skip_if_sanitized("the sanitizer's own memory is outside any plan");
    model = scratch_path("model.gguf");
    struct outcome outcome = SLUICE("synth", "granitemoe", "--preset", "granite-3.1-1b-a400m", "--layers", "4",
                                    "--experts", "16", "--vocab", "16384", "--type", "F16", "--out", model.text);
    cr_assert_eq(outcome.exit_status, 0, "%s", outcome.err);
}

TestSuite(memory, .init = write_model);

#define PLAN(...) SLUICE("plan", model.text, "--gpu", "off", "-t", "2", "--json", __VA_ARGS__)

Test(memory, the_peak_stays_under_ram_with_cache_batch_and_context_all_full)
{
    struct outcome outcome =
        SLUICE("bench", model.text, "--json", "--gpu", "off", "-t", "2", "--ram", "200M", "-c", "4096", "--batch",
               "128", "--depth", "3840", "--prefill", "256", "--warmup", "0", "-n", "24");
    cr_assert_lt(json_field(outcome, "hit_rate"), 0.9);
    cr_assert_leq(outcome.peak_rss_bytes, 200 * MIB);
    cr_assert_geq(outcome.peak_rss_bytes, 170 * MIB, "the plan should use what it is given");
}

Test(memory, a_deep_benchmark_gets_its_context_before_the_trunk)
{
    cr_assert_lt(json_field(PLAN("--ram", "140M"), "context_tokens"), 8000);
    struct outcome outcome = SLUICE("bench", model.text, "--json", "--gpu", "off", "-t", "2", "--ram", "140M",
                                    "--depth", "8000", "--prefill", "0", "--warmup", "0", "-n", "2");
    cr_assert_eq(json_field(outcome, "decode_tokens"), 2);
    cr_assert_leq(outcome.peak_rss_bytes, 140 * MIB);
}

Test(memory, a_smaller_kv_type_holds_a_longer_context_in_the_same_ram)
{
    double f16_tokens = json_field(PLAN("--ram", "300M"), "context_tokens");
    double f16_bytes = json_field(PLAN("--ram", "200M", "-c", "1024"), "context_bytes");
    cr_assert_eq(json_field(PLAN("--ram", "200M", "-c", "1024", "--kv", "q8"), "context_bytes"), f16_bytes / 128 * 68);
    cr_assert_eq(json_field(PLAN("--ram", "200M", "-c", "1024", "--kv", "q4"), "context_bytes"), f16_bytes / 128 * 36);
    cr_assert_gt(json_field(PLAN("--ram", "300M", "--kv", "q4"), "context_tokens"), 3 * f16_tokens);

    struct outcome outcome =
        SLUICE("bench", model.text, "--json", "--gpu", "off", "-t", "5", "--ram", "200M", "--kv", "q4", "-c", "8192",
               "--depth", "8000", "--prefill", "0", "--warmup", "0", "-n", "2");
    cr_assert_eq(json_field(outcome, "decode_tokens"), 2);
    cr_assert_leq(outcome.peak_rss_bytes, 200 * MIB);
}

Test(memory, a_trunk_larger_than_ram_is_streamed_for_the_same_bits)
{
    struct outcome plan = PLAN("--ram", "56M");
    cr_assert_gt(json_field(plan, "trunk_bytes"), 56 * MIB);
    struct outcome small = RUN(model.text, "--gpu", "off", "-t", "2", "--ram", "56M", "-c", "128");
    struct short_text hashes[] = {logits_hash(small), logits_hash(RUN(model.text, "--gpu", "off"))};
    cr_assert_str_eq(hashes[0].text, hashes[1].text);
    cr_assert_leq(small.peak_rss_bytes, 56 * MIB);
}

/* The refusal must offer a value for `flag` that works in its place. */
static struct short_text cure_of(struct outcome refusal, const char *flag)
{
    cr_assert_eq(refusal.exit_status, 1, "%s", refusal.err);
    cr_assert_str_empty(refusal.out);
    return word_after(strstr(refusal.err, "Use "), flag);
}

Test(memory, an_impossible_plan_is_refused_with_a_figure_that_fits)
{
    struct outcome refusal = PLAN("--ram", "60M", "-c", "8192");
    ASSERT_SAYS(refusal.err, "64.0 MiB for a context of 8192 tokens");
    cr_assert_eq(PLAN("--ram", cure_of(refusal, "--ram ").text, "-c", "8192").exit_status, 0);
    cr_assert_eq(PLAN("--ram", cure_of(PLAN("--ram", "1M"), "--ram ").text).exit_status, 0);
    cr_assert_eq(PLAN("--ram", cure_of(PLAN("--ram", "900T"), "--ram ").text).exit_status, 0);

    refusal = PLAN("--ram", "9M", "--cache", "10%");
    cr_assert_eq(PLAN("--ram", cure_of(refusal, "--ram ").text, "--cache", "10%").exit_status, 0);

    refusal = PLAN("--ram", "250M", "--cache", "100%");
    cr_assert_eq(PLAN("--ram", "250M", "--cache", cure_of(refusal, "--cache ").text).exit_status, 0);
    cr_assert_eq(json_field(PLAN("--ram", cure_of(refusal, "--ram ").text, "--cache", "100%"), "ram.cache_share"), 1);
}

Test(memory, a_long_prompt_is_refused_within_ram_and_with_flags_that_work)
{
    static char text[4 * MIB];
    memset(text, 'a', sizeof text);
    struct outcome refusal =
        SLUICE("run", model.text, "--gpu", "off", "--ram", "60M", "-f", scratch_file("long", text, sizeof text).text);
    ASSERT_SAYS(refusal.err, "raise --ram");
    cr_assert_leq(refusal.peak_rss_bytes, 60 * MIB);

    refusal = SLUICE("run", model.text, "--gpu", "off", "-t", "2", "--ram", "60M", "-f",
                     scratch_file("digits", memset(text, '1', 9000), 9000).text);
    cr_assert_gt(json_field(PLAN("--ram", cure_of(refusal, "--ram ").text, "-c", cure_of(refusal, "--ctx ").text),
                            "context_tokens"),
                 9000);
}

static uint64_t cached_bytes(void)
{
    static unsigned char pages[1 << 17];
    int fd = open(model.text, O_RDONLY);
    struct stat info;
    cr_assert(fstat(fd, &info) == 0);
    size_t size = (size_t)info.st_size, page_bytes = (size_t)getpagesize();
    void *mapping = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
    cr_assert(size / page_bytes < sizeof pages && mincore(mapping, size, pages) == 0);
    uint64_t bytes = 0;
    for (size_t i = 0; i < size / page_bytes; i++)
        bytes += (pages[i] & 1) * page_bytes;
    munmap(mapping, size);
    close(fd);
    return bytes;
}

Test(memory, the_page_cache_does_not_grow_with_the_model)
{
    if (cached_bytes() > 100 * MIB)
        cr_skip_test("the build folder's file system lives in the page cache");
    cr_assert_gt(json_field(RUN(model.text, "--gpu", "off"), "read_bytes"), 150 * MIB);
    cr_assert_lt(cached_bytes(), 4 * MIB);
    cr_assert_gt(json_field(RUN_WITH(refuse_direct_open, model.text, "--gpu", "off"), "read_bytes"), 150 * MIB);
    cr_assert_lt(cached_bytes(), 4 * MIB);
}
