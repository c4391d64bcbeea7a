/* The sizes, policies, sets of drives and VRAM that a sweep is to measure. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "policy/eviction.h"
#include "tools/sweep/sweep.h"

size_t shares_insert(double *shares, size_t count, double share)
{
    size_t at = 0;
    while (at < count && shares[at] < share - 1e-9)
        at++;
    if (at < count && shares[at] < share + 1e-9)
        return count;
    memmove(shares + at + 1, shares + at, (count - at) * sizeof *shares);
    shares[at] = share;
    return count + 1;
}

/* Takes the next item, without its spaces, off a list with commas. `*list` is NULL after the last. */
static struct short_text next_item(const char **list)
{
    const char *start = *list + strspn(*list, " ");
    size_t length = strcspn(start, ",");
    *list = start[length] ? start + length + 1 : NULL;
    while (length > 0 && start[length - 1] == ' ')
        length--;
    struct short_text item;
    snprintf(item.text, sizeof item.text, "%.*s", (int)MIN(length, sizeof item.text), start);
    return item;
}

/* A flag that lists sizes of a cache, and what bounds that cache. */
struct size_flag {
    const char *name, *cure;
    double largest_share;
};

static status read_share(const struct sweep *sweep, struct size_flag flag, const char *text, double *share,
                         struct error *error)
{
    long double amount;
    double largest = flag.largest_share;
    *share = -1;
    if (percent_parse(text, &amount))
        *share = (double)amount / 100;
    else if (size_parse(text, &amount))
        *share = fmin(1, (double)amount / (double)sweep_cache_bytes(sweep, 1));
    if (!(*share >= 0 && *share <= 1))
        return MISUSE(error, "%s takes sizes, or percentages up to 100%%, such as 2%%,10%%,8G, not \"%s\".", flag.name,
                      text);
    const struct page_sizes *sizes = &sweep->trial.model->weights.pages.sizes;
    if (slots_for_share(sizes, sizes->layer_count, *share) > slots_for_share(sizes, sizes->layer_count, largest))
        return FAIL(error, "A cache of %s does not fit: the largest that does is %g%% (%s). Leave it out of %s, %s.",
                    text, floor(1000 * largest) / 10, size_flag_below(sweep_cache_bytes(sweep, largest)).text,
                    flag.name, flag.cure);
    return OK;
}

static status add_size(struct sweep *sweep, const char *text, struct error *error)
{
    struct size_flag flag = {"--sizes", "as larger ones are predicted, or raise --ram or --cache",
                             sweep_largest_share(sweep)};
    double share;
    TRY(read_share(sweep, flag, text, &share, error));
    if (sweep->share_count == SIZE_LIMIT)
        return MISUSE(error, "--sizes takes at most %d sizes. Leave some out: they are predicted.", SIZE_LIMIT);
    sweep->share_count = shares_insert(sweep->shares, sweep->share_count, share);
    return OK;
}

static status choose_sizes(struct sweep *sweep, struct error *error)
{
    static const double usual[] = {0.02, 0.05, 0.1, 0.2, 0.4};
    for (const char *list = sweep->arguments->sizes; list;)
        TRY(add_size(sweep, next_item(&list).text, error));
    if (sweep->share_count > 0)
        return OK;
    double largest = sweep_largest_share(sweep);
    for (size_t i = 0; i < COUNT_OF(usual) && usual[i] < 0.8 * largest; i++)
        sweep->shares[sweep->share_count++] = usual[i];
    if (sweep->share_count == 0)
        sweep->shares[sweep->share_count++] = largest / 2;
    sweep->share_count = shares_insert(sweep->shares, sweep->share_count, largest);
    return OK;
}

static status check_holds_model(const sluice_model *model, uint32_t drives, const char *set, struct error *error)
{
    const struct page_table *table = &model->weights.pages;
    for (const struct page *page = table->pages; page < table->pages + first_loose_page(table); page++)
        for (const struct extent *extent = page->extents; extent < page->extents + page->extent_count; extent++)
            if (!(storage_holders(&model->storage, extent->file, extent->offset, extent->bytes) & drives))
                return FAIL(error, "--drive-set %s does not hold all of %s. Add a drive that does.", set,
                            storage_original(&model->storage, extent->file)->path);
    return OK;
}

static status read_drive_set(const sluice_model *model, const char *set, uint32_t *drives, struct error *error)
{
    uint32_t count = model->storage.mount_count;
    *drives = set ? 0 : (1U << count) - 1;
    for (const char *list = set; list;) {
        struct short_text item = next_item(&list);
        char *end;
        unsigned long drive = strtoul(item.text, &end, 10);
        if (end == item.text || *end || drive >= count)
            return MISUSE(error,
                          "--drive-set takes numbers of drives from 0 to %u, not \"%s\". `sluice plan` lists the "
                          "drives, and --drive adds one.",
                          count - 1, item.text);
        *drives |= 1U << drive;
    }
    return set ? check_holds_model(model, *drives, set, error) : OK;
}

static status read_policy(const char *text, const char **policy, struct error *error)
{
    for (size_t i = 0; (*policy = eviction_name(i)); i++)
        if (strcmp(text, *policy) == 0)
            return OK;
    error_set(error, "There is no policy \"%s\". --policies takes any of", text);
    for (size_t i = 0; eviction_name(i); i++)
        error_append(error, "%s %s", i ? "," : "", eviction_name(i));
    error_append(error, ".");
    return MISUSED;
}

static status add_series(struct sweep *sweep, const char *policy, const char *set, const char *vram,
                         struct error *error)
{
    if (sweep->series_count == SERIES_LIMIT)
        return MISUSE(error, "A sweep compares at most %d curves. Give fewer --policies, --drive-set or --vram-caches.",
                      SERIES_LIMIT);
    struct series *series = &sweep->series[sweep->series_count++];
    TRY(read_policy(policy, &series->policy, error));
    TRY(read_drive_set(sweep->trial.model, set, &series->drives, error));
    int length = snprintf(series->name, sizeof series->name, "%s", series->policy);
    const char *before = series->drives & (series->drives - 1) ? " on drives " : " on drive ";
    for (uint32_t d = 0; set && d < DRIVE_LIMIT; d++) {
        if (series->drives >> d & 1) {
            length += snprintf(series->name + length, sizeof series->name - (size_t)length, "%s%u", before, d);
            before = "+";
        }
    }
    series->vram_share = sweep->trial.model->budget.vram_share;
    if (!vram)
        return OK;
    struct size_flag flag = {"--vram-caches", "or raise --vram or --cache", series->vram_share};
    TRY(read_share(sweep, flag, vram, &series->vram_share, error));
    snprintf(series->name + length, sizeof series->name - (size_t)length, ", %.3g%% in VRAM", 100 * series->vram_share);
    return OK;
}

static status add_for_each_vram(struct sweep *sweep, const char *policy, const char *set, struct error *error)
{
    const char *list = sweep->arguments->vram_caches;
    if (!list)
        return add_series(sweep, policy, set, NULL, error);
    if (sweep->trial.model->budget.card_count == 0)
        return MISUSE(error, "--vram-caches needs a GPU, and none is in use. Add --gpu 0, or leave it out.");
    while (list)
        TRY(add_series(sweep, policy, set, next_item(&list).text, error));
    return OK;
}

status sweep_choose(struct sweep *sweep, struct error *error)
{
    const struct arguments *arguments = sweep->arguments;
    const sluice_model *model = sweep->trial.model;
    if (model->blueprint.shape.expert_count == 0)
        return FAIL(error, "%s has no experts, and so no cache to sweep. Use `sluice bench`.", model->checkpoint->name);
    if (arguments->token_count == 0)
        return MISUSE(error, "A sweep needs tokens to time. Give -n 1 or more, or leave it out.");
    TRY(choose_sizes(sweep, error));
    const struct text_list *sets = &arguments->drive_sets;
    for (const char *list = arguments->policies ? arguments->policies : model->keeping.policy; list;) {
        struct short_text policy = next_item(&list);
        for (size_t i = 0; i < MAX(sets->count, 1); i++)
            TRY(add_for_each_vram(sweep, policy.text, sets->count ? sets->items[i] : NULL, error));
    }
    return OK;
}
