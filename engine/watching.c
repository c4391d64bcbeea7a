/* The functions of sluice.h that look into a running model. */
#include "engine/cluster/cluster.h"
#include "engine/model.h"

#include "cache/reader.h"
#include "io/clock.h"
#include "io/host.h"

static uint32_t rank_count_of(const sluice_model *model)
{
    return model->cluster ? model->cluster->link->rank_count : 0;
}

sluice_stats model_counts(const sluice_model *model)
{
    struct pager_stats stats = model->pager ? pager_stats(model->pager) : (struct pager_stats){0};
    for (uint32_t rank = 1; rank < rank_count_of(model); rank++) {
        sluice_rank_stats member = sluice_get_rank_stats(model, rank);
        stats.read_bytes += member.read_bytes;
        stats.expert_hits += member.expert_hits;
        stats.expert_misses += member.expert_misses;
    }
    return (sluice_stats){
        .read_bytes = stats.read_bytes + drafter_read_bytes(model->speculation.drafter),
        .expert_hits = stats.expert_hits,
        .expert_misses = stats.expert_misses,
        .ram_bytes = model->budget.ram_bytes,
        .prefetched_misses = stats.guessed_count,
        .wasted_bytes = stats.wasted_bytes,
        .wait_ns = model->pass.wait_ns,
        .drafted_tokens = model->speculation.drafted_count,
        .accepted_tokens = model->speculation.accepted_count,
        .decoded_tokens = model->decoded_count,
        .decode_read_bytes = model->decode_read_bytes,
    };
}

sluice_stats sluice_get_stats(const sluice_model *model)
{
    sluice_stats stats = model_counts(model);
    stats.peak_rss_bytes = process_peak_resident_bytes();
    return stats;
}

sluice_layout sluice_get_layout(const sluice_model *model)
{
    const struct page_sizes *sizes = &model->weights.pages.sizes;
    const char *path =
        model->checkpoint->format == FORMAT_GGUF ? model->checkpoint->files[0].path : model->checkpoint->folder;
    return (sluice_layout){
        .name = model->checkpoint->name,
        .layer_count = sizes->layer_count,
        .expert_count = sizes->expert_count,
        .top_k = sizes->top_k,
        .expert_bytes = expert_bytes(&model->weights),
        .drive_count = model->storage.mount_count,
        .rank_count = rank_count_of(model),
        .path = path,
        .drafts = speculation_sources(&model->speculation),
        .expert_top_p = model->lossy.top_p > 0 ? model->lossy.top_p : 1,
        .prefer_cached = model->lossy.margin,
        .kv = kv_type_infos[model->kv_type].name,
        .trunk = grade_names[trunk_grade(&model->trunk)],
    };
}

sluice_drive_stats sluice_get_drive_stats(const sluice_model *model, uint32_t drive)
{
    if (drive >= model->storage.mount_count)
        return (sluice_drive_stats){.folder = ""};
    struct drive_stats stats = {0};
    if (model->pager)
        reader_drive_stats(pager_reader(model->pager), drive, &stats);
    return (sluice_drive_stats){
        .folder = model->storage.mounts[drive].folder,
        .cap_bytes_per_s = model->storage.mounts[drive].cap_bytes_per_s,
        .bytes_per_s = stats.bytes_per_s,
        .read_bytes = stats.read_bytes,
        .latency_p50_ns = histogram_percentile(&stats.latency, 50),
        .latency_p90_ns = histogram_percentile(&stats.latency, 90),
        .latency_p99_ns = histogram_percentile(&stats.latency, 99),
        .dropped = stats.dropped,
    };
}

static void note_read(void *context, uint32_t drive, enum urgency urgency, uint32_t bytes, uint64_t start_ns)
{
    static const char *const names[URGENCY_COUNT] = {[URGENCY_DEMAND] = "demand",
                                                     [URGENCY_SOON] = "read-ahead",
                                                     [URGENCY_GUESS] = "prefetch",
                                                     [URGENCY_FILL] = "fill"};
    const sluice_observer *observer = context;
    if (observer->span)
        observer->span(observer->context,
                       &(sluice_span){names[urgency], (int32_t)drive, 0, bytes, start_ns, clock_ns()});
}

void sluice_observe(sluice_model *model, const sluice_observer *observer)
{
    if (!model->pager)
        return;
    reader_watch(pager_reader(model->pager), NULL);
    model->pass.observer = observer ? *observer : (sluice_observer){0};
    if (observer)
        reader_watch(pager_reader(model->pager), &(struct read_watcher){note_read, &model->pass.observer});
}
