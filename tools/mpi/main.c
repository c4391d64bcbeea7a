/* sluice-mpi: the sluice command, as one of the ranks that mpirun starts. */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "engine/cluster/cluster.h"
#include "io/log.h"
#include "tools/mpi/link.h"
#include "tools/program.h"
#include "tools/ranks.h"

static void log_as_member(void *link, const char *line)
{
    fprintf(stderr, "sluice: Rank %u: %s\n", ((const struct link *)link)->rank, line);
}

static void warn_of_binding(void)
{
    cpu_set_t allowed;
    long count = sysconf(_SC_NPROCESSORS_ONLN);
    if (getenv("OMPI_MCA_orte_bound_at_launch") && sched_getaffinity(0, sizeof allowed, &allowed) == 0 &&
        CPU_COUNT(&allowed) < count)
        log_line("Warning: mpirun has bound this rank to %d of %ld processors. Give it --bind-to none.",
                 CPU_COUNT(&allowed), count);
}

static int take_part(struct arguments *arguments, struct error *error)
{
    struct link *link = NULL;
    unsigned neighbour_count;
    status result = mpi_link_open((unsigned)arguments->rank_timeout_s, &link, &neighbour_count, error);
    if (result != OK)
        mpi_link_abort(link, program_end(result, error));
    if (link->rank > 0)
        log_redirect(log_as_member, link);
    warn_of_binding();
    ranks_divide_machine(arguments, neighbour_count);

    sluice_cluster *cluster = NULL;
    bool is_alone = link->rank_count == 1;
    result = is_alone ? ranks_run_alone(arguments, error) : ranks_run(link, arguments, &cluster, error);
    int exit_status = program_end(result, error);
    if (!is_alone && !cluster_leave(cluster))
        mpi_link_abort(link, MAX(exit_status, 1));
    log_redirect(NULL, NULL);
    mpi_link_close(link);
    return exit_status;
}

int main(int argc, char **argv)
{
    program_begin();
    struct error error = {{0}};
    enum request request;
    struct arguments arguments = {0};
    status result = parse_command_line((const char *const *)argv + (argc > 0), &request, &arguments, &error);
    if (result != OK || request != REQUEST_COMMAND)
        return program_end(result == OK ? program_obey(request, &arguments, &error) : result, &error);
    return take_part(&arguments, &error);
}
