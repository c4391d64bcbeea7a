/* Same tokens in, same bits out: whatever the cache, the way of reading, the threads, the batch or the processor. */
#include <criterion/criterion.h>
#include <errno.h>
#include <sys/syscall.h>

#include "kernels/cpu/isa.h"
#include "tests/support/models.h"
#include "tests/support/runs.h"
#include "tests/support/sandbox.h"
#include "tools/synth/synth.h"

static struct path model;
static struct short_text expected;

static void start(const char *family, const char *type, const char *name, uint32_t shard_count)
{
    model = synth_model(family, type, name, shard_count);
    expected = logits_hash(RUN(model.text, "--gpu", "off"));
}

#define ASSERT_SAME_HASH(outcome)                      \
    do {                                               \
        struct short_text hash = logits_hash(outcome); \
        cr_assert_str_eq(hash.text, expected.text);    \
    } while (0)

static void check_settings(void)
{
    static const char *const settings[][4] = {
        {"1%", "auto", "1", "1"},     {"10%", "threads", "2", "7"}, {"100%", "auto", "3", "64"},
        {"0", "threads", "1", "500"}, {"10%", "auto", "2", "33"},
    };
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        ASSERT_SAME_HASH(RUN(model.text, "--gpu", "off", "--cache", settings[i][0], "--io", settings[i][1], "-t",
                             settings[i][2], "--batch", settings[i][3]));
}

Test(bits, a_split_gguf_with_mixed_types_in_every_role)
{
    start("qwen3moe", "mixed", "model.gguf", 3);
    check_settings();
}

Test(bits, types_of_few_bits_on_every_instruction_set)
{
    start("qwen3moe", "every", "model.gguf", 1);
    check_settings();
    for (const struct isa *isa = isas; isa < isas + isa_count; isa++)
        if (isa_runs(isa->feature, isa_detect()))
            ASSERT_SAME_HASH(RUN(model.text, "--gpu", "off", "--isa", isa->name));
}

Test(bits, each_kv_type_has_its_own_and_a_lossy_one_says_so)
{
    start("qwen3moe", "Q4_K", "model.gguf", 1);
    static const char *const types[] = {"q8", "q4"};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        struct outcome outcome = RUN(model.text, "--gpu", "off", "--kv", types[i]);
        cr_assert_eq(count_of(outcome.err, "changes the output"), 1, "%s", outcome.err);
        struct short_text own = logits_hash(outcome);
        cr_assert_str_neq(own.text, expected.text);
        expected = own;
        ASSERT_SAME_HASH(RUN(model.text, "--gpu", "off", "--kv", types[i], "-t", "3", "--batch", "7"));
        ASSERT_SAME_HASH(RUN(model.text, "--gpu", "off", "--kv", types[i], "--isa", "ref", "--cache", "0"));
    }
}

Test(bits, a_safetensors_folder)
{
    start("granitemoe", "BF16", "model", 2);
    check_settings();
}

/* There are so many shards that some weights are parted from their scales. */
static void check_quantized(const char *family, const char *type, const char *expert_type)
{
    struct recipe recipe = recipe_of(family, "tiny", type);
    recipe.expert_type = expert_type;
    recipe.preset.shape.layer_count = 2;
    recipe.preset.shape.expert_count = 12;
    model = synth_recipe(&recipe, "whole", 1);
    expected = logits_hash(RUN(model.text, "--gpu", "off"));
    model = synth_recipe(&recipe, "model", 20);
    check_settings();
}

Test(bits, fp8_with_experts_in_nvfp4)
{
    check_quantized("qwen3moe", "FP8", "NVFP4_PACKED");
}

Test(bits, int4_with_fused_experts_in_mxfp4)
{
    check_quantized("granitemoe", "INT4_PACKED", "MXFP4_PACKED");
}

Test(bits, a_dense_model)
{
    start("llama", "Q5_0", "model.gguf", 1);
    check_settings();
}

/* The prompt goes round the ring of a tiny model's window, and leaves a snapshot. */
#define RUN_LONG(...)                                                                                            \
    SLUICE("run", model.text, "--raw", "--json", "--temp", "0", "--ignore-eos", "-n", "8", "--gpu", "off", "-p", \
           prompt, __VA_ARGS__)

static void check_family(const char *family)
{
    char prompt[151] = "";
    for (size_t i = 0; i + 1 < sizeof prompt; i++)
        prompt[i] = (char)('0' + scramble(i) % 10);
    model = synth_model(family, NULL, "model.gguf", 1);
    static const char *const types[] = {"f16", "q8"};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        expected = logits_hash(RUN_LONG("--kv", types[i], "-t", "1"));
        ASSERT_SAME_HASH(RUN_LONG("--kv", types[i], "-t", "1", "--batch", i ? "7" : "1"));
        ASSERT_SAME_HASH(RUN_LONG("--kv", types[i], "-t", "3", "--batch", "65", "--cache", "10%", "--io", "threads"));
    }
    ASSERT_SAME_HASH(RUN_LONG("--kv", "q8", "--isa", "ref", "--cache", "0"));
}

Test(bits, a_dense_model_with_recurrent_layers)
{
    check_family("qwen35");
}

Test(bits, a_mixture_with_recurrent_layers)
{
    check_family("qwen35moe");
}

Test(bits, windows_with_sinks)
{
    check_family("gpt-oss");
}

Test(bits, windows_with_heads_of_their_own_size)
{
    check_family("gemma4");
}

Test(bits, latent_attention)
{
    check_family("deepseek2");
}

Test(bits, the_hash_tells_models_apart)
{
    start("olmoe", "Q4_K", "a.gguf", 1);
    struct short_text other = logits_hash(RUN(synth_model("olmoe", "Q5_K", "b.gguf", 1).text, "--gpu", "off"));
    cr_assert_str_neq(other.text, expected.text);
}

Test(bits, the_plain_kernels_give_the_same)
{
    start("mixtral", "mixed", "model.gguf", 1);
    ASSERT_SAME_HASH(RUN(model.text, "--gpu", "off", "--isa", "ref"));
}

/* Runs with something refused: one line says so, and the bits stay. */
static void check_fallback(void (*refuse)(void), const char *line)
{
    struct outcome outcome = RUN_WITH(refuse, model.text, "--gpu", "off", "--cache", "10%");
    ASSERT_SAME_HASH(outcome);
    cr_assert_eq(count_of(outcome.err, line), 1, "%s", outcome.err);
}

Test(bits, refused_direct_io_means_buffered_reads)
{
    start("qwen3moe", "Q4_K", "model.gguf", 3);
    check_fallback(refuse_direct_open, "using buffered reads");
}

static void refuse_as_docker(void)
{
    refuse_system_call(SYS_io_uring_setup, EPERM);
}

static void refuse_as_an_old_kernel(void)
{
    refuse_system_call(SYS_io_uring_setup, ENOSYS);
}

Test(bits, refused_io_uring_means_reader_threads_unless_it_was_asked_for)
{
    start("qwen3moe", "Q4_K", "model.gguf", 1);
    check_fallback(refuse_as_docker, "using reader threads");
    check_fallback(refuse_as_an_old_kernel, "using reader threads");
    struct outcome outcome = RUN_WITH(refuse_as_docker, model.text, "--io", "uring");
    cr_assert_eq(outcome.exit_status, 1);
    ASSERT_SAYS(outcome.err, "Use --io threads");
}

Test(bits, a_low_memlock_limit_means_unregistered_buffers)
{
    start("qwen3moe", "Q4_K", "model.gguf", 1);
    struct outcome plan = SLUICE_WITH(refuse_locked_memory, "plan", model.text, "--gpu", "off", "--io", "uring");
    if (strstr(plan.err, "io_uring is refused"))
        cr_skip_test("io_uring is refused here");
    check_fallback(refuse_locked_memory, "using unregistered ones");
}

static struct outcome run_on(const char *processor, const char *isa)
{
    struct path sluice = build_path("sluice");
    const char *argv[] = {"qemu-x86_64", "-cpu", processor, sluice.text, "run",    model.text, "--json",
                          "--gpu",       "off",  "--isa",   isa,         "--temp", "0",        "-n",
                          "2",           "-p",   "a",       "--raw",     NULL};
    return run_program(argv, NULL);
}

Test(bits, an_older_processor_runs_the_same_binary)
{
    skip_if_sanitized("the emulator cannot hold the sanitizer's address space");
    if (run_program((const char *[]){"qemu-x86_64", build_path("sluice").text, "--version", NULL}, NULL).exit_status)
        cr_skip_test("needs an x86-64 build and qemu-x86_64");
    model = synth_model("qwen3moe", "Q4_K", "model.gguf", 1);
    expected =
        logits_hash(SLUICE("run", model.text, "--json", "--gpu", "off", "--temp", "0", "-n", "2", "-p", "a", "--raw"));
    struct outcome outcome = run_on("Nehalem", "auto");
    ASSERT_SAME_HASH(outcome);
    ASSERT_SAYS(outcome.err, "AVX2");
    outcome = run_on("Haswell", "avx512");
    cr_assert_eq(outcome.exit_status, 1);
    ASSERT_SAYS(outcome.err, "avx2");
    cr_assert_eq(run_on("Haswell", "auto").exit_status, 0);
}
