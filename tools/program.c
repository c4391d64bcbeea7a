#include "tools/program.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "engine/sluice.h"
#include "tools/help.h"

static status (*const commands[COMMAND_COUNT])(const struct arguments *, struct error *) = {
    [COMMAND_RUN] = run_command,
    [COMMAND_PLAN] = plan_command,
    [COMMAND_BENCH] = bench_command,
    [COMMAND_TOKENIZE] = tokenize_command,
    [COMMAND_PULL] = pull_command,
    [COMMAND_SYNTH] = synth_command,
    [COMMAND_SWEEP] = sweep_command,
    [COMMAND_DRIVES] = drives_command,
    [COMMAND_PLACE] = place_command,
    [COMMAND_CHAT] = chat_command,
    [COMMAND_CENSUS] = census_command,
    [COMMAND_REPLAY] = replay_command,
    [COMMAND_SERVE] = serve_command,
    [COMMAND_TEMPLATE] = template_command,
    [COMMAND_PERPLEXITY] = perplexity_command,
    [COMMAND_LIST] = list_command,
    [COMMAND_DOCTOR] = doctor_command,
    [COMMAND_VERIFY] = verify_command,
};

status program_obey(enum request request, const struct arguments *arguments, struct error *error)
{
    switch (request) {
    case REQUEST_COMMAND:
        TRY(commands[arguments->command](arguments, error));
        break;
    case REQUEST_COMMAND_HELP:
        help_command(stdout, arguments->command);
        break;
    case REQUEST_OVERVIEW:
        help_overview(stdout);
        break;
    case REQUEST_VERSION:
        printf("sluice %s\n", sluice_version());
        break;
    }
    errno = 0;
    if (fflush(stdout) != 0 || ferror(stdout))
        return FAIL(error, "Cannot write to standard output: %s. Check the disk or the program that it goes to.",
                    strerror(errno ? errno : EIO));
    return OK;
}

/* Messages quote file names, metadata and servers, none of which may drive the terminal. */
static void disarm_controls(char *text)
{
    for (unsigned char *at = (unsigned char *)text; *at; at++) {
        if (at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0) /* U+0080 to U+009F */
            at[0] = at[1] = '?';
        if ((*at < ' ' && *at != '\n') || *at == 0x7f)
            *at = '?';
    }
}

/* Or the next file to be opened would take a closed one's number, and receive what is meant for it. */
static void occupy_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY) < 0)
            return;
}

/* Every copy of every shard stays open. The soft limit is there for programs that use select(), which this does not. */
static void allow_all_descriptors(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

/* jansson's parser goes on after a failed allocation, and drops a character or overruns its buffer. */
static void *allocate_or_exit(size_t bytes)
{
    void *memory = malloc(bytes);
    if (memory)
        return memory;
    struct error error;
    (void)FAIL_NO_MEMORY(&error);
    fprintf(stderr, "sluice: %s\n", error.message);
    _exit(1);
}

void program_begin(void)
{
    occupy_standard_descriptors();
    allow_all_descriptors();
    signal(SIGXFSZ, SIG_IGN); /* past `ulimit -f`, a write then fails with a message */
    json_set_alloc_funcs(allocate_or_exit, free);
}

int program_end(status result, struct error *error)
{
    static const int exit_statuses[] = {[OK] = 0, [FAILED] = 1, [MISUSED] = 2, [CANCELLED] = 130, [BUSY] = 1};
    if (result != OK && error->message[0]) {
        fflush(stdout);
        disarm_controls(error->message);
        fprintf(stderr, "sluice: %s\n", error->message);
    }
    return exit_statuses[result];
}
