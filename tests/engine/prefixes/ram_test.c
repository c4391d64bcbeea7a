#include "tests/support/prefixes.h"

TestSuite(ram, .fini = keeper_unload);

static void start(uint32_t context_blocks, uint32_t ram_blocks)
{
    keeper_load((sluice_options){.context_tokens = context_blocks * BLOCK});
    keeper_open(ram_blocks, 0);
}

Test(ram, prompts_match_to_the_token)
{
    start(16, AMPLE_BLOCKS);
    cr_assert_eq(serve_prompt(PROMPT(1, 140)), 0);
    cr_assert_eq(serve_prompt(PROMPT(1, 140)), 139);
    const size_t lengths[] = {1, 63, 64, 65, 128, 140};
    for (size_t i = 0; i < COUNT_OF(lengths); i++)
        cr_assert_eq(serve_prompt(continued(PROMPT(1, lengths[i]), 2, 3)), lengths[i]);
    cr_assert_eq(matched(PROMPT(1, 200)), 140);
    cr_assert_eq(matched(PROMPT(3, 200)), 0);
    cr_assert_eq(matched(PROMPT(1, 0)), 0);
}

Test(ram, blocks_are_shared_with_sequences_and_between_prefixes)
{
    start(16, AMPLE_BLOCKS);
    sluice_sequence *running = new_sequence(keeper.model);
    feed_text(running, 1, 130);
    prefixes_keep(keeper.prefixes, running, 130);
    cr_assert(keeper.model->kv.used_count == 3 && prefixes_usage(keeper.prefixes).ram_bytes == 0);

    struct prompt prompt = {.count = 130};
    memcpy(prompt.tokens, running->tokens, 130 * sizeof(int32_t));
    feed_text(running, 1, 5);
    prefixes_keep(keeper.prefixes, running, 135);
    cr_assert_eq(keeper.model->kv.used_count, 3, "the longer last block replaces the shorter");
    cr_assert_eq(serve_prompt(continued(prompt, 2, 9)), 130);
    sluice_sequence_free(running);
    cr_assert_eq(prefixes_usage(keeper.prefixes).ram_bytes, 4 * keeper.block_bytes);
}

/* Field case 15. */
Test(ram, a_side_request_leaves_the_conversation_and_shares_its_start)
{
    start(16, 6);
    struct prompt system = PROMPT(1, 100), conversation = continued(system, 2, 120);
    serve_prompt(PROMPT(9, 100));
    serve_prompt(conversation);
    cr_assert_eq(serve_prompt(continued(system, 3, 10)), 100);
    cr_assert_eq(prefixes_usage(keeper.prefixes).ram_bytes, 6 * keeper.block_bytes);
    cr_assert_eq(serve_prompt(continued(conversation, 4, 10)), 220);
    cr_assert_eq(matched(PROMPT(9, 100)), BLOCK, "the oldest lost its end");
}

Test(ram, what_a_waiting_request_matched_outlasts_newer_prefixes)
{
    start(16, 2);
    serve_prompt(PROMPT(1, 10));
    cr_assert_eq(matched(PROMPT(1, 20)), 10);
    serve_prompt(PROMPT(2, 10));
    serve_prompt(PROMPT(3, 10));
    cr_assert_eq(matched(PROMPT(2, 20)), 0);
    cr_assert_eq(serve_prompt(PROMPT(1, 20)), 10);
}

Test(ram, prefixes_never_keep_a_sequence_from_the_whole_context)
{
    start(2, AMPLE_BLOCKS);
    serve_prompt(PROMPT(1, 128));
    cr_assert_eq(serve_prompt(continued(PROMPT(1, 100), 2, 28)), 100, "it has to write into a shared block");
    cr_assert_eq(serve_prompt(PROMPT(3, 128)), 0);
    cr_assert(prefixes_make_room(keeper.prefixes) && prefixes_make_room(keeper.prefixes));
    cr_assert(!prefixes_make_room(keeper.prefixes) && keeper.model->kv.borrowed_count == 0);
}

Test(ram, blocks_that_were_computed_twice_can_be_given_up)
{
    start(4, AMPLE_BLOCKS);
    sluice_sequence *first = new_sequence(keeper.model), *second = new_sequence(keeper.model);
    feed_text(first, 1, BLOCK);
    feed_text(second, 1, 2 * BLOCK);
    prefixes_keep(keeper.prefixes, first, BLOCK);
    prefixes_keep(keeper.prefixes, second, 2 * BLOCK);
    cr_assert_not(prefixes_make_room(keeper.prefixes));
    sluice_sequence_free(first);
    cr_assert(prefixes_make_room(keeper.prefixes));
    cr_assert_eq(keeper.model->kv.used_count, 2);
    sluice_sequence_free(second);
}

Test(ram, freed_blocks_return_to_the_cache_though_a_prefix_lay_above_them)
{
    start(16, 1);
    uint64_t whole_bytes = pager_lendable_bytes(keeper.model->pager);
    sluice_sequence *passing = new_sequence(keeper.model);
    struct error error;
    ASSERT_OK(sequence_feign(passing, 15 * BLOCK, &error));
    serve_prompt(PROMPT(1, 20));
    sluice_sequence_free(passing);
    cr_assert_eq(keeper.model->kv.borrowed_count, 16);
    keeper_settle();
    cr_assert_eq(keeper.model->kv.borrowed_count, 1 + KV_SLACK_BLOCKS);
    cr_assert_eq(serve_prompt(PROMPT(1, 100)), 20);
    cr_assert_eq(keeper.model->kv.borrowed_count, 1 + KV_SLACK_BLOCKS, "small changes leave the cache alone");
    keeper_close();
    cr_assert_eq(pager_lendable_bytes(keeper.model->pager), whole_bytes);
}

static struct prompt prompt_of(const char *text)
{
    struct prompt prompt = {0};
    sluice_error error;
    for (const char *at = text; *at; at++) {
        int32_t *tokens;
        size_t count;
        cr_assert(sluice_tokenize(keeper.model, at, 1, 0, &tokens, &count, &error) == SLUICE_OK && count == 1);
        prompt.tokens[prompt.count++] = tokens[0];
        free(tokens);
    }
    return prompt;
}

#define HISTORY "User: what is in the folder of this project? Assistant: je vérifie."
#define CALL "<call>{\"name\": \"ls\"}</call> and the rest of that turn"

/* Field case 14. */
Test(ram, a_changed_history_is_logged_with_the_text_on_both_sides)
{
    keeper_load((sluice_options){0});
    for (uint32_t disk_blocks = 0; disk_blocks <= 8; disk_blocks += 8) {
        keeper_open(disk_blocks ? 0 : AMPLE_BLOCKS, disk_blocks);
        serve_prompt(prompt_of(HISTORY "\n\x1b\xc2\x9b\xff" CALL));
        listen_to_log();
        serve_prompt(prompt_of(HISTORY "\n\x1b\xc2\x9b\xff" CALL " and a next turn, which is long enough to matter"));
        serve_prompt(prompt_of(HISTORY " Little."));
        serve_prompt(prompt_of("Nothing in common with any of the others, and long."));
        cr_assert_eq(logged(""), 0);
        serve_prompt(prompt_of(HISTORY "\n\x1b\xc2\x9b\xff" CALL " and"));
        cr_assert_eq(serve_prompt(prompt_of(HISTORY CALL)), strlen(HISTORY));
        cr_assert_eq(logged("at token 68:"), 1);
        cr_assert_eq(logged("Assistant: je vérifie.\", that had \"\\n\\u001b\\u009b\\xff<call>{\\\"name"), 1);
        cr_assert_eq(logged("this has \"<call>{\\\"name"), 1);
    }
}
