/* The sluice command, on one machine. */
#include "tools/program.h"
#include "tools/ranks.h"

static status obey(const char *const *words, struct error *error)
{
    enum request request;
    struct arguments arguments;
    TRY(parse_command_line(words, &request, &arguments, error));
    return request == REQUEST_COMMAND ? ranks_run_alone(&arguments, error) : program_obey(request, &arguments, error);
}

int main(int argc, char **argv)
{
    program_begin();
    struct error error = {{0}};
    return program_end(obey((const char *const *)argv + (argc > 0), &error), &error);
}
