#include <criterion/criterion.h>

#include "engine/model.h"
#include "tests/support/engine.h"
#include "tests/support/models.h"

static void count_passes(void *context, uint32_t layer, const uint32_t *choices, uint32_t token_count)
{
    (void)choices, (void)token_count;
    *(unsigned *)context += layer == 0;
}

/* The plan's batch is made small by hand, as a tiny model would never need that. */
static struct logits read_prompt(const char *path, uint32_t batch_rows, unsigned *pass_count, sluice_stats *stats)
{
    sluice_model *model = loaded_model(path, (sluice_options){.cache_limit = SLUICE_CACHE_SHARE,
                                                              .cache_share = 0.9,
                                                              .context_tokens = 256,
                                                              .batch_rows = batch_rows});
    model->budget.work_limits.row_count = 16;
    sluice_observe(model, &(sluice_observer){.route = count_passes, .context = pass_count});
    sluice_sequence *sequence = new_sequence(model);
    feed_text(sequence, 1, 160);
    *stats = sluice_get_stats(model);
    struct logits logits = feed_text(sequence, 1, 1);
    sluice_sequence_free(sequence);
    sluice_close(model);
    return logits;
}

Test(batches, a_long_prompt_borrows_from_the_cache_unless_the_batch_was_set)
{
    struct path path = synth_model("qwen3moe", "Q4_K", "model.gguf", 1);
    unsigned fixed_count = 0, borrowing_count = 0;
    sluice_stats stats;
    struct logits expected = read_prompt(path.text, 16, &fixed_count, &stats);
    ASSERT_SAME_LOGITS(read_prompt(path.text, 0, &borrowing_count, &stats), expected);
    cr_assert_eq(fixed_count, 10 + 1);
    cr_assert_eq(borrowing_count, 1 + 1);
    cr_assert_leq(stats.expert_hits + stats.expert_misses, 4 * 32);
}
