/* sluice verify: checks a model's files against their checksums, or scans them, and says what to fetch again. */
#include <stdlib.h>

#include "tools/report.h"
#include "tools/verify/audit.h"

static status carry_out(struct audit *audit, const struct arguments *arguments, struct error *error)
{
    TRY(audit_list_files(audit, arguments, error));
    TRY(audit_find_checksums(audit, arguments, error));
    TRY(audit_read_files(audit, io_mode_named(arguments->io), error));
    if (arguments->json)
        TRY(print_json(audit_describe(audit), error));
    else
        audit_print(audit);
    return audit_conclude(audit, error);
}

status verify_command(const struct arguments *arguments, struct error *error)
{
    struct audit *audit = calloc(1, sizeof *audit);
    if (!audit)
        return FAIL_NO_MEMORY(error);
    status result = carry_out(audit, arguments, error);
    audit_release(audit);
    free(audit);
    return result;
}
