/* An agent's conversation, with published templates. */
#include <glob.h>

#include "tests/engine/chat/talk.h"

#define OPENING SAYS("developer", "#1") SAYS("developer", "#2") USER("#3") SYSTEM("#4")
#define START OPENING CALL("`content`: null", "`{}`") RESULT("#5")

static struct rendered render_with(const char *path, const char *messages)
{
    struct error error;
    struct chat *chat = NULL;
    ASSERT_OK(chat_open(NULL, NULL, path, &chat, &error));
    return render_once(chat, messages, TOOLS);
}

Test(published, every_message_stays_in_its_place_as_the_conversation_grows)
{
    glob_t found;
    if (glob(source_path("../shared/conformance/templates/*.jinja").text, 0, NULL, &found) != 0)
        cr_skip_test("needs ../shared/conformance");
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *path = found.gl_pathv[i];
        struct rendered before = render_with(path, START);
        struct rendered after = render_with(path, START ASSISTANT("#6") SYSTEM("#7") USER("#8"));
        const char *at = after.text;
        for (char mark[] = "#1"; at && mark[1] <= '8'; mark[1]++)
            at = strstr(at, mark);
        cr_expect(at && !strstr(after.text, "None"), "%s gives: %s", path, after.text);
        const char *end = strstr(before.text, "#4");
        cr_expect(end && strncmp(before.text, after.text, (size_t)(end - before.text)) == 0, "%s gives: %s", path,
                  before.text);
    }
    globfree(&found);
}
