#include <criterion/criterion.h>
#include <stdlib.h>

#include "engine/format/paths.h"
#include "io/log.h"
#include "tests/support/scratch.h"
#include "tools/options.h"
#include "tools/parse.h"

static struct arguments arguments;
static struct error error, notes;

static void add_note(void *context, const char *line)
{
    error_append(context, "%s\n", line);
}

/* `words` are a command and its flags, with spaces between them. */
static status parse_bytes(const char *words, const char *bytes, size_t size)
{
    static struct file_path line;
    static struct path file;
    line = path_format("%s", words);
    file = scratch_file("etc/sluice.conf", bytes, size);
    const char *argv[16] = {0};
    size_t count = 0;
    for (char *rest = line.text; rest;)
        argv[count++] = strsep(&rest, " ");
    argv[count++] = "--config";
    argv[count] = file.text;
    notes.message[0] = '\0';
    log_redirect(add_note, &notes);
    enum request request;
    return parse_command_line(argv, &request, &arguments, &error);
}

static status parse(const char *words, const char *text)
{
    return parse_bytes(words, text, strlen(text));
}

Test(config, lines_read_as_people_write_them)
{
    static const char *const lines[] = {"top-k = 7",    "top_k=7",        "top-k\u00a0=\u00a07\u00a0",
                                        "  Top-K:\t7 ", "top-k : 7",      "top-k 7",
                                        "--top-k 7 \\", "--top_k=7",      "top-k = \"7\" # why",
                                        "top-k = '7'",  "top-k = 7 #why", "; a\n# b\n\ntop-k = 7\ntop-k = 7\n"};
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        ASSERT_OK(parse("run m", lines[i]));
        cr_assert(arguments.top_k == 7 && flag_was_given(&arguments, "top-k"), "%s", lines[i]);
    }
    ASSERT_OK(parse("run m", "raw # bare\njson = Yes\nstats: false\n-t 3"));
    cr_assert(arguments.raw && arguments.json && !arguments.stats && arguments.threads == 3);
    ASSERT_OK(parse("serve m", "--host ::1"));
    cr_assert_str_eq(arguments.host, "::1");
}

Test(config, values_keep_their_signs)
{
    static const char *const prompts[][2] = {{"prompt = a = b # c: d", "a = b # c: d"},
                                             {"prompt = # Title", "# Title"},
                                             {"prompt = \"Hi\" is -not rude", "\"Hi\" is -not rude"},
                                             {"prompt = \" a\\n\\\"b\\\" \\d\" # c", " a\n\"b\" \\d"},
                                             {"prompt = 'a\\n'", "a\\n"},
                                             {"prompt =", ""}};
    for (size_t i = 0; i < COUNT_OF(prompts); i++) {
        ASSERT_OK(parse("run m", prompts[i][0]));
        cr_assert_str_eq(arguments.prompt, prompts[i][1]);
    }
    ASSERT_OK(parse("serve m", "api-key = a#b== # mine\napi-key = #c,d\nchat-template-kwargs = {\"a\": \" #\"}"));
    cr_assert_eq(arguments.api_keys.count, 3);
    cr_assert_str_eq(arguments.api_keys.items[0], "a#b==");
    cr_assert_str_eq(arguments.api_keys.items[1], "#c");
    cr_assert_str_eq(arguments.template_variables, "{\"a\": \" #\"}");
}

Test(config, every_flag_can_be_set)
{
    for (const struct flag *flag = flag_table; flag < flag_table + flag_count; flag++) {
        enum command_id id = (enum command_id)__builtin_ctz(flag->commands);
        struct file_path text = path_format("%s = %s", flag->name, flag->value_name ? flag_example(flag) : "true");
        for (const struct flag *other = flag_table; other < flag_table + flag_count; other++)
            if (other->required && command_takes(id, other))
                text = path_format("%s\n%s = %s", text.text, other->name, flag_example(other));
        if (strcmp(flag->name, "config") == 0)
            continue;
        ASSERT_OK(parse(path_format("%s%s", command_table[id].name, flag == flag_table ? "" : " m").text, text.text));
        cr_assert(arguments.given[flag - flag_table], "%s", text.text);
    }
}

Test(config, paths_start_at_the_files_folder)
{
    setenv("HOME", "/home/me", true);
    ASSERT_OK(
        parse("run", "model = my model.gguf\nfile = -\ndrive = ~/a@1G\ndrive = b\ndrive = /c\ndraft = owner/name"));
    cr_assert_str_eq(arguments.operand, scratch_path("etc/my model.gguf").text);
    cr_assert_str_eq(arguments.file, "-");
    cr_assert_str_eq(arguments.drives.items[0], "/home/me/a@1G");
    cr_assert_str_eq(arguments.drives.items[1], scratch_path("etc/b").text);
    cr_assert_str_eq(arguments.drives.items[2], "/c");
    cr_assert_str_eq(arguments.draft, "owner/name");
    scratch_file("etc/owner/name/config.json", "", 0);
    ASSERT_OK(parse("run -f here.txt", "model = owner/name"));
    cr_assert_str_eq(arguments.operand, scratch_path("etc/owner/name").text);
    cr_assert_str_eq(arguments.file, "here.txt");
}

Test(config, command_line_wins_over_section_over_file_over_variables)
{
    static const char text[] = "model = theirs\nport = 1\nqueue = 1\nctx = 1\nverbose\napi-key = a\napi-key = b\n"
                               "[serve]\nport = 2\nqueue = 2\nverbose = off\n[ chat ] # other\nctx = 5";
    setenv("LLAMA_ARG_CTX_SIZE", "9", true);
    setenv("LLAMA_ARG_ALIAS", "name", true);
    ASSERT_OK(parse("serve ours --port 3 --api-key c", text));
    cr_assert(arguments.port == 3 && arguments.queue == 2 && arguments.context == 1 && !arguments.verbose);
    cr_assert(arguments.api_keys.count == 1 && strcmp(arguments.api_keys.items[0], "c") == 0);
    cr_assert_str_eq(arguments.operand, "ours");
    cr_assert_str_eq(arguments.alias, "name");
    ASSERT_SAYS(notes.message, "Skipped LLAMA_ARG_CTX_SIZE");

    ASSERT_OK(parse("run m -p a", "file = b"));
    cr_assert(arguments.prompt && !arguments.file);
    ASSERT_OK(parse("run m -f b", "prompt = a"));
    cr_assert(!arguments.prompt && arguments.file);
}

Test(config, flags_of_other_commands_share_one_log_line)
{
    ASSERT_OK(parse("plan m", "port = 1\napi-key = hunter\napi-key = more\nmlock\nram = 2G\n[serve]\nqueue = 1"));
    cr_assert_eq(arguments.ram_bytes, 2 * GIB);
    cr_assert_str_eq(
        notes.message,
        path_format("Skipped in %s: --port, --api-key, --mlock, which plan does not take.\n", arguments.config).text);
}

Test(config, names_of_llama_server_work)
{
    static const char text[] = "ctx-size = 512\nngl = 0\n-fa on\nembeddings = false\ndraft = 4\nseed = -1\nwarmup = 8";
    ASSERT_OK(parse("serve m", text));
    cr_assert(arguments.context == 512 && !strcmp(arguments.gpu, "off") && arguments.draft_tokens == 4);
    ASSERT_SAYS(notes.message, "Skipped -fa: ");
    ASSERT_OK(parse("bench m", text));
    cr_assert(arguments.context == 512 && arguments.seed == 1 && arguments.warmup == 8 && !arguments.draft);
}

Test(config, mistakes_are_refused_by_line_and_show_no_key)
{
    static const char *const cases[][2] = {
        {"\r\n\r\ncahce = 1G", "sluice.conf, line 3: serve has no flag --cahce. Did you mean --cache?"},
        {"apikey = hunter", "Did you mean --api-key?"},
        {"api-key = a\nhunter", "line 2: This names no flag"},
        {"hunter==", "names no flag"},
        {"api-key = \"hunter", "not closed"},
        {"api-key = 'a' hunter", "follows the closing quote"},
        {"api-key = \u201chunter\u201d", "curly"},
        {"api-key = # later", "needs a value"},
        {"--host ::1 --api-key hunter", "second flag"},
        {"port = 1 api-key = hunter", "not \"1 api-key...\""},
        {"ram = lots", "line 1: --ram takes a size"},
        {"port = 1\nport = 2", "line 2: --port was given twice"},
        {"verbose = maybe", "true or false"},
        {"[server]", "such as [serve]"},
        {"[plan]\nport = 1", "line 2: plan has no flag --port. It belongs to chat, serve"},
        {"lora = a", "Merge the adapter"},
        {"config = other", "cannot name another"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        cr_assert_eq(parse("serve m --ram 1G", cases[i][0]), MISUSED, "%s", cases[i][0]);
        ASSERT_SAYS(error.message, cases[i][1]);
        cr_assert(!strstr(error.message, "hunter"), "%s", error.message);
    }
    cr_assert_eq(parse("run m", "prompt = a\nfile = b"), MISUSED);
    ASSERT_SAYS(error.message, "line 2: --prompt and --file cannot go together");
    cr_assert_eq(parse_bytes("run m", "GGUF\3\0\0", 7), MISUSED);
    ASSERT_SAYS(error.message, "is not text");
    static char large[sizeof arguments.copies + 16] = "prompt = ";
    memset(large + strlen(large), 'a', sizeof arguments.copies);
    cr_assert_eq(parse("run m", large), MISUSED);
    ASSERT_SAYS(error.message, "With --prompt, the values take more than");
}

Test(config, file_reads_the_same_however_it_was_saved)
{
    static const char marked[] = "\xef\xbb\xbfp=\xc3\xa9\r\nn=5\r\n",
                      wide[] = "\xff\xfep\0=\0\xe9\0\r\0\n\0n\0=\0005\0";
    ASSERT_OK(parse("run m", marked));
    cr_assert(strcmp(arguments.prompt, "\xc3\xa9") == 0 && arguments.token_count == 5);
    ASSERT_OK(parse_bytes("run m", wide, sizeof wide - 1));
    cr_assert(strcmp(arguments.prompt, "\xc3\xa9") == 0 && arguments.token_count == 5);
}
