#include <criterion/criterion.h>
#include <criterion/redirect.h>
#include <jansson.h>
#include <string.h>

#include "tests/support/scratch.h"
#include "tools/arguments.h"

static struct error error;

static struct arguments sample_arguments(void)
{
    static const char text[] = "# model=m layers=1 experts=4 topk=1\np 0 0 1\nd 1 0 1\nd 2 0 2\nd 3 0 3\nd 4 0 2\n";
    static struct path path;
    path = scratch_file("a.trace", text, strlen(text));
    return (struct arguments){.operand = path.text, .policy = "lru", .cache = {.kind = AMOUNT_SHARE, .share = 0.25}};
}

Test(replay_command, prints_the_hit_rate_as_json, .init = cr_redirect_stdout)
{
    struct arguments arguments = sample_arguments();
    arguments.json = true;
    ASSERT_OK(replay_command(&arguments, &error));
    fflush(stdout);
    json_t *result = json_loadf(cr_get_redirected_stdout(), JSON_DISABLE_EOF_CHECK, NULL);
    cr_assert_eq(json_real_value(json_object_get(result, "hit_rate")), 0.25);
    json_decref(result);
}

static void check_refusal(struct arguments arguments, const char *cure)
{
    cr_assert_eq(replay_command(&arguments, &error), MISUSED);
    ASSERT_SAYS(error.message, cure);
}

Test(replay_command, refuses_what_it_cannot_honour)
{
    struct arguments arguments = sample_arguments();
    arguments.pin = (struct amount){.kind = AMOUNT_SHARE, .share = 0.25};
    check_refusal(arguments, "Add --history");
    arguments.history = 1;
    check_refusal(arguments, "leaves no decode token");
    arguments.pin.share = 0.5;
    check_refusal(arguments, "Lower --pin");
    arguments.cache = (struct amount){.kind = AMOUNT_BYTES, .bytes = GIB};
    check_refusal(arguments, "--cache 5%");
}
