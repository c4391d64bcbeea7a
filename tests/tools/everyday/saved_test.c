/* Each kind of file that people write, saved in each usual way, gives the clean result or is refused for its encoding.
 */
#include <criterion/criterion.h>
#include <fcntl.h>
#include <glob.h>
#include <iconv.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/text_file.h"
#include "tests/support/models.h"
#include "tests/support/runs.h"
#include "tools/serve/keys.h"

#define MARK "\xef\xbb\xbf"
#define CHEAPLY "-t", "1", "--gpu", "off", "--temp", "0", "-n", "1", "--json"

static const struct saving {
    const char *encoding, *mark, *line_end;
    bool ends_abruptly, is_refused;
} savings[] = {
    {"UTF-8", "", "\n", false, false},     {"UTF-8", MARK, "\r\n", false, false},
    {"UTF-8", "", "\r\n", true, false},    {"UTF-16LE", MARK, "\r\n", false, false},
    {"UTF-16BE", MARK, "\n", true, false}, {"UTF-16LE", "", "\r\n", false, true},
    {"UTF-16BE", "", "\n", false, true},   {"UTF-32LE", MARK, "\n", false, true},
};

static struct error error;
static const struct saving *saving;

static const char *save(const char *name, const char *text)
{
    char *plain;
    size_t size;
    FILE *out = open_memstream(&plain, &size);
    fputs(saving->mark, out);
    for (const char *at = text; *at && !(saving->ends_abruptly && strcmp(at, "\n") == 0); at++)
        *at == '\n' ? fputs(saving->line_end, out) : fputc(*at, out);
    fclose(out);
    size_t room = 4 * size;
    char *encoded = malloc(room), *from = plain, *to = encoded;
    iconv_t converter = iconv_open(saving->encoding, "UTF-8");
    cr_assert(iconv(converter, &from, &size, &to, &room) == 0 && iconv_close(converter) == 0);
    scratch_file(name, encoded, (size_t)(to - encoded));
    free(plain);
    free(encoded);
    return name;
}

static void set_up(void)
{
    cr_assert_eq(chdir(scratch_path(".").text), 0);
    synth_model("granitemoe", "Q8_0", "m.gguf", 1);
}

TestSuite(saved, .init = set_up);

/* Leaves of a run's report what does not depend on the clock. */
static struct outcome hashed(struct outcome outcome)
{
    if (outcome.exit_status == 0)
        snprintf(outcome.out, sizeof outcome.out, "%s", logits_hash(outcome).text);
    return outcome;
}

static void pipe_prompt(void)
{
    dup2(open("prompt.txt", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
}

static struct outcome use_prompt(void)
{
    return hashed(SLUICE("run", "m.gguf", CHEAPLY, "-f", save("prompt.txt", "Une écluse\nna řece")));
}

static struct outcome use_piped_prompt(void)
{
    save("prompt.txt", "Шлюз на реке\nи плотина");
    return hashed(SLUICE_WITH(pipe_prompt, "run", "m.gguf", CHEAPLY));
}

static struct outcome use_config(void)
{
    return SLUICE("tokenize", "--config", save("sluice.conf", "model = m.gguf\n[tokenize]\nprompt = écluse\n"));
}

static struct outcome use_template_and_request(void)
{
    return SLUICE("template", save("t.jinja", "{% for m in messages %}\n« {{ m.content }} »\n{% endfor %}.\n"), "-f",
                  save("r.json", "{\"messages\":\n[{\"role\": \"user\", \"content\": \"écluse\"}]}\n"));
}

static struct outcome use_checksums(void)
{
    static char list[128];
    if (!list[0])
        snprintf(list, sizeof list, "%.100s", run_program((const char *[]){"sha256sum", "m.gguf", NULL}, NULL).out);
    return SLUICE("verify", "m.gguf", "--json", "--checksums", save("SHA256SUMS", list));
}

static struct outcome use_keys(void)
{
    struct outcome outcome = {0};
    struct keys keys = {0};
    struct refusal refusal;
    if (keys_read(&(struct arguments){.api_key_file = save("keys.txt", "first\n# old\nlast\n")}, &keys, &error) != OK) {
        outcome.exit_status = 1;
        snprintf(outcome.err, sizeof outcome.err, "%s", error.message);
    }
    snprintf(outcome.out, sizeof outcome.out, "%d %d %d", keys_check(&keys, NULL, "first", &refusal),
             keys_check(&keys, NULL, "# old", &refusal), keys_check(&keys, NULL, "last", &refusal));
    keys_free(&keys);
    return outcome;
}

/* Its config, index, tokenizer and template. */
static struct outcome use_folder(void)
{
    if (mkdir("copy", 0777) == 0)
        synth_model("llama", "BF16", "folder", 2);
    glob_t found;
    cr_assert(glob("folder/*", 0, NULL, &found) == 0 && found.gl_pathc >= 6);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        char *text, name[PATH_MAX];
        size_t size;
        snprintf(name, sizeof name, "copy%s", strchr(found.gl_pathv[i], '/'));
        if (strcmp(strrchr(name, '.'), ".safetensors") == 0) {
            cr_assert(access(name, F_OK) == 0 || link(found.gl_pathv[i], name) == 0);
            continue;
        }
        ASSERT_OK(file_read_all(found.gl_pathv[i], MIB, &text, &size, &error));
        save(name, text);
        free(text);
    }
    globfree(&found);
    return hashed(SLUICE("run", "copy", CHEAPLY, "-p", "écluse"));
}

Test(saved, every_file_reads_the_same_or_is_refused_for_its_encoding)
{
    static struct outcome (*const uses[])(void) = {
        use_prompt, use_piped_prompt, use_config, use_template_and_request, use_checksums, use_keys, use_folder};
    static struct outcome clean, outcome;
    for (size_t u = 0; u < COUNT_OF(uses); u++) {
        for (saving = savings; saving < savings + COUNT_OF(savings); saving++) {
            outcome = uses[u]();
            if (saving == savings)
                clean = outcome;
            bool is_right = saving->is_refused ? outcome.exit_status != 0 && strstr(outcome.err, "it is UTF-16, UTF-32")
                                               : outcome.exit_status == 0 && strcmp(outcome.out, clean.out) == 0;
            cr_expect(is_right, "Use %zu, saving %td: %s%s", u, saving - savings, outcome.out, outcome.err);
        }
    }
}

Test(saved, a_prompt_in_a_legacy_encoding_gets_a_warning)
{
    saving = &(struct saving){"ISO-8859-1", "", "\n", false, false};
    ASSERT_SAYS(SLUICE("run", "m.gguf", CHEAPLY, "-f", save("old.txt", "Une\nécluse")).err, "not UTF-8 on line 2");
    saving = savings;
    cr_assert_null(strstr(use_prompt().err, "UTF-8"));
}

Test(saved, paths_may_have_spaces_and_accents)
{
#define FOLDER "Mes modèles (été)"
    cr_assert(mkdir(FOLDER, 0777) == 0 && mkdir("disque n° 2", 0777) == 0);
    synth_model("granitemoe", "Q8_0", FOLDER "/déjà vu.gguf", 2);
    cr_assert_eq(rename(FOLDER "/déjà vu-00002-of-00002.gguf", "disque n° 2/déjà vu-00002-of-00002.gguf"), 0);
    const char *first = FOLDER "/déjà vu-00001-of-00002.gguf";
    saving = savings;
    save("réglages 1.conf", "model = " FOLDER "/déjà vu-00001-of-00002.gguf\ndrive = disque n° 2@1.5G\n");
    struct outcome clean = hashed(SLUICE("run", "m.gguf", CHEAPLY, "-p", "a"));
    cr_assert_str_eq(
        logits_hash(SLUICE("run", first, CHEAPLY, "-p", "a", "--drive", "disque n° 2", "--state-dir", "l'état à part"))
            .text,
        clean.out);
    cr_assert_str_eq(logits_hash(SLUICE("run", "--config", "réglages 1.conf", CHEAPLY, "-p", "a")).text, clean.out);
    cr_assert_eq(access("l'état à part/census", F_OK), 0);
}
