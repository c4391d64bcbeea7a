#include "engine/models/unfinished.h"

#include "engine/format/series.h"
#include "engine/models/colibri.h"

enum { LISTED_LIMIT = 8 };

void absences_note(struct absences *absences, enum role role, uint32_t layer, bool is_absent)
{
    if (role >= FIRST_LAYER_ROLE && (is_absent || !role_is_of_indexer(role)))
        set_put(is_absent ? &absences->without_some : &absences->with_some, layer, true);
    if (!is_absent)
        return;
    absences->of_model |= role < FIRST_LAYER_ROLE;
    absences->of_indexer |= role_is_of_indexer(role);
    absences->of_others |= !role_is_of_indexer(role);
}

/* As in " Layers 3, 7-9 are absent." */
static void append_layers(struct error *text, const struct absences *absences, bool with_some, const char *verdict)
{
    struct layer_set layers = {0};
    for (uint32_t layer = 0; layer < LAYER_LIMIT; layer++)
        set_put(&layers, layer,
                set_has(&absences->without_some, layer) && set_has(&absences->with_some, layer) == with_some);
    uint32_t count = set_count(&layers, LAYER_LIMIT);
    const char *before = count == 1 ? " Layer " : " Layers ";
    for (uint32_t layer = 0; layer < LAYER_LIMIT; layer++) {
        if (!set_has(&layers, layer))
            continue;
        uint32_t first = layer;
        while (layer + 1 < LAYER_LIMIT && set_has(&layers, layer + 1))
            layer++;
        error_append(text, "%s%u", before, first);
        if (layer > first)
            error_append(text, "-%u", layer);
        before = ", ";
    }
    if (count > 0)
        error_append(text, " %s %s.", count == 1 ? "is" : "are", verdict);
}

/* The least number in the series from `from` on, or UINT32_MAX. */
static uint32_t next_present(const struct checkpoint *checkpoint, enum series series, uint32_t from)
{
    uint32_t least = UINT32_MAX, number = 0;
    for (size_t i = 0; i < checkpoint->file_count; i++)
        if (series_of(checkpoint->files[i].path, &number) == series && number >= from)
            least = MIN(least, number);
    return least;
}

static void append_files(struct error *text, const struct checkpoint *checkpoint, enum series series, uint32_t first)
{
    uint32_t next = first, gap_count = 0;
    for (uint32_t present; (present = next_present(checkpoint, series, next)) != UINT32_MAX; next = present + 1) {
        if (present == next || gap_count++ >= LISTED_LIMIT)
            continue;
        error_append(text, "%s%s", gap_count == 1 ? " Missing or empty: " : ", ", series_name(series, next).text);
        if (present - 1 > next)
            error_append(text, " to %s", series_name(series, present - 1).text);
    }
    if (gap_count > LISTED_LIMIT)
        error_append(text, ", and those in %u more gaps", gap_count - LISTED_LIMIT);
    error_append(text,
                 gap_count ? ". The names carry no total, so more may be due, from %s on." : " The next file is %s.",
                 series_name(series, next).text);
}

bool object_if_unfinished(const struct checkpoint *checkpoint, const struct family *family,
                          const struct absences *absences, struct objections *objections)
{
    uint32_t number = 0;
    if (!(absences->of_indexer || absences->of_others) || checkpoint->file_count == 0 ||
        series_of(checkpoint->files[0].path, &number) == SERIES_COUNT)
        return false;
    struct error *text = objections->error;
    OBJECT(objections, "Its download or conversion did not finish.");
    append_layers(text, absences, false, "absent");
    append_layers(text, absences, true, "incomplete");
    if (absences->of_model)
        error_append(text, " Tensors before or after the layers are absent.");
    const struct colibri_habits *habits = colibri_habits(family);
    if (absences->of_others)
        append_files(text, checkpoint, SERIES_MAIN, habits ? habits->first_number : 0);
    if (absences->of_indexer && next_present(checkpoint, SERIES_INDEXER, 0) != UINT32_MAX)
        append_files(text, checkpoint, SERIES_INDEXER, 0);
    return true;
}
