/* sluice chat: a conversation in the terminal. */
#include <stdlib.h>
#include <string.h>

#include "tools/chat/input.h"
#include "tools/chat/partner.h"
#include "tools/interrupt.h"
#include "tools/load.h"
#include "tools/report.h"

#define SPACE " \t\n"

struct chat {
    struct input *input;
    struct partner *partner;
    json_t *system;   /* a message, or NULL */
    json_t *turns;    /* the others. The last is the user's if it got no answer. */
    unsigned attempt; /* at the last answer, from 0 */
    bool has_ended;
};

static json_t *message_of(const char *role, const char *text, size_t size)
{
    return json_pack("{ss so}", "role", role, "content", json_lenient_string(text, size));
}

static bool awaits_answer(const struct chat *chat)
{
    return json_array_size(chat->turns) % 2 == 1;
}

static void drop_last_turn(struct chat *chat)
{
    json_array_remove(chat->turns, json_array_size(chat->turns) - 1);
}

/* As much as was said, if it was stopped. */
static void keep_answer(struct chat *chat, const struct view *view)
{
    json_t *message = message_of("assistant", view->said[VOICE_TEXT].bytes, view->said[VOICE_TEXT].size);
    if (view->said[VOICE_REASONING].size > 0)
        json_object_set_new(message, "reasoning_content",
                            json_lenient_string(view->said[VOICE_REASONING].bytes, view->said[VOICE_REASONING].size));
    json_array_append_new(chat->turns, message);
}

static status answer(struct chat *chat, struct error *error)
{
    json_t *messages = json_pack("[O*]", chat->system);
    struct view view;
    status result = view_begin(&view, error);
    if (json_array_extend(messages, chat->turns) != 0)
        result = FAIL_NO_MEMORY(error);
    if (result == OK) {
        sigset_t before = interrupt_hold();
        result = chat->partner->answer(chat->partner, messages, chat->attempt, &view, error);
        interrupt_release(&before);
        view_end(&view, result);
        if (result == OK || (result == CANCELLED && view.piece_count > 0))
            keep_answer(chat, &view);
    }
    view_free(&view);
    json_decref(messages);
    return result;
}

static status say(struct chat *chat, const char *text, size_t size, struct error *error)
{
    if (awaits_answer(chat))
        drop_last_turn(chat);
    chat->attempt = 0;
    if (json_array_append_new(chat->turns, message_of("user", text, size)) != 0)
        return FAIL_NO_MEMORY(error);
    return answer(chat, error);
}

static status retry(struct chat *chat, struct error *error)
{
    if (json_array_size(chat->turns) == 0)
        return FAIL(error, "There is nothing to retry. Write a message first.");
    if (!awaits_answer(chat)) {
        drop_last_turn(chat);
        chat->attempt++;
    }
    return answer(chat, error);
}

static void set_system(struct chat *chat, const char *text)
{
    json_decref(chat->system);
    chat->system = text && *text ? message_of("system", text, strlen(text)) : NULL;
}

static void show_help(void)
{
    view_note(
        "/clear        Start a new conversation\n"
        "/retry        Answer the last message again\n"
        "/system TEXT  Set the system message; without TEXT, remove it\n"
        "/exit         Leave, as Ctrl-D does\n"
        "Ctrl-C stops an answer, or clears the line.\n"
        "For several lines, paste them, press Alt-Enter, end a line with \\ or put them between \"\"\" and \"\"\".\n"
        "To send a word that starts with a slash, put a space before it.");
}

static bool is_command(const char *text, const char *name)
{
    return strcspn(text, SPACE) == strlen(name) && strncmp(text, name, strlen(name)) == 0;
}

/* A path, as in "/etc/fstab is empty", is no command. */
static bool looks_like_command(const char *text)
{
    return text[0] == '/' && strspn(text + 1, "abcdefghijklmnopqrstuvwxyz?") + 1 == strcspn(text, SPACE);
}

static status obey(struct chat *chat, struct entry entry, struct error *error)
{
    const char *text = entry.text, *rest = text + strcspn(text, SPACE);
    rest += strspn(rest, SPACE);
    if (is_command(text, "/system")) {
        set_system(chat, rest);
        view_note(chat->system ? "The system message is set." : "There is no system message now.");
    } else if (!entry.is_one_line || !looks_like_command(text)) {
        return strspn(text, SPACE) == entry.size ? OK : say(chat, text, entry.size, error);
    } else if (is_command(text, "/retry")) {
        return retry(chat, error);
    } else if (is_command(text, "/clear")) {
        json_array_clear(chat->turns);
        view_note("The conversation starts afresh.");
    } else if (is_command(text, "/help") || is_command(text, "/?")) {
        show_help();
    } else if (is_command(text, "/exit") || is_command(text, "/quit")) {
        chat->has_ended = true;
    } else {
        return FAIL(error, "There is no command %.*s. /help lists them.", (int)strcspn(text, SPACE), text);
    }
    return OK;
}

/* A person can go on after a failure. A script cannot, as its next line may build on the answer. */
static status converse(struct chat *chat, struct error *error)
{
    while (!chat->has_ended) {
        struct entry entry;
        TRY(input_read(chat->input, &entry, error));
        if (!entry.text)
            return OK;
        status result = obey(chat, entry, error);
        free(entry.text);
        if (result != OK && (!input_is_typed(chat->input) || ferror(stdout)))
            return result == CANCELLED ? CANCELLED : FAILED;
        if (result != OK && result != CANCELLED)
            view_note("%s", error->message);
    }
    return OK;
}

static status run_chat(struct chat *chat, const struct arguments *arguments, struct error *error)
{
    sluice_ask checked;
    TRY(ask_from_arguments(arguments, &checked, error));
    TRY(input_open(arguments->state_dir, &chat->input, error));
    TRY(remote_open(arguments, &chat->partner, error));
    if (!chat->partner)
        TRY(local_open(arguments, &chat->partner, error));
    if (!input_is_typed(chat->input))
        return converse(chat, error);
    sigset_t before = interrupt_hold();
    view_note("/help lists the commands; Ctrl-D leaves.");
    status result = converse(chat, error);
    interrupt_release(&before);
    return result;
}

status chat_command(const struct arguments *arguments, struct error *error)
{
    struct chat chat = {.turns = json_array()};
    set_system(&chat, arguments->system);
    status result = run_chat(&chat, arguments, error);
    input_close(chat.input);
    if (chat.partner)
        chat.partner->close(chat.partner);
    json_decref(chat.system);
    json_decref(chat.turns);
    return result;
}
