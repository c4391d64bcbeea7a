/* What will hurt, each with its cure. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "io/units.h"
#include "tools/drives/survey.h"
#include "tools/drives/troubles.h"
#include "tools/report.h"

/* Shares of a rate below which its loss is taken for more than noise. */
static const double SAGGED = 0.75, SHARED = 0.8;

PRINTF_LIKE(2) static void warn(json_t *warnings, const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    json_array_append_new(warnings, json_lenient_string(text, strlen(text)));
}

static void warn_of_figures(json_t *warnings, const struct surveyed_drive *drive)
{
    if (measured_a_cache(drive))
        warn(warnings, "These figures came from a cache, compression or holes: a disk delivered much less than was "
                       "read. Measure on a whole model, downloaded to an uncompressed disk.");
    else if (drive->cap_bytes_per_s == 0 && !best_result(drive)->counted)
        warn(warnings, "No disk says how much it delivered, so a cache may have answered. Measure on files larger "
                       "than RAM to be sure.");
    else if (drive->cap_bytes_per_s == 0 && probe_data_bytes(drive->probe) < 2 * GIB)
        warn(warnings,
             "There was only %s to read, which a cache in the drive or a virtual machine's host may hold. Measure on "
             "a larger model to be sure.",
             size_text(probe_data_bytes(drive->probe)).text);
    if (drive->last_bytes_per_s < SAGGED * drive->first_bytes_per_s)
        warn(warnings,
             "The rate fell from %.3g to %.3g GB/s during the test. Check the drive's cooling, and whether another "
             "program reads from it.",
             drive->first_bytes_per_s * 1e-9, drive->last_bytes_per_s * 1e-9);
}

/* Takes over the findings. */
static void warn_of_findings(json_t *warnings, json_t *findings)
{
    size_t i;
    const json_t *finding;
    json_array_foreach (findings, i, finding) {
        const char *command = finding_text(finding, "command");
        warn(warnings, "%s %s%s%s", finding_text(finding, "finding"), finding_text(finding, "cure"),
             *command ? " Run: " : "", command);
    }
    json_decref(findings);
}

json_t *drive_warnings(const struct surveyed_drive *drive)
{
    json_t *warnings = json_array(), *findings = json_array();
    bool direct = true;
    for (size_t f = 0; f < drive->file_count; f++)
        direct &= drive->files[f].direct;
    warn_of_figures(warnings, drive);
    find_storage_troubles(findings, probe_topology(drive->probe), direct);
    warn_of_findings(warnings, findings);
    return warnings;
}

json_t *machine_warnings(const struct survey *survey)
{
    json_t *warnings = json_array();
    struct survey_total total = survey_total(survey);
    if (total.together_bytes_per_s < SHARED * total.alone_bytes_per_s)
        warn(warnings,
             "Together the drives reach only %.0f%% of their sum: they share a link, such as the chipset's. Move one "
             "to a slot that is wired to the processor.",
             100 * total.together_bytes_per_s / total.alone_bytes_per_s);
    json_t *findings = json_array();
    find_huge_page_trouble(findings, survey->root);
    if (survey->has_ring)
        find_memlock_trouble(findings, survey->root);
    warn_of_findings(warnings, findings);
    return warnings;
}
