#include "tools/arguments.h"

status list_command(const struct arguments *arguments, struct error *error)
{
    (void)arguments;
    return FAIL(error, "Not built yet.");
}
