#include <criterion/criterion.h>
#include <fcntl.h>
#include <fenv.h>
#include <signal.h>
#include <unistd.h>

#include "engine/drives.h"
#include "engine/models/family.h"
#include "tests/support/card_trials.h"
#include "tests/support/members.h"
#include "tests/support/models.h"
#include "tests/support/sandbox.h"

static struct error error;
static sluice_cluster *cluster;

/* With a cap, no drive is timed. */
static sluice_options options_for(const char *rate, double cache_share)
{
    static struct path specs[8];
    static const char *drives[8];
    static unsigned count;
    unsigned own = count++ % COUNT_OF(specs);
    specs[own] = scratch_path("@%s", rate);
    drives[own] = specs[own].text;
    return (sluice_options){.gpu = "off",
                            .thread_count = 1,
                            .context_tokens = 256,
                            .drives = &drives[own],
                            .drive_count = rate[0] != '\0',
                            .cache_limit = SLUICE_CACHE_SHARE,
                            .cache_share = cache_share};
}

static void start(const char *path, unsigned count, sluice_options options)
{
    struct member_spec spec = {path, .options = options};
    ASSERT_OK(members_start((struct member_spec[]){spec, spec, spec}, count, &cluster, &error));
}

static sluice_model *load(const char *path, sluice_options options)
{
    options.cluster = cluster;
    return loaded_model(path, options);
}

static void expect_refusal(const char *path, sluice_options options, const char *part)
{
    sluice_model *model;
    options.cluster = cluster;
    cr_assert_neq(sluice_open(path, &options, &model, (sluice_error *)(void *)&error), SLUICE_OK);
    ASSERT_SAYS(error.message, part);
}

static void check_bits(const char *path, sluice_options options, unsigned member_count)
{
    sluice_model *model = loaded_model(path, options);
    struct logits expected = converse(model);
    sluice_close(model);
    start(path, member_count, options);
    model = load(path, options);
    cr_assert(same_bits(converse(model), expected), "%s differs", path);
    for (uint32_t rank = 0; rank < sluice_get_layout(model).rank_count; rank++) {
        sluice_rank_stats stats = sluice_get_rank_stats(model, rank);
        cr_assert_gt(stats.expert_hits + stats.expert_misses, 0, "Rank %u of %s did nothing", rank, path);
    }
    sluice_close(model);
    members_stop(cluster);
}

Test(cluster, every_family_gives_the_bits_of_one_machine)
{
    unsigned turn = 0;
    for (const struct family *const *family = families; *family; family++) {
        if (turn++ % CASE_STRIDE != 0)
            continue;
        check_bits(synth_model((*family)->name, "mixed", "m.gguf", 1).text, options_for("50G", 0.1), 1 + turn % 3);
        scratch_remove("m.gguf");
    }
}

Test(cluster, members_get_biases_and_factors_from_rank_0)
{
    check_bits(synth_model("gpt-oss", "BF16", "biased", 2).text, options_for("", 1), 1);
    check_bits(synth_model("qwen3moe", "NVFP4_PACKED", "factored", 1).text, options_for("", 1), 1);
}

Test(cluster, dropped_choices_and_every_policy_give_the_same_bits)
{
    struct path path = synth_model("qwen3moe", "Q4_K", "m.gguf", 1);
    const char *const policies[] = {"reuse", "layer-lru", "lru"};
    for (size_t i = 0; i < COUNT_OF(policies); i++) {
        sluice_options options = options_for("50G", 0.1 * (double)i);
        options.policy = policies[i];
        options.expert_top_p = 0.6;
        options.batch_rows = 32;
        check_bits(path.text, options, 2);
    }
}

Test(cluster, a_rank_reads_and_caches_only_its_own_share)
{
    struct path path = synth_model("qwen3moe", "Q4_K", "m.gguf", 1);
    start(path.text, 2, options_for("50G", 1));
    sluice_model *model = load(path.text, options_for("50G", 1));
    converse(model);
    double all_bytes = (double)sluice_get_layout(model).expert_bytes, share = 0;
    for (uint32_t rank = 1; rank < 3; rank++) {
        sluice_rank_stats stats = sluice_get_rank_stats(model, rank);
        cr_assert_leq(stats.read_bytes, 1.15 * stats.share * all_bytes); /* with padding */
        cr_assert_leq(stats.cache_bytes, 1.3 * (stats.share + 1.0 / 32) * all_bytes);
        share += stats.share;
    }
    cr_assert_float_eq(share + sluice_get_rank_stats(model, 0).share, 1, 1e-9);
    sluice_close(model);
    members_stop(cluster);
}

Test(cluster, a_pin_may_be_larger_than_a_share)
{
    sluice_options options = options_for("", 1);
    options.pin_share = 0.9;
    check_bits(synth_model("qwen3moe", "Q4_K", "m.gguf", 1).text, options, 2);
}

static double member_share(const char *path, const char *member_rate, bool deals_afresh)
{
    sluice_options options = options_for(member_rate, 0);
    struct path state = scratch_path("state");
    start(path, 1, options);
    cluster->deals_afresh = deals_afresh;
    options = options_for("1M", 0);
    options.cluster = cluster;
    options.state_folder = state.text;
    sluice_model *model;
    ASSERT_OK((status)sluice_open(path, &options, &model, (sluice_error *)(void *)&error));
    double share = sluice_get_rank_stats(model, 1).share;
    sluice_close(model);
    members_stop(cluster);
    return share;
}

Test(cluster, shares_follow_the_drives_and_then_stay_put)
{
    struct path path = synth_model("qwen3moe", "Q4_K", "m.gguf", 1);
    cr_assert_float_eq(member_share(path.text, "3M", false), 0.75, 0.02);
    cr_assert_float_eq(member_share(path.text, "1M", false), 0.75, 0.02);
    cr_assert_float_eq(member_share(path.text, "1M", true), 0.5, 0.02);
    cr_assert_float_eq(member_share(path.text, "3M", false), 0.5, 0.02);
}

static void overwrite(const char *path, uint64_t offset, size_t size, int byte)
{
    void *bytes = memset(malloc(size), byte, size);
    int fd = open(path, O_WRONLY);
    cr_assert(pwrite(fd, bytes, size, (off_t)offset) == (ssize_t)size && close(fd) == 0);
    free(bytes);
}

Test(cluster, another_model_is_refused_by_name)
{
    struct path path = synth_model("qwen3moe", "Q4_K", "m.gguf", 1),
                tuned = synth_model("qwen3moe", "Q4_K", "tuned.gguf", 1),
                other = synth_model("olmoe", "Q4_K", "other.gguf", 1), absent = scratch_path("absent/m.gguf");
    overwrite(tuned.text, 2 * MIB, 4 * MIB, 0);
    struct member_spec specs[] = {
        {.path = path.text}, {.path = tuned.text}, {.path = other.text}, {.path = absent.text}};
    ASSERT_OK(members_start(specs, COUNT_OF(specs), &cluster, &error));
    expect_refusal(path.text, options_for("", 1), "tuned.gguf is another model than rank 0's m.gguf");
    ASSERT_SAYS(error.message, "other.gguf is another model");
    ASSERT_SAYS(error.message, "Nor has it a share");
    cr_assert(strncmp(error.message, "Rank 2 (", 8) == 0 && strstr(error.message, "\nRank 4 ("), "%s", error.message);
    members_stop(cluster);
}

Test(cluster, another_version_is_refused_by_name)
{
    struct member_spec specs[] = {{.path = ""}, {.path = "", .version = "9.9.9 (abc)"}};
    cr_assert_eq(members_start(specs, COUNT_OF(specs), &cluster, &error), FAILED);
    ASSERT_SAYS(error.message, "Rank 2 (");
    ASSERT_SAYS(error.message, "has another version, 9.9.9 (abc).");
    cr_assert_null(strstr(error.message, "Rank 1"));
    members_stop(cluster);
}

static void round_towards_zero(void)
{
    fesetround(FE_TOWARDZERO);
}

Test(cluster, another_arithmetic_is_refused_but_another_instruction_set_is_not)
{
    struct path path = synth_model("qwen3moe", "Q4_K", "m.gguf", 1);
    struct member_spec specs[] = {{path.text, .options = {.isa = "ref"}}, {path.text, .prepare = round_towards_zero}};
    ASSERT_OK(members_start(specs, COUNT_OF(specs), &cluster, &error));
    expect_refusal(path.text, options_for("", 1), "has another arithmetic");
    cr_assert(strncmp(error.message, "Rank 2 (", 8) == 0, "%s", error.message);
    members_stop(cluster);
}

Test(cluster, members_outlast_a_refused_model)
{
    struct path path = synth_model("qwen3moe", "Q4_K", "m.gguf", 1);
    start(path.text, 1, options_for("", 1));
    sluice_options options = options_for("", 1);
    options.prefer_cached = 0.2;
    expect_refusal(path.text, options, "--prefer-cached");
    options = options_for("", 1);
    options.ram_bytes = MIB;
    expect_refusal(path.text, options, "too little");
    sluice_close(load(path.text, options_for("", 1)));
    members_stop(cluster);
}

static status feed(sluice_sequence *sequence)
{
    const int32_t tokens[] = {1, 2, 3, 4, 5, 6, 7, 8};
    struct logits logits;
    return (status)sluice_sequence_feed(sequence, tokens, COUNT_OF(tokens), logits.values, NULL,
                                        (sluice_error *)(void *)&error);
}

Test(cluster, a_failed_read_on_a_member_fails_the_pass_and_names_the_rank)
{
    struct path path = synth_model("qwen3moe", "Q4_K", "m.gguf", 1),
                copy = synth_model("qwen3moe", "Q4_K", "copy.gguf", 1);
    start(copy.text, 2, options_for("50G", 0));
    sluice_model *model = load(path.text, options_for("50G", 0));
    sluice_sequence *sequence = new_sequence(model);
    cr_assert_eq(truncate(copy.text, MIB), 0);
    for (int round = 0; round < 2; round++) {
        cr_assert_eq(feed(sequence), FAILED);
        ASSERT_SAYS(error.message, "Rank 1 (");
        ASSERT_SAYS(error.message, "copy.gguf");
    }
    sluice_sequence_free(sequence);
    sluice_close(model);
    members_stop(cluster);
}

enum { HELD_FD = 900 };
static bool has_silent_drive;

status real_drives_open(const struct drives_setup *setup, struct storage *storage,
                        struct error *failure) __asm__("__real_drives_open");
status open_drives(const struct drives_setup *setup, struct storage *storage,
                   struct error *failure) __asm__("__wrap_drives_open");

status open_drives(const struct drives_setup *setup, struct storage *storage, struct error *failure)
{
    TRY(real_drives_open(setup, storage, failure));
    if (has_silent_drive) {
        storage->copies->file.fd = dup2(storage->copies->file.fd, HELD_FD);
        storage->patience_ns = 1000000;
    }
    return OK;
}

static void silence_drive(void)
{
    has_silent_drive = true;
}

Test(cluster, a_silent_drive_on_a_member_fails_the_pass_and_lets_the_job_end)
{
    if (hold_reads_of(HELD_FD) < 0)
        cr_skip_test("seccomp cannot hold system calls here");
    struct path path = synth_model("qwen3moe", "Q4_K", "m.gguf", 1);
    struct member_spec spec = {path.text, options_for("50G", 0), .prepare = silence_drive};
    spec.options.io = "threads";
    ASSERT_OK(members_start(&spec, 1, &cluster, &error));
    sluice_model *model = load(path.text, options_for("50G", 0));
    sluice_sequence *sequence = new_sequence(model);
    for (int round = 0; round < 2; round++) {
        cr_assert_eq(feed(sequence), FAILED);
        ASSERT_SAYS(error.message, "Rank 1 (");
        ASSERT_SAYS(error.message, "does not answer");
    }
    sluice_sequence_free(sequence);
    sluice_close(model);
    members_stop(cluster);
}

Test(cluster, a_dead_member_fails_every_pass_from_then_on)
{
    struct path path = synth_model("qwen3moe", "Q4_K", "m.gguf", 1);
    start(path.text, 2, options_for("", 1));
    sluice_model *model = load(path.text, options_for("", 1));
    sluice_sequence *sequence = new_sequence(model);
    ASSERT_OK(feed(sequence));
    kill(member_pid(2), SIGKILL);
    for (int round = 0; round < 2; round++) {
        cr_assert_eq(feed(sequence), FAILED);
        ASSERT_SAYS(error.message, "Rank 2 (");
        ASSERT_SAYS(error.message, "can no longer be reached");
    }
    cr_assert_eq(cluster_check(cluster, &error), FAILED);
    sluice_sequence_free(sequence);
    sluice_close(model);
    members_stop(cluster);
}
