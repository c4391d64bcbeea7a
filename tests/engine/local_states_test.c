/* The sequence calls mean the same for windowed and recurrent layers, whose state cannot be cut back. */
#include <criterion/criterion.h>
#include <unistd.h>

#include "engine/sequence.h"
#include "tests/support/engine.h"
#include "tests/support/models.h"

/* All loans then come from one place. */
static const sluice_options uncached = {.cache_limit = SLUICE_CACHE_SHARE};

static sluice_error error;
static sluice_model *model, *witness;
static sluice_sequence *first, *second;
static unsigned row_count; /* that have been computed */

static void count_rows(void *context, uint32_t layer, const uint32_t *choices, uint32_t token_count)
{
    (void)context, (void)choices;
    row_count += layer == 0 ? token_count : 0;
}

static void stop(void)
{
    sluice_sequence_free(first);
    sluice_sequence_free(second);
    sluice_close(model);
    sluice_close(witness);
    first = second = NULL;
    model = witness = NULL;
}

TestSuite(local_states, .fini = stop);

/* With `state_count` 0 it has those of the plan, which for a tiny model are many. */
static void start(const char *family, sluice_options options, uint32_t state_count)
{
    stop();
    unlink(scratch_path("model.gguf").text);
    struct path path = synth_model(family, NULL, "model.gguf", 1);
    options.thread_count = 1;
    options.context_tokens = 1024;
    witness = loaded_model(path.text, (sluice_options){.kv = options.kv, .thread_count = 1});
    options.gpu = "off";
    options.census = SLUICE_CENSUS_IGNORE;
    cr_assert_eq(sluice_open(path.text, &options, &model, &error), SLUICE_OK, "%s", error.message);
    model->budget.state_count = state_count ? state_count : model->budget.state_count;
    cr_assert_eq(sluice_load(model, NULL, &error), SLUICE_OK, "%s", error.message);
    sluice_observe(model, &(sluice_observer){.route = count_rows});
    first = new_sequence(model);
}

#define EACH_FAMILY(each) for (const char *const *(each) = local_families; *(each); (each)++)

/* Feeds `count` tokens of a text, and returns how many rows that took. */
static unsigned check_feed(sluice_sequence *sequence, uint64_t seed, size_t count)
{
    row_count = 0;
    struct logits logits = feed_text(sequence, seed, count), expected;
    sluice_sequence *twin = new_sequence(witness);
    cr_assert_eq(sluice_sequence_feed(twin, sequence->tokens, sequence->table.length, expected.values, NULL, &error),
                 SLUICE_OK);
    sluice_sequence_free(twin);
    ASSERT_SAME_LOGITS(logits, expected);
    return row_count;
}

Test(local_states, truncating_goes_back_to_where_a_prompt_began_or_ended_or_to_the_start)
{
    EACH_FAMILY (family) {
        start(*family, (sluice_options){.batch_rows = 48}, 0);
        feed_text(first, 1, 100);
        feed_text(first, 1, 40);
        for (int step = 0; step < 3; step++)
            cr_assert_eq(check_feed(first, 1, 1), 1);
        sluice_sequence_truncate(first, 141);
        cr_assert_eq(sluice_sequence_length(first), 141);
        sluice_sequence_truncate(first, 140);
        cr_assert_eq(check_feed(first, 2, 1), 1);
        sluice_sequence_truncate(first, 120);
        cr_assert_eq(check_feed(first, 3, 1), 21);
        sluice_sequence_truncate(first, 70);
        cr_assert_eq(check_feed(first, 4, 2), 72);
    }
}

Test(local_states, forks_share_a_state_and_then_go_their_own_ways_in_place)
{
    EACH_FAMILY (family) {
        start(*family, (sluice_options){.kv = "q8"}, 2);
        feed_text(first, 1, 140);
        cr_assert_eq(sluice_sequence_fork(first, &second, &error), SLUICE_OK);
        cr_assert_eq(first->table.trail.now.state, second->table.trail.now.state);
        cr_assert_eq(check_feed(second, 2, 5), 5);
        cr_assert_eq(check_feed(first, 1, 1), 1);
        const struct local_state *state = second->table.trail.now.state;
        cr_assert_eq(check_feed(second, 2, 1), 1);
        cr_assert_eq(second->table.trail.now.state, state);
        sluice_sequence_truncate(second, 130); /* it writes blocks again that the first has too */
        check_feed(second, 3, 1);
        cr_assert_eq(check_feed(first, 1, 1), 1);
    }
}

static bool stop_at_call(void *calls_left, uint64_t done, uint64_t total)
{
    (void)done, (void)total;
    return --*(unsigned *)calls_left > 0;
}

static void cancel_feed(size_t count, unsigned call)
{
    int32_t tokens[64] = {0};
    cr_assert_eq(sluice_sequence_feed(first, tokens, count, NULL, &(sluice_watcher){stop_at_call, &call}, &error),
                 SLUICE_CANCELLED);
}

Test(local_states, a_cancelled_feed_leaves_the_finished_passes_with_spare_states_or_without)
{
    EACH_FAMILY (family) {
        for (uint32_t state_count = 1; state_count <= 4; state_count += 3) {
            start(*family, (sluice_options){.batch_rows = 16}, state_count);
            feed_text(first, 1, 30);
            cancel_feed(64, 4 + 3);
            cr_assert_eq(sluice_sequence_length(first), 30 + 16);
            cr_assert_eq(check_feed(first, 1, 2), state_count > 1 ? 2 : 48);
            feed_text(first, 1, 1);
            cancel_feed(1, 3);
            cancel_feed(1, 2);
            cr_assert_eq(sluice_sequence_length(first), 49);
            cr_assert_eq(check_feed(first, 1, 1), state_count > 1 ? 2 : 50);
        }
    }
}

Test(local_states, too_many_sequences_are_refused_and_all_memory_returns)
{
    start("qwen35moe", uncached, 1);
    uint64_t whole_bytes = pager_lendable_bytes(model->pager);
    feed_text(first, 1, 10);
    cr_assert_eq(sluice_sequence_fork(first, &second, &error), SLUICE_OK);
    cr_assert_eq(sluice_sequence_feed(second, (int32_t[]){1}, 1, NULL, NULL, &error), SLUICE_FAILED);
    ASSERT_SAYS(error.message, "raise --parallel");
    cr_assert_eq(sluice_sequence_length(second), 10);
    sluice_sequence_truncate(first, 0);
    cr_assert_eq(check_feed(second, 1, 1), 1);
    sluice_sequence_truncate(second, 0);
    cr_assert_eq(pager_lendable_bytes(model->pager), whole_bytes);
}

Test(local_states, a_held_state_sinks_into_the_room_of_freed_blocks)
{
    start("gemma4", uncached, 0);
    uint64_t whole_bytes = pager_lendable_bytes(model->pager);
    second = new_sequence(model);
    cr_assert(kv_table_extend(&second->table, 900));
    feed_text(first, 1, 10);
    struct local_state *state = first->table.trail.now.state;
    static uint8_t before[MIB];
    cr_assert_leq(state->loan.bytes, sizeof before);
    memcpy(before, state->loan.data, state->loan.bytes);
    local_state_hold(state);
    sluice_sequence_truncate(first, 0);
    sluice_sequence_truncate(second, 0);
    cr_assert_lt(pager_lendable_bytes(model->pager), whole_bytes - 15 * model->kv.block_bytes);
    cr_assert(local_state_sink(&model->kv.locals, state) && !local_state_sink(&model->kv.locals, state));
    cr_assert_eq(pager_lendable_bytes(model->pager), whole_bytes - state->loan.bytes);
    cr_assert(memcmp(before, state->loan.data, state->loan.bytes) == 0);
    local_state_release(&model->kv.locals, state);
}

static void check_feigning(const char *family, const char *kv)
{
    start(family, (sluice_options){.kv = kv, .cache_limit = SLUICE_CACHE_SHARE}, 0);
    struct loan dirt = {0};
    cr_assert(pager_lend(model->pager, &dirt, pager_lendable_bytes(model->pager)));
    memset(dirt.data, 0xff, dirt.bytes);
    pager_repay(model->pager, &dirt);
    ASSERT_OK(sequence_feign(first, 200, inner_error(&error)));
    row_count = 0;
    struct logits logits = feed_text(first, 1, 5);
    feed_text(first, 1, 1);
    sluice_sequence_truncate(first, 200);
    ASSERT_SAME_LOGITS(feed_text(first, 1, 5), logits);
    cr_assert_eq(row_count, 11);
}

Test(local_states, a_feigned_sequence_is_finite_and_can_be_returned_to)
{
    EACH_FAMILY (family)
        check_feigning(*family, "f16");
    check_feigning("gemma4", "q4");
    check_feigning("deepseek2", "q8");
    for (const char *const *family = giant_families; *family; family++)
        check_feigning(*family, "q8");
}
