/* Models of very many shards and tensors. */
#include <criterion/criterion.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/models.h"
#include "tests/support/runs.h"

enum { SHARD_COUNT = 150 };

static struct rlimit limit;

static void limit_open_files(void)
{
    setrlimit(RLIMIT_NOFILE, &limit);
}

/* A cap makes the folder a drive of its own. */
static struct path linked_copy(const char *folder)
{
    cr_assert(mkdir(scratch_path("%s", folder).text, 0777) == 0);
    for (int shard = 1; shard <= SHARD_COUNT; shard++)
        cr_assert(link(scratch_path("m/model-%05d-of-00150.safetensors", shard).text,
                       scratch_path("%s/model-%05d-of-00150.safetensors", folder, shard).text) == 0);
    return scratch_path("%s@4G", folder);
}

Test(shards, a_soft_limit_on_open_files_is_raised_and_a_hard_one_is_explained)
{
    cr_assert(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    if (limit.rlim_max < 1024)
        cr_skip_test("the hard limit on open files is below 1024");
    struct path model = synth_model("qwen3moe", "BF16", "m", SHARD_COUNT), state = scratch_path("state");
    struct path second = linked_copy("second"), third = linked_copy("third");
#define FLAGS "--gpu", "off", "-t", "1", "--state-dir", state.text, "--cache", "0"
#define COPIES "--drive", second.text, "--drive", third.text

    limit = (struct rlimit){256, 1024};
    struct outcome spread = RUN_WITH(limit_open_files, model.text, FLAGS, COPIES);
    limit = (struct rlimit){256, 256};
    cr_assert_str_eq(logits_hash(spread).text, logits_hash(RUN_WITH(limit_open_files, model.text, FLAGS)).text);
    struct outcome refused = RUN_WITH(limit_open_files, model.text, FLAGS, COPIES);
    cr_assert_eq(refused.exit_status, 1);
    ASSERT_SAYS(refused.err, "needs about 502 open files, but the limit is 256. Raise it to 1024");
}

/* Ten of Kimi-K3's layers, with 48,000 tensors. */
Test(shards, headers_are_read_in_little_memory)
{
    skip_if_sanitized("the sanitizer's own memory is outside any plan");
    struct path model = scratch_path("k3");
    struct outcome made = SLUICE("synth", "kimi-k3", "--preset", "kimi-k3", "--expert-type", "MXFP4_PACKED", "--layers",
                                 "10", "--vocab", "512", "--shards", "10", "--sparse", "--out", model.text);
    cr_assert_eq(made.exit_status, 0, "%s", made.err);
    /* This is refused once the model is open, before it takes memory for anything else. */
    struct outcome opened = SLUICE("plan", model.text, "--gpu", "N");
    cr_assert_eq(opened.exit_status, 2);
    ASSERT_SAYS(opened.err, "such as 0 or 0,1");
    cr_assert_leq(opened.peak_rss_bytes, 48 * MIB);
}
