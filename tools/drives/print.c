/* The survey as text. */
#include <stdio.h>

#include "io/units.h"
#include "tools/drives/survey.h"

static void print_warnings(json_t *warnings, const char *indent)
{
    for (size_t i = 0; i < json_array_size(warnings); i++)
        printf("%sWarning: %s\n", indent, json_string_value(json_array_get(warnings, i)));
    json_decref(warnings);
}

static void print_disk(const struct disk *disk)
{
    printf("  Disk         %s", disk->name);
    if (*disk->model)
        printf(" (%s)", disk->model);
    if (disk->link.width)
        printf(", PCIe %u x%u", pcie_generation(disk->link), disk->link.width);
    else if (disk->usb_bits_per_s > 0)
        printf(", USB");
    else
        printf(", link unknown");
    if (disk->numa_node >= 0)
        printf(", NUMA node %d", disk->numa_node);
    if (disk->max_request_bytes)
        printf(", requests of up to %s", size_text(disk->max_request_bytes).text);
    if (disk_celsius(disk) > 0)
        printf(", %.0f C", disk_celsius(disk));
    putchar('\n');
}

static void print_topology(const struct topology *topology)
{
    printf("  File system  %s", *topology->file_system ? topology->file_system : "unknown");
    if (*topology->options)
        printf(" (%s)", topology->options);
    for (unsigned trait = 0; trait < COUNT_OF(LAYER_NAMES); trait++)
        if (topology->traits >> trait & 1)
            printf(", %s", LAYER_NAMES[trait]);
    putchar('\n');
    for (size_t d = 0; d < topology->disk_count; d++)
        print_disk(&topology->disks[d]);
}

static void print_ways(const struct surveyed_drive *drive)
{
    printf("  %-12s %7s %9s %8s %8s %8s\n", "", "GB/s", "CPU s/GB", "p50 ms", "p90 ms", "p99 ms");
    for (unsigned way = 0; way < WAY_COUNT; way++) {
        const struct probe_result *result = &drive->ways[way];
        if (result->bytes > 0)
            printf("  %-12s %7.3f %9.3f %8.2f %8.2f %8.2f\n", way_name(way), result->bytes_per_s * 1e-9,
                   cpu_s_per_gb(result), latency_ms(result, 50), latency_ms(result, 90), latency_ms(result, 99));
    }
}

static const char *caveat(bool emulated, bool cached)
{
    return cached ? " (from a cache)" : emulated ? " (emulated)" : "";
}

static void print_drive(const struct surveyed_drive *drive, size_t number)
{
    const struct probe_result *best = best_result(drive);
    printf("Drive %zu  %s: %s in %zu file%s", number, drive->folder, size_text(probe_data_bytes(drive->probe)).text,
           drive->file_count, drive->file_count == 1 ? "" : "s");
    if (drive->cap_bytes_per_s > 0)
        printf(", capped at %s/s", size_text((uint64_t)drive->cap_bytes_per_s).text);
    putchar('\n');
    print_topology(probe_topology(drive->probe));
    printf("  Best         %.3g GB/s%s by %s, requests of %s, depth %u; %s\n", best->bytes_per_s * 1e-9,
           caveat(drive->cap_bytes_per_s > 0, measured_a_cache(drive)), way_name(drive->best_way),
           size_text(best->request_bytes).text, best->depth, drive->saved ? "saved for later runs" : "not saved");
    if (best->counted)
        printf("  Delivered    %s by the device, while %s was read\n", size_text(best->device_bytes).text,
               size_text(best->bytes).text);
    print_ways(drive);
    print_warnings(drive_warnings(drive), "  ");
    putchar('\n');
}

void survey_print(const struct survey *survey)
{
    for (size_t d = 0; d < survey->drive_count; d++)
        print_drive(&survey->drives[d], d);
    struct survey_total total = survey_total(survey);
    if (survey->drive_count > 1)
        printf("Together  %.3g GB/s%s, of %.3g GB/s one at a time\n", total.together_bytes_per_s * 1e-9,
               caveat(total.emulated, total.cached), total.alone_bytes_per_s * 1e-9);
    if (survey->token_bytes > 0)
        printf("A token   reads %.3g GB of %s with no cache: a ceiling of %.4g tok/s%s%s\n",
               (double)survey->token_bytes * 1e-9, survey->has_experts ? "experts" : "weights",
               total.together_bytes_per_s / (double)survey->token_bytes, caveat(total.emulated, total.cached),
               survey->drive_count > 1 ? ", if every layer reads from all drives" : "");
    print_warnings(machine_warnings(survey), "");
}
