/* The drives under MODEL and each --drive: what they are, whether they read directly, and about how fast. */
#include <fts.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/format/locate.h"
#include "io/drive_probe.h"
#include "io/drive_spec.h"
#include "io/profile.h"
#include "io/state.h"
#include "io/units.h"
#include "tools/doctor/checkup.h"
#include "tools/pull/files.h"
#include "tools/pull/placing.h"
#include "tools/report.h"

/* Any folder may be named, so the search for a file is bounded. */
enum { SITE_LIMIT = 16, ENTRY_LIMIT = 5000, DEPTH_LIMIT = 4 };

static const uint64_t MEASURABLE_BYTES = 64 * MIB;
static const double SLOW_BYTES_PER_S = 1e9;

/* A file system, and the largest file that was found on it; without one, a folder. */
struct site {
    dev_t device;
    struct file_path path;
    uint64_t bytes;
};

struct sites {
    struct site items[SITE_LIMIT];
    size_t count;
};

static void offer(struct sites *sites, const char *path, const struct stat *facts)
{
    struct site *site = sites->items;
    uint64_t bytes = S_ISREG(facts->st_mode) ? (uint64_t)facts->st_size : 0;
    while (site < sites->items + sites->count && site->device != facts->st_dev)
        site++;
    bool is_new = site == sites->items + sites->count;
    if (is_new ? sites->count == SITE_LIMIT : bytes <= site->bytes)
        return;
    sites->count += is_new;
    *site = (struct site){facts->st_dev, path_format("%s", path), bytes};
}

/* Links may lead to shards on other drives. */
static void search(struct sites *sites, const char *top, int depth_limit)
{
    FTS *tree = fts_open((char *[]){(char *)top, NULL}, FTS_LOGICAL | FTS_XDEV, NULL);
    FTSENT *entry;
    for (size_t i = 0; tree && i < ENTRY_LIMIT && (entry = fts_read(tree)); i++) {
        bool is_large = entry->fts_info == FTS_F && (uint64_t)entry->fts_statp->st_size >= MIB;
        if (i == 0 || (is_large && access(entry->fts_path, R_OK) == 0))
            offer(sites, entry->fts_path, entry->fts_statp);
        if (entry->fts_info == FTS_D && entry->fts_level >= depth_limit)
            fts_set(tree, entry, FTS_SKIP);
    }
    if (tree)
        fts_close(tree);
}

static status search_models(struct sites *sites, struct error *error)
{
    struct file_path folder;
    TRY(models_folder(folder.text, sizeof folder.text, error));
    search(sites, nearest_existing(path_absolute(folder.text).text).text,
           path_is_folder(folder.text) ? DEPTH_LIMIT : 0);
    return OK;
}

static status search_operand(struct sites *sites, const char *model, struct error *error)
{
    struct file_path path = path_absolute(path_expand(model).text);
    if (!model[0] || access(path.text, F_OK) != 0) {
        struct location location;
        TRY(locate(model, &location, error));
        path = path_join(location.folder.text, location.file.text);
    }
    bool has_siblings = shard_name_parse(path.text, &(struct shard_name){0}) || access(path.text, F_OK) != 0;
    search(sites, has_siblings ? path_parent(path.text).text : path.text, has_siblings ? 1 : DEPTH_LIMIT);
    return OK;
}

static void describe(json_t *findings, const struct site *site, const struct topology *topology)
{
    struct error text;
    error_set(&text, "%s", topology->file_system[0] ? topology->file_system : "An unknown file system");
    for (const struct disk *disk = topology->disks; disk < topology->disks + MIN(topology->disk_count, 8); disk++) {
        error_append(&text, "%s %s", disk == topology->disks ? " on" : " and", disk->name);
        if (disk->model[0])
            error_append(&text, " (%s)", disk->model);
    }
    uint64_t free_bytes = folder_free_bytes(site->path.text);
    if (free_bytes != UINT64_MAX)
        error_append(&text, ", with %s free", size_text(free_bytes).text);
    finding_add(findings, LEVEL_OK, NULL, "%s.", text.message);
    struct file_path folder = path_is_folder(site->path.text) ? site->path : path_parent(site->path.text);
    json_object_set_new(json_array_get(findings, json_array_size(findings) - 1), "folder",
                        json_lenient_text(folder.text));
}

static void tell_rate(json_t *findings, double bytes_per_s, const char *method)
{
    struct file_path cost =
        path_format("A token waits %.1f s for each GB of experts that it misses.", 1e9 / bytes_per_s);
    struct remedy remedy = {cost.text, "Unless another program was using the drive, move the model to an NVMe SSD.",
                            "mv MODEL FOLDER_ON_SSD/"};
    bool is_slow = bytes_per_s < SLOW_BYTES_PER_S;
    finding_add(findings, is_slow ? LEVEL_WARNING : LEVEL_OK, is_slow ? &remedy : NULL, "It read %.2g GB/s %s.",
                bytes_per_s * 1e-9, method);
}

/* The causes of a failure name the file, and so stay out of the findings. */
static void measure(json_t *findings, const struct machine *machine, const struct weight_file *file)
{
    static const struct remedy unreadable = {"A run would fail.", "Look for the drive's errors.", "sudo dmesg | tail"};
    struct error ignored;
    struct drive *drive;
    struct probe *probe = NULL;
    struct probe_result result;
    struct probe_setting setting = {2 * MIB, 16, .seconds = machine->probe_seconds};
    if (ring_drive_open(RING_PLAIN, &drive, &ignored) != OK && thread_drive_open(&drive, &ignored) != OK)
        return;
    if (probe_open(machine->root, file, 1, 32 * MIB, &probe, &ignored) == OK) {
        if (probe_run(probe, drive, setting, &result, &ignored) != OK)
            finding_add(findings, LEVEL_WARNING, &unreadable, "Reading a file there failed.");
        else if (probe_met_cache(probe))
            finding_add(findings, LEVEL_OK, NULL, "Its speed is unknown: a cache or holes answered the reads.");
        else
            tell_rate(findings, result.bytes_per_s, "in a brief test, which a cache may flatter");
    }
    drive->ops->close(drive);
    probe_close(probe);
}

static void check_site(json_t *findings, const struct machine *machine, const struct site *site, const char *state)
{
    struct topology topology = {0};
    topology_add(machine->root, site->path.text, &topology);
    describe(findings, site, &topology);

    struct weight_file file = {.path = site->path.text, .bytes = site->bytes};
    struct error ignored;
    bool is_open = site->bytes > 0 && weight_file_open(&file, &(bool){true}, &ignored) == OK;
    double saved_bytes_per_s = profile_load(state, site->path.text).bytes_per_s;
    if (!is_open)
        finding_add(findings, LEVEL_OK, NULL, "Direct I/O and speed were not tried: there is no model here to read.");
    else if (file.direct)
        finding_add(findings, LEVEL_OK, NULL, "Direct I/O works.");
    if (saved_bytes_per_s > 0)
        tell_rate(findings, saved_bytes_per_s, "when `sluice drives` measured it");
    else if (is_open && site->bytes >= MEASURABLE_BYTES)
        measure(findings, machine, &file);
    find_storage_troubles(findings, &topology, !is_open || file.direct);
    weight_files_close(&file, is_open);
}

status check_drives(json_t *findings, const struct machine *machine, const struct arguments *arguments,
                    struct error *error)
{
    struct sites sites = {.count = 0};
    TRY(arguments->operand ? search_operand(&sites, arguments->operand, error) : search_models(&sites, error));
    for (size_t i = 0; i < arguments->drives.count; i++) {
        struct drive_spec spec;
        TRY(drive_spec_parse(arguments->drives.items[i], &spec, error));
        search(&sites, spec.folder, DEPTH_LIMIT);
    }
    for (size_t i = 0; i < sites.count; i++)
        check_site(findings, machine, &sites.items[i], state_folder(arguments->state_dir).text);
    return OK;
}
