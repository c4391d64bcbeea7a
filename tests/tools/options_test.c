#include "tools/options.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <wordexp.h>

#include "engine/format/paths.h"
#include "io/log.h"
#include "tests/support/scratch.h"
#include "tools/help.h"
#include "tools/parse.h"

static wordexp_t words;
static enum request request;
static struct arguments arguments;
static struct error error;
static struct error notes; /* what was logged */

static void keep_note(void *context, const char *line)
{
    error_append(context, "%s\n", line);
}

/* The results last until the next call. */
static status parse(const char *line)
{
    wordfree(&words);
    notes.message[0] = '\0';
    log_redirect(keep_note, &notes);
    cr_assert(wordexp(line, &words, WRDE_NOCMD) == 0, "%s", line);
    return parse_command_line((const char *const *)words.we_wordv, &request, &arguments, &error);
}

static void assert_refused(const char *line, const char *part)
{
    cr_assert_eq(parse(line), MISUSED, "%s", line);
    ASSERT_SAYS(error.message, part);
}

Test(options, defaults_belong_to_the_command)
{
    ASSERT_OK(parse("run m"));
    cr_assert(request == REQUEST_COMMAND && arguments.command == COMMAND_RUN);
    cr_assert(arguments.temperature == 0.8 && arguments.top_k == 40 && arguments.repeat_penalty == 1);
    cr_assert(arguments.seed == UNSET && arguments.token_count == UNSET && arguments.threads == UNSET);
    cr_assert(arguments.ram_bytes == 0 && arguments.cache.kind == AMOUNT_UNSET && !arguments.prompt && !arguments.json);
    ASSERT_OK(parse("bench m"));
    cr_assert(arguments.seed == 1 && arguments.depth == 0 && arguments.prefill == UNSET);
}

Test(options, values_may_follow_or_be_attached)
{
    ASSERT_OK(parse("run -t4 --ctx=99 -n 7 -p '- a=b' --presence-penalty -0.5 --gpu 1 --json -- -m"));
    cr_assert(arguments.threads == 4 && arguments.context == 99 && arguments.token_count == 7 && arguments.json);
    cr_assert(arguments.presence_penalty == -0.5);
    cr_assert_str_eq(arguments.prompt, "- a=b");
    cr_assert_str_eq(arguments.gpu, "1");
    cr_assert_str_eq(arguments.operand, "-m");
    ASSERT_OK(parse("run --model m --prompt=--json --seed 9223372036854775807"));
    cr_assert_str_eq(arguments.operand, "m");
    cr_assert(!arguments.json && arguments.seed == INT64_MAX);
}

Test(options, sizes_read_as_people_type_them)
{
    static const struct {
        const char *text;
        uint64_t bytes;
    } sizes[] = {{"50G", 50 * GIB}, {"50GB", 50 * GIB}, {"1.5GiB", 1536 * MIB}, {"500m", 500 * MIB}, {"12", 12 * GIB},
                 {".5", GIB / 2},   {"8 gb", 8 * GIB},  {"1T", 1024 * GIB},     {"4096B", 4 * KIB}};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        ASSERT_OK(parse(path_format("plan m --ram '%s'", sizes[i].text).text));
        cr_assert_eq(arguments.ram_bytes, sizes[i].bytes, "%s", sizes[i].text);
    }
    static const char *const wrong[] = {"", "G", "-1G", "1,5G", "1.2.3G", "1e3", "0x10", "nan", "8Gigs", "10%"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_refused(path_format("plan m --ram '%s'", wrong[i]).text, "such as 500M");
    assert_refused("plan m --ram 17179869184", "too large");
    assert_refused("plan m --vram 0", "above 0");
}

Test(options, cache_is_a_size_or_a_share)
{
    ASSERT_OK(parse("plan m --cache 12.5%"));
    cr_assert(arguments.cache.kind == AMOUNT_SHARE && arguments.cache.share == 0.125);
    ASSERT_OK(parse("plan m --cache 0"));
    cr_assert(arguments.cache.kind == AMOUNT_BYTES && arguments.cache.bytes == 0);
    assert_refused("plan m --cache 101%", "at most 100%");
}

Test(options, repeated_flag_must_keep_its_value)
{
    ASSERT_OK(parse("run m -m m --ram 1G --ram 1024M -t 2 --threads=2 --temp 1 --temp 1.0 --json --json"));
    assert_refused("run m --ram 1G --ram 2G", "as \"1G\" and as \"2G\"");
    assert_refused("run m --cache 1 --cache 1%", "twice");
    assert_refused("run m --temp 0.8 --temp 0", "twice");
    assert_refused("run m -p a --prompt b", "twice");
    assert_refused("run a -m b", "one MODEL");
    ASSERT_OK(parse("pull a/b --to x --to y --to x"));
    cr_assert_eq(arguments.to.count, 2);
    cr_assert_str_eq(arguments.to.items[1], "y");
}

Test(options, bad_value_is_answered_with_a_good_one)
{
    assert_refused("run m -t 1025", "from 1 to 1024, such as 8");
    assert_refused("run m -n -3", "Leave it out");
    assert_refused("run m -c 4096x", "such as 4096");
    assert_refused("run m --seed 9223372036854775808", "to 9223372036854775807");
    assert_refused("run m --top-p nan", "such as 0.95");
    assert_refused("run m --io uri", "auto|uring|threads");
    assert_refused("run m --numa N", "auto|off|N");
    assert_refused("run m --json=no", "takes no value");
    assert_refused("pull a/b --to ''", "empty");
}

Test(options, incomplete_or_contradictory_line_is_refused)
{
    assert_refused("run", "needs a MODEL");
    assert_refused("run m -p", "needs a value");
    assert_refused("synth llama --out --sparse", "needs a value");
    assert_refused("synth llama", "needs --out");
    assert_refused("run m -p two words", "quotes");
    assert_refused("tokenize m -f a -p b", "cannot go together");
    assert_refused("bench m -f a --token-file b", "cannot go together");
}

Test(options, unknown_word_gets_the_nearest_spelling)
{
    assert_refused("rnu m", "Did you mean run?");
    assert_refused("help tokenise", "Did you mean tokenize?");
    assert_refused("run m --cahce=1G", "no flag --cahce. Did you mean --cache?");
    assert_refused("run m --topk 1", "--top-k?");
    assert_refused("plan m --context 1", "See `sluice plan --help`");
    assert_refused("run m -ram 1", "--ram?");
    assert_refused("run m --quantum", "no flag --quantum. See");
    assert_refused("plan m --seed 1", "belongs to run, chat, serve, bench, sweep, synth");
    assert_refused("-m m run", "command comes before");
}

Test(options, help_and_version_are_recognised)
{
    static const struct {
        const char *line;
        enum request request;
    } cases[] = {{"", REQUEST_OVERVIEW},
                 {"--help", REQUEST_OVERVIEW},
                 {"help", REQUEST_OVERVIEW},
                 {"help pull", REQUEST_COMMAND_HELP},
                 {"pull -h", REQUEST_COMMAND_HELP},
                 {"pull a/b --help", REQUEST_COMMAND_HELP},
                 {"--version", REQUEST_VERSION},
                 {"serve --version", REQUEST_VERSION}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ASSERT_OK(parse(cases[i].line));
        cr_assert_eq(request, cases[i].request, "%s", cases[i].line);
        cr_assert(request != REQUEST_COMMAND_HELP || arguments.command == COMMAND_PULL);
    }
}

static void check_flag(enum command_id id, const struct flag *flag, const char *help)
{
    const char *command = command_table[id].name, *value = flag->value_name ? flag_example(flag) : "";
    cr_assert(value != NULL, "--%s has no example", flag->name);
    if (strcmp(flag->name, "config") == 0) /* it is read at once */
        value = "/dev/null";
    struct file_path line =
        path_format("%s %s --%s %s", command, command_table[id].operand ? "model.gguf" : "", flag->name, value);
    for (const struct flag *other = flag_table; other < flag_table + flag_count; other++)
        if (other->required && command_takes(id, other))
            line = path_format("%s --%s %s", line.text, other->name, flag_example(other));
    ASSERT_OK(parse(line.text));
    struct file_path heading = path_format("--%s %s", flag->name, flag->value_name ? flag->value_name : "");
    ASSERT_SAYS(help, heading.text);
    for (const struct flag *other = flag_table; other < flag; other++)
        if (command_takes(id, other))
            cr_assert(strcmp(other->name, flag->name) != 0 && (!flag->letter || other->letter != flag->letter),
                      "--%s clashes in %s", flag->name, command);
}

Test(options, every_flag_is_in_the_help_and_every_example_parses)
{
    for (enum command_id id = 0; id < COMMAND_COUNT; id++) {
        char help[16384] = "";
        FILE *out = fmemopen(help, sizeof help, "w");
        help_command(out, id);
        fclose(out);
        ASSERT_OK(parse(path_format("%s %s", command_table[id].name, command_table[id].example).text));
        for (size_t i = 0; i < flag_count; i++)
            if (command_takes(id, &flag_table[i]))
                check_flag(id, &flag_table[i], help);
        for (char *rest = help, *line; (line = strsep(&rest, "\n"));)
            cr_assert_leq(strlen(line), 100, "%s", line);
    }
}

Test(options, chat_needs_no_model)
{
    ASSERT_OK(parse("chat --port 9000"));
    cr_assert(!arguments.operand && arguments.port == 9000);
    assert_refused("serve --port 9000", "needs a MODEL");
}

Test(llama_flags, are_honoured_under_their_own_spellings)
{
    ASSERT_OK(parse("serve -m m --ctx_size 8192 --n-predict=7 -np 2 -s 5 -b 256 -to 30 --top_p 0.5 --temperature 0.25 "
                    "-rea off -cram 512 --slot-save-path slots -ngl 0 --numa numactl --log-verbose"));
    cr_assert(arguments.context == 8192 && arguments.token_count == 7 && arguments.parallel == 2 &&
              arguments.seed == 5);
    cr_assert(arguments.batch == 256 && arguments.timeout_s == 30 && arguments.prefix_ram_bytes == 512 * MIB);
    cr_assert(arguments.top_p == 0.5 && arguments.temperature == 0.25 && arguments.verbose);
    cr_assert_str_eq(arguments.reasoning, "off");
    cr_assert_str_eq(arguments.prefix_dir, "slots");
    cr_assert_str_eq(arguments.gpu, "off");
    cr_assert_str_eq(arguments.numa, "off");
    cr_assert_str_empty(notes.message);
    assert_refused("serve m -np many", "-np stands for --parallel. --parallel takes a whole number");
    assert_refused("serve m --ctx 9 --ctx-size 0", "twice");
}

Test(llama_flags, their_values_for_automatic_give_the_default)
{
    ASSERT_OK(parse("serve m -c 0 -n -1 -s -1 -np -1 -t -1 --top-k -1 --repeat-last-n -1"));
    cr_assert(arguments.context == UNSET && arguments.token_count == UNSET && arguments.seed == UNSET);
    cr_assert(arguments.parallel == UNSET && arguments.threads == UNSET && arguments.top_k == 0);
    cr_assert_str_empty(notes.message);
}

Test(llama_flags, keys_may_be_separated_by_commas)
{
    ASSERT_OK(parse("serve m --api-key 'one, two,' --api-key three,one"));
    cr_assert_eq(arguments.api_keys.count, 3);
    cr_assert_str_eq(arguments.api_keys.items[1], "two");
    cr_assert_str_eq(arguments.api_keys.items[2], "three");
    assert_refused("serve m --api-key ,", "only commas");
}

Test(llama_flags, each_skipped_one_gets_a_line_without_its_value)
{
    ASSERT_OK(parse("serve -ngl 99 -ot '.ffn_.*_exps.=CPU' --jinja -hft secret --spec-draft-cpu-moe --dry-base 2 m"));
    cr_assert_str_eq(arguments.operand, "m");
    cr_assert_str_eq(arguments.gpu, "auto");
    static const char *const skipped[] = {"-ngl", "-ot", "--jinja", "-hft", "--spec-draft-cpu-moe", "--dry-base"};
    const char *line = notes.message;
    for (size_t i = 0; i < COUNT_OF(skipped); i++, line = strchr(line, '\n') + 1)
        cr_assert(strstr(line, path_format("Skipped %s: ", skipped[i]).text) == line, "%s", line);
    cr_assert(!*line && !strstr(notes.message, "secret"));
    ASSERT_OK(parse("run m -np 1"));
    ASSERT_SAYS(notes.message, "Skipped -np");
    assert_refused("serve m -ub --mlock", "-ub needs a value");
    assert_refused("plan m --mlock", "plan has no flag --mlock");
}

Test(llama_flags, the_type_of_the_keys_sets_that_of_the_values_too)
{
    static const char *const types[][2] = {
        {"f16", "f16"}, {"q8_0", "q8"}, {"q5_1", "q8"}, {"q4_0", "q4"}, {"iq4_nl", "q4"}};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        ASSERT_OK(parse(path_format("serve m -ctv q4_0 -ctk %s", types[i][0]).text));
        cr_assert_str_eq(arguments.kv, types[i][1]);
        ASSERT_SAYS(notes.message, "Skipped -ctv: values take the type of the keys");
    }
    ASSERT_OK(parse("run m --cache-type-k f32"));
    cr_assert_str_eq(arguments.kv, "f16");
    ASSERT_SAYS(notes.message, "Skipped --cache-type-k: the widest");
    assert_refused("serve m -ctk q3", "-ctk stands for --kv");
    assert_refused("serve m -ctk q8_0 --kv q4", "twice");

    setenv("LLAMA_ARG_CACHE_TYPE_K", "q8_0", true);
    setenv("LLAMA_ARG_CACHE_TYPE_V", "q8_0", true);
    ASSERT_OK(parse("serve m"));
    cr_assert_str_eq(arguments.kv, "q8");
    ASSERT_SAYS(notes.message, "Skipped LLAMA_ARG_CACHE_TYPE_V: values take");
}

Test(llama_flags, types_of_drafts_are_mapped_or_skipped)
{
    static const char *const types[][2] = {
        {"none", "off"}, {"draft-mtp", "mtp"}, {"mtp", "mtp"}, {"ngram-map-k4v", "ngram"}, {"draft-simple", "auto"}};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        ASSERT_OK(parse(path_format("serve m --spec-type %s", types[i][0]).text));
        cr_assert(strcmp(arguments.spec, types[i][1]) == 0 && !notes.message[0], "%s", types[i][0]);
    }
    ASSERT_OK(parse("serve m --spec-type draft-eagle3"));
    ASSERT_SAYS(notes.message, "Skipped --spec-type: sluice drafts from");
    ASSERT_OK(parse("serve m --spec-type ngram-mod,draft-mtp"));
    ASSERT_SAYS(notes.message, "Skipped --spec-type: --spec names one");
    cr_assert_str_eq(arguments.spec, "auto");
    assert_refused("serve m --spec-type guess", "--spec-type stands for --spec");
}

Test(llama_flags, a_draft_is_a_count_or_a_model)
{
    ASSERT_OK(parse("run m --draft 8 -md small.gguf"));
    cr_assert(arguments.draft_tokens == 8 && strcmp(arguments.draft, "small.gguf") == 0);
    ASSERT_OK(parse("run m --draft 8b.gguf --spec-draft-n-max 3"));
    cr_assert(arguments.draft_tokens == 3 && strcmp(arguments.draft, "8b.gguf") == 0);
    ASSERT_OK(parse("run m --spec-draft-n-max 16"));
    ASSERT_SAYS(notes.message, "Skipped --spec-draft-n-max: a step has as many drafts as pay, and 15 at most");
    assert_refused("run m --draft-max 16", "15");
    assert_refused("run m --spec-draft-n-max -2", "stands for --draft-max");

    setenv("LLAMA_ARG_SPEC_TYPE", "draft-mtp", true);
    setenv("LLAMA_ARG_SPEC_DRAFT_N_MAX", "2", true);
    setenv("LLAMA_ARG_SPEC_DRAFT_MODEL", "head.gguf", true);
    ASSERT_OK(parse("serve m"));
    cr_assert(arguments.draft_tokens == 2 && !strcmp(arguments.draft, "head.gguf") && !strcmp(arguments.spec, "mtp"));
}

Test(llama_flags, flash_attention_may_come_bare)
{
    static const char *const lines[] = {"serve -fa m", "serve m -fa", "serve -fa on m", "serve --flash_attn=off -m m"};
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        ASSERT_OK(parse(lines[i]));
        cr_assert_str_eq(arguments.operand, "m");
    }
}

Test(llama_flags, what_would_change_the_model_or_its_safety_is_refused_with_a_cure)
{
    assert_refused("serve -hf owner/name", "-hf. Download the model with `sluice pull");
    assert_refused("run m --lora-scaled a:1", "--lora-scaled. Merge");
    assert_refused("serve m --rope_scaling yarn", "--rope-scaling");
    assert_refused("serve m --grammar g", "response_format");
    assert_refused("serve m --ssl-key-file k", "reverse proxy");
}

Test(llama_flags, variables_set_what_the_flags_of_serve_leave_open)
{
    static char *const variables[] = {"LLAMA_ARG_MODEL=theirs", "LLAMA_ARG_CTX_SIZE=4096", "LLAMA_ARG_PORT=9000",
                                      "LLAMA_API_KEY=one,two",  "LLAMA_ARG_HOST=",         "LLAMA_ARG_FLASH_ATTN=on",
                                      "LLAMA_ARG_EMBEDDINGS=0", "LLAMA_ARG_RAM=1"};
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        putenv(variables[i]);
    ASSERT_OK(parse("serve"));
    cr_assert_str_eq(arguments.operand, "theirs");
    cr_assert_str_eq(arguments.host, "127.0.0.1");
    cr_assert(arguments.context == 4096 && arguments.port == 9000 && arguments.api_keys.count == 2);
    ASSERT_SAYS(notes.message, "Skipped LLAMA_ARG_FLASH_ATTN: there is one way");
    ASSERT_SAYS(notes.message, "Skipped LLAMA_ARG_RAM: sluice does not know");

    ASSERT_OK(parse("serve ours -c 0 --api-key three"));
    cr_assert_str_eq(arguments.operand, "ours");
    cr_assert(arguments.context == UNSET && arguments.port == 9000 && arguments.api_keys.count == 1);
    ASSERT_OK(parse("run m"));
    cr_assert(arguments.context == UNSET && !notes.message[0]);

    setenv("LLAMA_ARG_PORT", "http", true);
    assert_refused("serve", "LLAMA_ARG_PORT stands for --port");
    setenv("LLAMA_ARG_HF_REPO", "owner/name", true);
    assert_refused("serve --port 1", "LLAMA_ARG_HF_REPO. Download");
}
