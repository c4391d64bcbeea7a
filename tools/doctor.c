/* sluice doctor: what on this machine would slow sluice down, what that costs, and how to mend it. */
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>

#include "engine/format/paths.h"
#include "engine/sluice.h"
#include "io/log.h"
#include "io/sysfs.h"
#include "kernels/cpu/isa.h"
#include "tools/doctor/checkup.h"
#include "tools/report.h"

static const struct {
    const char *topic;
    void (*check)(json_t *findings, const struct machine *machine);
} checks[] = {
    {"processor", check_processor}, {"memory", check_memory},   {"huge pages", check_huge_pages},
    {"io_uring", check_ring},       {"memlock", check_memlock}, {"gpu", check_cards},
};

/* Takes over `found`. */
static void file_under(json_t *findings, const char *topic, json_t *found)
{
    size_t i;
    json_t *finding;
    json_array_foreach (found, i, finding)
        json_object_set_new(finding, "topic", json_string(topic));
    json_array_extend(findings, found);
    json_decref(found);
}

/* Takes over the findings. Of uname's fields, the host's name and the kernel's builder stay out. */
static json_t *describe(const struct machine *machine, json_t *findings)
{
    struct utsname system = {0};
    uname(&system);
    struct sysfs_text processor = sysfs_field(machine->root, "proc/cpuinfo", "model name");
    return json_pack("{ss so so so so}", "version", sluice_version(), "kernel", json_lenient_text(system.release),
                     "architecture", json_lenient_text(system.machine), "processor",
                     json_lenient_text(processor.text[0] ? processor.text : "unknown"), "findings", findings);
}

static void print_line(const char *level, const char *topic, const char *label, const char *text)
{
    struct file_path line = path_format("%-7s  %-10s  %s%s", level, topic, label, text);
    log_disarm(line.text);
    if (text[0])
        puts(line.text);
}

static void print_report(const json_t *report)
{
    struct file_path title =
        path_format("sluice %s on Linux %s, %s, %s", finding_text(report, "version"), finding_text(report, "kernel"),
                    finding_text(report, "architecture"), finding_text(report, "processor"));
    log_disarm(title.text);
    printf("%s\n\n", title.text);
    size_t i, warning_count = 0, note_count = 0;
    const json_t *finding;
    json_array_foreach (json_object_get(report, "findings"), i, finding) {
        const char *level = finding_text(finding, "level");
        warning_count += strcmp(level, "warning") == 0;
        note_count += strcmp(level, "note") == 0;
        print_line(level, finding_text(finding, "topic"), "", finding_text(finding, "finding"));
        print_line("", "", "Folder: ", finding_text(finding, "folder"));
        print_line("", "", "Cost: ", finding_text(finding, "cost"));
        print_line("", "", "Cure: ", finding_text(finding, "cure"));
        print_line("", "", "  $ ", finding_text(finding, "command"));
    }
    if (warning_count + note_count == 0)
        puts("\nNothing was found to mend.");
    else
        printf("\n%zu warning%s and %zu note%s. Words in capitals are yours to fill in.\n", warning_count,
               warning_count == 1 ? "" : "s", note_count, note_count == 1 ? "" : "s");
}

status doctor_examine(const struct machine *machine, const struct arguments *arguments, struct error *error)
{
    json_t *of_drives = json_array();
    status result = check_drives(of_drives, machine, arguments, error);
    if (result != OK) {
        json_decref(of_drives);
        return result;
    }
    json_t *findings = json_array(), *finding;
    size_t i;
    for (i = 0; i < COUNT_OF(checks); i++) {
        json_t *found = json_array();
        checks[i].check(found, machine);
        file_under(findings, checks[i].topic, found);
    }
    file_under(findings, "drive", of_drives);
    json_t *report = describe(machine, findings);
    if (!report)
        return FAIL_NO_MEMORY(error);
    if (arguments->json) {
        json_array_foreach (findings, i, finding)
            json_object_del(finding, "folder"); /* it may name the user */
        return print_json(report, error);
    }
    print_report(report);
    json_decref(report);
    return OK;
}

status doctor_command(const struct arguments *arguments, struct error *error)
{
    struct machine machine = {"", isa_detect(), cuda_card_count, cuda_backend_open, .probe_seconds = 0.5};
    return doctor_examine(&machine, arguments, error);
}
