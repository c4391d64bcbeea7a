/* The survey as JSON. What is unknown is null. */
#include <string.h>

#include "tools/drives/survey.h"
#include "tools/report.h"

static json_t *text_or_null(const char *text)
{
    return *text ? json_lenient_string(text, strlen(text)) : json_null();
}

static json_t *real_or_null(double value)
{
    return value > 0 ? json_real(value) : json_null();
}

static json_t *describe_link(struct pcie_link link)
{
    return link.width ? json_pack("{si si}", "generation", pcie_generation(link), "width", link.width) : json_null();
}

/* clang-format off */
static json_t *describe_disk(const struct disk *disk)
{
    return json_pack("{so so sb so so so so si so}",
        "name", text_or_null(disk->name),
        "model", text_or_null(disk->model),
        "rotational", disk->rotational,
        "usb_bits_s", real_or_null(disk->usb_bits_per_s),
        "pcie", describe_link(disk->link),
        "best_pcie", describe_link(disk->best_link),
        "numa_node", disk->numa_node >= 0 ? json_integer(disk->numa_node) : json_null(),
        "max_request_bytes", disk->max_request_bytes,
        "celsius", real_or_null(disk_celsius(disk)));
}

static json_t *describe_way(unsigned way, const struct probe_result *result)
{
    return json_pack("{ss sf sf s{sf sf sf} sI so}",
        "io", way_name(way),
        "bytes_s", result->bytes_per_s,
        "cpu_s_per_gb", cpu_s_per_gb(result),
        "latency_ms", "p50", latency_ms(result, 50), "p90", latency_ms(result, 90), "p99", latency_ms(result, 99),
        "read_bytes", (json_int_t)result->bytes,
        "device_bytes", result->counted ? json_integer((json_int_t)result->device_bytes) : json_null());
}

static json_t *describe_drive(const struct surveyed_drive *drive)
{
    const struct topology *topology = probe_topology(drive->probe);
    json_t *layers = json_array(), *disks = json_array(), *ways = json_array();
    for (unsigned trait = 0; trait < COUNT_OF(LAYER_NAMES); trait++)
        if (topology->traits >> trait & 1)
            json_array_append_new(layers, json_string(LAYER_NAMES[trait]));
    for (size_t d = 0; d < topology->disk_count; d++)
        json_array_append_new(disks, describe_disk(&topology->disks[d]));
    for (unsigned way = 0; way < WAY_COUNT; way++)
        if (drive->ways[way].bytes > 0)
            json_array_append_new(ways, describe_way(way, &drive->ways[way]));
    return json_pack("{so sI so so so so sf ss si si sf so sb sb sb so so}",
        "folder", text_or_null(drive->folder),
        "data_bytes", (json_int_t)probe_data_bytes(drive->probe),
        "file_system", text_or_null(topology->file_system),
        "mount_options", text_or_null(topology->options),
        "layers", layers,
        "disks", disks,
        "bytes_s", best_result(drive)->bytes_per_s,
        "io", way_name(drive->best_way),
        "request_bytes", best_result(drive)->request_bytes,
        "depth", best_result(drive)->depth,
        "together_bytes_s", drive->together_bytes_per_s,
        "cap_bytes_s", real_or_null(drive->cap_bytes_per_s),
        "emulated", drive->cap_bytes_per_s > 0,
        "cached", measured_a_cache(drive),
        "saved", drive->saved,
        "ways", ways,
        "warnings", drive_warnings(drive));
}

json_t *survey_describe(const struct survey *survey)
{
    struct survey_total total = survey_total(survey);
    json_t *drives = json_array();
    for (size_t d = 0; d < survey->drive_count; d++)
        json_array_append_new(drives, describe_drive(&survey->drives[d]));
    uint64_t token_bytes = survey->token_bytes;
    return json_pack("{so sf sb sb so so so}",
        "drives", drives,
        "together_bytes_s", total.together_bytes_per_s,
        "emulated", total.emulated,
        "cached", total.cached,
        "read_bytes_per_token", token_bytes ? json_integer((json_int_t)token_bytes) : json_null(),
        "ceiling_tok_s", real_or_null(rate_of(total.together_bytes_per_s, (double)token_bytes)),
        "warnings", machine_warnings(survey));
}
/* clang-format on */
