#include "tools/ranks.h"

#include "engine/cluster/cluster.h"
#include "engine/cluster/talk.h"
#include "io/host.h"
#include "io/log.h"
#include "tools/interrupt.h"
#include "tools/load.h"
#include "tools/options.h"
#include "tools/place/sharing.h"
#include "tools/program.h"

static void skip_flags(const struct arguments *arguments, const char *const *names)
{
    for (; *names; names++)
        if (flag_was_given(arguments, *names))
            log_line("--%s is skipped: it is for several ranks of sluice-mpi.", *names);
}

status ranks_run_alone(const struct arguments *arguments, struct error *error)
{
    skip_flags(arguments, (const char *[]){"redeal", "rank-timeout", NULL});
    if (arguments->command == COMMAND_PLACE)
        skip_flags(arguments, (const char *[]){"ram", "vram", "cache", "trunk", "threads", "gpu", NULL});
    return program_obey(REQUEST_COMMAND, arguments, error);
}

void ranks_divide_machine(struct arguments *arguments, unsigned rank_count)
{
    if (rank_count < 2)
        return;
    if (!arguments->ram_bytes)
        arguments->ram_bytes = host_available_bytes("") / 10 * 8 / rank_count;
    if (arguments->threads <= 0)
        arguments->threads = MAX(host_core_count("") / rank_count, 1);
}

/* Signals to stop are for rank 0, which may yet need the members, and then dismisses them. */
static status attend(const struct arguments *arguments, struct error *error)
{
    interrupt_hold_stops();
    sluice_options options = options_from(arguments);
    status result = arguments->command == COMMAND_PLACE
                        ? sharing_take(arguments, &options, error)
                        : cluster_attend(arguments->cluster, arguments->operand, &options, NULL, error);
    if (result != OK)
        error_set(error, "%s: %s", rank_name(arguments->cluster, arguments->cluster->link->rank).text, error->message);
    return result;
}

status ranks_run(struct link *link, struct arguments *arguments, sluice_cluster **cluster, struct error *error)
{
    TRY(cluster_join(link, cluster, error));
    arguments->cluster = *cluster;
    (*cluster)->deals_afresh = arguments->redeal;
    if (link->rank > 0)
        return attend(arguments, error);
    enum command_id command = arguments->command;
    if (command == COMMAND_PLACE)
        return sharing_give(arguments, error);
    if (command != COMMAND_RUN && command != COMMAND_SERVE && command != COMMAND_BENCH)
        return MISUSE(error, "Several ranks take run, serve, bench and place. For %s, use sluice without mpirun.",
                      command_table[command].name);
    return program_obey(REQUEST_COMMAND, arguments, error);
}
