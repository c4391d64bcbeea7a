#include "tests/support/prefixes.h"

#include <unistd.h>

#include "engine/prefixes/record.h"
#include "tests/support/models.h"

struct keeper keeper;

static sluice_model *witness; /* knows no prefixes */

void keeper_load(sluice_options options)
{
    if (!*keeper.model_path.text)
        keeper.model_path = synth_model("qwen3moe", "Q4_K", "model.gguf", 1);
    keeper_unload();
    keeper.folder = scratch_path("state/prefixes");
    options.thread_count = options.thread_count ? options.thread_count : 1;
    keeper.model = loaded_model(keeper.model_path.text, options);
    keeper.block_bytes = keeper.model->kv.block_bytes;
    keeper.file_bytes = RECORD_HEADER_BYTES + keeper.block_bytes;
    listen_to_log();
}

void keeper_open(uint32_t ram_blocks, uint32_t disk_blocks)
{
    keeper_close();
    struct error error;
    struct prefixes_setup setup = {ram_blocks * keeper.block_bytes, disk_blocks * keeper.file_bytes,
                                   keeper.folder.text};
    ASSERT_OK(prefixes_open(keeper.model, &setup, &keeper.prefixes, &error));
}

void keeper_close(void)
{
    prefixes_close(keeper.prefixes);
    keeper.prefixes = NULL;
}

void keeper_unload(void)
{
    keeper_close();
    sluice_close(keeper.model);
    sluice_close(witness);
    keeper.model = witness = NULL;
}

void keeper_settle(void)
{
    while (prefixes_tend(keeper.prefixes))
        usleep(200);
}

struct prompt continued(struct prompt start, uint32_t seed, size_t count)
{
    for (size_t i = 0; i < count; i++)
        start.tokens[start.count++] = (int32_t)((i == 0 ? seed : scramble(scramble(seed) + i)) % TINY_VOCABULARY);
    return start;
}

size_t matched(struct prompt prompt)
{
    return prefixes_match(keeper.prefixes, prompt.tokens, prompt.count);
}

static struct logits finish(sluice_sequence *sequence, const struct prompt *prompt)
{
    struct logits logits;
    sluice_error error;
    size_t done = sluice_sequence_length(sequence);
    while (sluice_sequence_feed(sequence, prompt->tokens + done, prompt->count - done, logits.values, NULL, &error))
        if (!prefixes_make_room(keeper.prefixes))
            cr_assert_fail("%s", error.message);
    return logits;
}

static struct logits afresh(const struct prompt *prompt)
{
    sluice_options options = {.thread_count = 1, .context_tokens = 1024, .kv = sluice_get_layout(keeper.model).kv};
    if (!witness)
        witness = loaded_model(keeper.model_path.text, options);
    sluice_sequence *sequence = new_sequence(witness);
    struct logits logits = finish(sequence, prompt);
    sluice_sequence_free(sequence);
    return logits;
}

size_t serve_prompt_hastily(struct prompt prompt)
{
    sluice_sequence *sequence = new_sequence(keeper.model);
    size_t shared_count;
    cr_assert(prefixes_restore(keeper.prefixes, prompt.tokens, prompt.count - 1, sequence, &shared_count));
    size_t restored_count = sluice_sequence_length(sequence);
    struct logits logits = finish(sequence, &prompt);
    if (restored_count > 0)
        ASSERT_SAME_LOGITS(logits, afresh(&prompt));
    prefixes_keep(keeper.prefixes, sequence, prompt.count);
    sluice_sequence_free(sequence);
    return restored_count;
}

size_t serve_prompt(struct prompt prompt)
{
    size_t restored_count = serve_prompt_hastily(prompt);
    keeper_settle();
    return restored_count;
}
