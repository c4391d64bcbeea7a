#include "engine/trunk/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "engine/rates.h"
#include "io/drive_probe.h"
#include "io/log.h"
#include "io/units.h"

/* A trunk that is smaller than the sample loads at once from any drive. */
#define SAMPLE_BYTES (64 * MIB)
#define SAMPLE_SECONDS 0.3
#define SATA_BYTES_PER_S 0.4e9

struct file_path trunk_path(const sluice_model *model, enum grade grade)
{
    return path_format("%s/%016" PRIx64 "-%s.trunk", model->trunk.folder.text, model->identity, grade_names[grade]);
}

struct file_path trunk_unfinished_path(const sluice_model *model, enum grade grade)
{
    return path_format("%s.unfinished", trunk_path(model, grade).text);
}

static struct file_path nearest_folder(const sluice_model *model)
{
    struct file_path folder = model->trunk.folder;
    while (!path_exists(folder.text) && strlen(folder.text) > 1)
        folder = path_parent(folder.text);
    return folder;
}

static uint64_t taken_bytes(struct file_path path)
{
    struct stat facts;
    return stat(path.text, &facts) == 0 ? (uint64_t)facts.st_blocks * 512 : 0;
}

uint64_t trunk_folder_room_bytes(const sluice_model *model, enum grade grade)
{
    struct statvfs space;
    if (statvfs(nearest_folder(model).text, &space) != 0)
        return 0;
    if (space.f_blocks == 0) /* some network file systems report no size at all */
        return UINT64_MAX;
    return (uint64_t)space.f_bavail * space.f_frsize + taken_bytes(trunk_path(model, grade)) +
           taken_bytes(trunk_unfinished_path(model, grade));
}

double trunk_folder_rate(const sluice_model *model)
{
    return profile_load(model->state_folder.text, nearest_folder(model).text).bytes_per_s;
}

status trunk_folder_refusal(const sluice_model *model, int cause, struct error *error)
{
    return FAIL(error,
                "Cannot write the quantized trunk in %s: %s. Name a folder that is writable and has room with "
                "--trunk-dir, or give --trunk exact.",
                model->trunk.folder.text, strerror(cause));
}

/* Returns 0 or an errno. */
static int write_sample(const char *path)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0)
        return errno;
    int failure = drive_write_sample(fd, SAMPLE_BYTES);
    close(fd);
    return failure;
}

static status time_sample(const sluice_model *model, const char *path, double *bytes_per_s, struct error *error)
{
    struct weight_file file = {.path = path, .bytes = SAMPLE_BYTES};
    TRY(weight_file_open(&file, &(bool){true}, error));
    status result =
        drive_time_sample(model->io, &file, model->budget.ram.total_bytes / 2, SAMPLE_SECONDS, bytes_per_s, error);
    weight_files_close(&file, 1);
    return result;
}

/* One name serves all models and grades, so that the next maker finds what a killed one left. */
static struct file_path sample_path(const sluice_model *model)
{
    return path_join(model->trunk.folder.text, "trunk.sample");
}

static status measure(const sluice_model *model, double *bytes_per_s, struct error *error)
{
    struct file_path path = sample_path(model);
    int failure = write_sample(path.text);
    status result =
        failure ? trunk_folder_refusal(model, failure, error) : time_sample(model, path.text, bytes_per_s, error);
    unlink(path.text);
    return result;
}

status trunk_folder_check(const sluice_model *model, struct error *error)
{
    const struct trunk *trunk = &model->trunk;
    const char *folder = trunk->folder.text;
    unlink(sample_path(model).text);
    uint64_t bytes = trunk->layout.file_bytes, room_bytes = trunk_folder_room_bytes(model, trunk->choice.grade);
    if (bytes > room_bytes)
        return FAIL(error,
                    "--trunk %s needs %s in %s, whose drive has %s free. Make room, name another folder with "
                    "--trunk-dir, or give --trunk exact.",
                    grade_names[trunk->choice.grade], size_text(bytes).text, folder, size_text(room_bytes).text);
    if (bytes < SAMPLE_BYTES)
        return OK;
    struct topology topology = {0};
    topology_add("", folder, &topology);
    if (topology.traits & STORAGE_MEMORY)
        return FAIL(error,
                    "%s lies in memory, where the trunk would take %s beyond --ram. Name a folder on a drive "
                    "with --trunk-dir.",
                    folder, size_text(bytes).text);

    double rate = trunk_folder_rate(model);
    if (rate == 0)
        TRY(measure(model, &rate, error));
    if (rate > 0)
        log_line("The drive of %s reads %.2f GB/s, so loading the trunk from there will take about %s.%s", folder,
                 rate * 1e-9, duration_text(MAX(1, (double)bytes / rate)).text,
                 rate < MAX(SATA_BYTES_PER_S, storage_rate(&model->storage) / 2)
                     ? " That drive is slow: if you have a faster one, stop now and name it with --trunk-dir."
                     : "");
    return OK;
}
