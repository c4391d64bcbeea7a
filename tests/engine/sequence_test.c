#include <criterion/criterion.h>

#include "engine/sequence.h"
#include "tests/support/engine.h"
#include "tests/support/models.h"

static sluice_error error;
static const char *family = "qwen3moe";
static struct path path;
static sluice_model *model;
static sluice_sequence *first, *second;

static void start(sluice_options options)
{
    path = synth_model(family, "Q4_K", "model.gguf", 1);
    model = loaded_model(path.text, options);
    first = new_sequence(model);
}

static void stop(void)
{
    sluice_sequence_free(first);
    sluice_sequence_free(second);
    sluice_close(model);
}

TestSuite(sequence, .fini = stop);

/* The logits after `head` tokens of text 1 and `tail` of text 2, with no history to go wrong. */
static struct logits afresh(size_t head, size_t tail)
{
    sluice_sequence *sequence = new_sequence(model);
    struct logits logits = feed_text(sequence, 1, head);
    if (tail)
        logits = feed_text(sequence, 2, tail);
    sluice_sequence_free(sequence);
    return logits;
}

Test(sequence, how_a_prompt_is_cut_changes_no_bit)
{
    start((sluice_options){0});
    struct logits logits;
    for (size_t count = 1; count <= 16; count++)
        logits = feed_text(first, 1, count);
    ASSERT_SAME_LOGITS(logits, afresh(136, 0));
}

Test(sequence, truncating_forgets_the_tail)
{
    start((sluice_options){0});
    feed_text(first, 1, 140);
    sluice_sequence_truncate(first, 1000);
    cr_assert_eq(sluice_sequence_length(first), 140);
    sluice_sequence_truncate(first, 50);
    ASSERT_SAME_LOGITS(feed_text(first, 2, 30), afresh(50, 30));
}

static void check_forks(const char *kv)
{
    start((sluice_options){.kv = kv});
    feed_text(first, 1, 70);
    cr_assert_eq(sluice_sequence_fork(first, &second, &error), SLUICE_OK);
    cr_assert_eq(model->kv.used_count, 2);
    feed_text(second, 2, 5);
    feed_text(first, 1, 5);
    cr_assert_eq(model->kv.used_count, 3);
    ASSERT_SAME_LOGITS(feed_text(second, 2, 1), afresh(70, 6));
    ASSERT_SAME_LOGITS(feed_text(first, 1, 1), afresh(76, 0));
}

Test(sequence, forks_share_blocks_and_then_go_their_own_ways)
{
    check_forks(NULL);
}

Test(sequence, forks_of_a_lossy_kv_type_lose_nothing_more)
{
    check_forks("q4");
}

Test(sequence, an_unknown_kv_type_is_refused_with_the_known_ones)
{
    cr_assert_eq(sluice_open("model.gguf", &(sluice_options){.kv = "q8_0"}, &model, &error), SLUICE_MISUSED);
    ASSERT_SAYS(error.message, "f16, q8 or q4");
}

Test(sequence, sequences_in_one_pass_get_the_logits_that_they_get_alone)
{
    start((sluice_options){0});
    second = new_sequence(model);
    feed_text(first, 1, 70);
    feed_text(second, 2, 9);
    int32_t tokens[] = {7, 8, 9, 10, 11};
    struct logits together[2], alone;
    cr_assert(kv_table_extend(&first->table, 3) && kv_table_extend(&second->table, 2));
    cr_assert(trail_open(&first->table.trail, 73, true) && trail_open(&second->table.trail, 11, false));
    struct segment segments[] = {{&first->table, tokens, 3, together[0].values, 0},
                                 {&second->table, tokens + 3, 2, together[1].values, 0}};
    ASSERT_OK(pass_begin(&model->pass, segments, 2, inner_error(&error)));
    while (pass_has_layers_left(&model->pass))
        ASSERT_OK(pass_run_layer(&model->pass, inner_error(&error)));
    ASSERT_OK(pass_finish(&model->pass, inner_error(&error)));

    sluice_sequence_truncate(first, 70);
    sluice_sequence_truncate(second, 9);
    cr_assert_eq(sluice_sequence_feed(first, tokens, 3, alone.values, NULL, &error), SLUICE_OK);
    ASSERT_SAME_LOGITS(together[0], alone);
    cr_assert_eq(sluice_sequence_feed(second, tokens + 3, 2, alone.values, NULL, &error), SLUICE_OK);
    ASSERT_SAME_LOGITS(together[1], alone);
}

static bool stop_at_20(void *context, uint64_t done, uint64_t total)
{
    (void)context, (void)total;
    return done < 20;
}

Test(sequence, cancelling_keeps_the_finished_passes)
{
    start((sluice_options){.batch_rows = 16});
    feed_text(first, 1, 3);
    int32_t tokens[64] = {0};
    cr_assert_eq(sluice_sequence_feed(first, tokens, 64, NULL, &(sluice_watcher){stop_at_20, NULL}, &error),
                 SLUICE_CANCELLED);
    cr_assert_eq(sluice_sequence_length(first), 3 + 16);
    sluice_sequence_truncate(first, 3);
    ASSERT_SAME_LOGITS(feed_text(first, 1, 4), afresh(7, 0));
}

Test(sequence, what_does_not_fit_is_refused_and_changes_nothing)
{
    start((sluice_options){.context_tokens = 128});
    second = new_sequence(model);
    feed_text(first, 1, 100);
    int32_t tokens[29] = {0};
    cr_assert_eq(sluice_sequence_feed(first, tokens, 29, NULL, NULL, &error), SLUICE_FAILED);
    ASSERT_SAYS(error.message, "Use --ctx 704, or");
    cr_assert_eq(sluice_sequence_feed(second, tokens, 1, NULL, NULL, &error), SLUICE_FAILED);
    ASSERT_SAYS(error.message, "taken by other sequences");
    cr_assert_eq(sluice_sequence_feed(first, (int32_t[]){1, -1}, 2, NULL, NULL, &error), SLUICE_FAILED);
    ASSERT_SAYS(error.message, "outside the model's vocabulary");
    cr_assert(sluice_sequence_length(first) == 100 && sluice_sequence_length(second) == 0);
}

#ifdef __SANITIZE_ADDRESS__
// NOLINTNEXTLINE(bugprone-reserved-identifier): the sanitizer's, for which gcc has no header
int __sanitizer_install_malloc_and_free_hooks(void (*)(const volatile void *, size_t), void (*)(const volatile void *));

static _Atomic unsigned allocation_count;

static void count_allocation(const volatile void *memory, size_t bytes)
{
    (void)memory, (void)bytes;
    allocation_count++;
}

static void ignore_free(const volatile void *memory)
{
    (void)memory;
}

static void check_allocations(void)
{
    start((sluice_options){.cache_limit = SLUICE_CACHE_SHARE, .cache_share = 0.1, .thread_count = 2});
    sluice_sampler *sampler;
    cr_assert_eq(sluice_sampler_create(model, &(sluice_sampling){.temperature = 1, .top_p = 0.9f}, &sampler, &error),
                 SLUICE_OK);
    feed_text(first, 1, 60);
    cr_assert(__sanitizer_install_malloc_and_free_hooks(count_allocation, ignore_free));
    for (int step = 0; step < 10; step++)
        sluice_sample(sampler, first, feed_text(first, 1, 1).values);
    unsigned while_decoding = allocation_count;
    second = new_sequence(model);
    sluice_sampler_free(sampler);
    cr_assert(while_decoding == 0 && allocation_count > 0);
}

Test(sequence, decoding_allocates_nothing)
{
    check_allocations();
}

Test(sequence, decoding_with_local_layers_allocates_nothing)
{
    family = "qwen35moe";
    check_allocations();
}
#else
Test(sequence, decoding_allocates_nothing)
{
    cr_skip_test("only the sanitizer build counts allocations");
}
#endif
