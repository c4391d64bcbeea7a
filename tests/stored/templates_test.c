/* A template that runs out of memory is not to blame for that. The link puts a stand-in before pool_take(). */
#include <errno.h>

#include "engine/model.h"
#include "engine/text/chat/chat.h"
#include "tests/stored/rig.h"

static long taken_count, refused;

void *take_from_pool(struct pool *pool, size_t bytes) __asm__("__real_pool_take");
void *take_unless_refused(struct pool *pool, size_t bytes) __asm__("__wrap_pool_take");

void *take_unless_refused(struct pool *pool, size_t bytes)
{
    if (refused == 0 || ++taken_count != refused)
        return take_from_pool(pool, bytes);
    errno = ENOMEM;
    return NULL;
}

static status open_and_render(const sluice_model *model, const json_t *messages, struct error *error)
{
    struct chat *chat;
    TRY(chat_open(model->checkpoint, model->tokenizer, NULL, &chat, error));
    struct prompt prompt;
    status result = chat_render(chat, &(struct conversation){.messages = messages}, &prompt, error);
    prompt_free(&prompt);
    chat_close(chat);
    return result;
}

Test(templates, a_lack_of_memory_is_taken_neither_for_a_quirk_nor_for_a_flaw_nor_for_bad_messages)
{
    struct error error;
    sluice_model *model = load_on_cpu(smallest_model("qwen3moe", 1, "m.gguf", 1).text, 0);
    json_t *messages =
        json_pack("[{ss ss} {ss ss}]", "role", "user", "content", "a", "role", "assistant", "content", "b");
    refused = LONG_MAX;
    ASSERT_OK(open_and_render(model, messages, &error));
    for (long count = taken_count, step = 0; step <= 20; step++) {
        taken_count = 0;
        refused = 1 + (count - 1) * step / 20;
        cr_assert_eq(open_and_render(model, messages, &error), FAILED, "Refusal %ld of %ld", refused, count);
        cr_assert(strstr(error.message, "out of memory") && !strstr(error.message, "template"), "%s", error.message);
    }
    json_decref(messages);
    sluice_close(model);
}
