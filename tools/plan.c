/* sluice plan: whether a model is whole, what goes where, and roughly how fast it will be. Of a model that is here it
 * reads only a few blocks of weights, to identify it; of one on the hub, only the headers. */
#include "tools/plan/plan.h"

#include "engine/rates.h"
#include "tools/drafts.h"
#include "tools/load.h"
#include "tools/plan/remote.h"
#include "tools/pull/files.h"
#include "tools/report.h"
#include "tools/settings.h"

struct planning {
    sluice_options options;
    struct download download;
    struct plan plan;
};

static status open_local(struct planning *planning, const struct whereabouts *whereabouts, struct error *error)
{
    struct plan *plan = &planning->plan;
    const char *name = whereabouts->name.text;
    planning->options.census = SLUICE_CENSUS_READ;
    status result = model_open_assuming(name, &planning->options, &plan->assumptions.machine, &plan->model, error);
    if (result == FAILED && whereabouts->is_shadowed)
        error_append(error,
                     "\nIt was taken for a path, as %s is a folder here. To plan from the hub: sluice plan hf.co/%s",
                     path_parent(name).text, name);
    return result;
}

/* Unless others are assumed, the drive is the one that `pull` would write to. */
static status open_headers(void *context, const char *path, struct error *error)
{
    struct planning *planning = context;
    struct assumed_machine machine = planning->plan.assumptions.machine;
    if (!machine.has_drives) {
        struct file_path folder = nearest_existing(planning->download.folder.text);
        machine.has_drives = true;
        machine.drive_bytes_per_s =
            profile_load(state_folder(planning->options.state_folder).text, folder.text).bytes_per_s;
    }
    planning->options.census = SLUICE_CENSUS_IGNORE;
    return model_open_assuming(path, &planning->options, &machine, &planning->plan.model, error);
}

static status open_wherever(struct planning *planning, struct arguments *arguments, struct error *error)
{
    struct whereabouts whereabouts;
    TRY(whereabouts_of(arguments->operand, &whereabouts, error));
    if (whereabouts.is_remote)
        flag_set_aside(arguments, "drive", "the model is not on this machine");
    planning->options = options_from(arguments);
    if (!whereabouts.is_remote)
        return open_local(planning, &whereabouts, error);
    if (planning->options.drive_count > 0)
        return MISUSE(error,
                      "--drive names folders with the model's files, but %s is not on this machine. Give each drive's "
                      "speed in its place, as in --assume drive=7G,drive=3G.",
                      whereabouts.name.text);
    planning->plan.download = &planning->download;
    return open_from_hub(&whereabouts, &planning->download, open_headers, planning, error);
}

static bool is_merely_split(const struct storage *storage)
{
    uint32_t used = 0;
    for (uint32_t c = 0; c < storage->copy_count; c++)
        used |= 1U << storage->copies[c].mount;
    return storage->copy_count == storage->file_count && (used & (used - 1)) != 0;
}

static void list_drives(struct plan *plan)
{
    const struct storage *storage = plan_storage(plan);
    if (storage) {
        plan->is_merely_split = is_merely_split(storage);
        for (const struct mount *mount = storage->mounts; mount < storage->mounts + storage->mount_count; mount++)
            plan->drives[plan->drive_count++] =
                (struct plan_drive){mount->folder, mount_rate(mount), mount_rate(mount) == mount->cap_bytes_per_s};
    } else if (plan->assumptions.drive_count > 0) {
        for (; plan->drive_count < plan->assumptions.drive_count; plan->drive_count++)
            plan->drives[plan->drive_count].bytes_per_s = plan->assumptions.drive_rates[plan->drive_count];
    } else {
        plan->drives[plan->drive_count++] =
            (struct plan_drive){plan->download->folder.text, planned_drive_rate(plan->model), false};
    }
}

static status carry_out(struct planning *planning, struct arguments *arguments, struct error *error)
{
    struct plan *plan = &planning->plan;
    TRY(assumptions_read(arguments, &plan->assumptions, error));
    TRY(check_draft_flags(arguments, error));
    TRY(open_wherever(planning, arguments, error));
    list_drives(plan);
    TRY(outlook_make(plan->model, &planning->options, &plan->outlook, error));
    struct assumed_cluster cluster = {
        .machine_count = plan->assumptions.machine_count,
        .link_bits_per_s = plan->assumptions.link_bits_per_s,
        .drive_bytes_per_s = plan->outlook.here.drive_bytes_per_s,
        .sets_cache = planning->options.cache_limit != SLUICE_CACHE_AUTO,
        .budget = &plan->model->budget,
        .token = &plan->outlook.token,
    };
    plan->cluster = cluster_outlook(plan->model, &cluster);
    if (arguments->json)
        return print_json(plan_describe(plan), error);
    plan_print(plan);
    return OK;
}

status plan_command(const struct arguments *arguments, struct error *error)
{
    struct planning planning = {0};
    struct arguments own = *arguments; /* some may be set aside */
    status result = carry_out(&planning, &own, error);
    sluice_close(planning.plan.model);
    return result;
}
