#include "engine/scoring.h"

#include <stdlib.h>

#include "engine/batches.h"
#include "engine/sequence.h"

/* Beyond so many rows a pass spends little of its time reading, and a caller waits long for the first logits. */
enum { GROUP_ROW_LIMIT = 8192, GROUP_CHUNK_LIMIT = GROUP_ROW_LIMIT / KV_BLOCK_POSITIONS };

/* Chunks that go through the model together. */
struct group {
    uint32_t first_chunk, chunk_count;
    struct kv_table tables[GROUP_CHUNK_LIMIT];
    float *logits;
};

status scoring_plan(sluice_model *model, sluice_options options, uint32_t chunk_tokens, struct error *error)
{
    model->scores_text = true;
    /* A context of the plan's own choice lets a pass take several chunks. */
    if (model_replan(model, &options, error) == OK && model->budget.context_tokens >= chunk_tokens)
        return OK;
    options.context_tokens = chunk_tokens;
    return model_replan(model, &options, error);
}

/* A chunk's last token predicts nothing, and is not fed. */
static uint32_t fed_tokens(const struct scoring *scoring)
{
    return scoring->chunk_tokens - 1;
}

/* Chunks are counted in whole blocks of keys and values, which they do not share, and each has a local state. */
static uint32_t choose_chunk_count(sluice_model *model, const struct scoring *scoring, uint32_t left_count)
{
    uint32_t rows = kv_blocks_for(fed_tokens(scoring)) * KV_BLOCK_POSITIONS;
    uint32_t most_rows = MIN(model->budget.context_tokens, GROUP_ROW_LIMIT);
    uint32_t count = MIN(left_count, most_rows / rows);
    if (model->budget.state_count > 0)
        count = local_store_reserve(&model->kv.locals, count);
    return count > 1 ? MAX(batch_size(model, 0, (size_t)count * rows) / rows, 1) : 1;
}

/* Feeds the next `rows` tokens of each of the group's chunks. */
static status run_rows(sluice_model *model, const struct scoring *scoring, struct group *group, uint32_t rows,
                       const sluice_watcher *watcher, struct error *error)
{
    uint32_t length = group->tables[0].length;
    uint32_t wanted = (uint32_t)MIN(rows, left_after(length + rows, scoring->context_tokens - 1));
    struct segment segments[GROUP_CHUNK_LIMIT];
    for (uint32_t c = 0; c < group->chunk_count; c++) {
        const int32_t *tokens = scoring->tokens + (size_t)(group->first_chunk + c) * scoring->chunk_tokens + length;
        TRY(sequence_check_tokens(model, length, tokens, rows, error));
        if (!kv_table_extend(&group->tables[c], rows) || !trail_open(&group->tables[c].trail, length + rows, true))
            return FAIL(error, "There is no room for the keys and values of a chunk. Raise --ram, or lower --ctx.");
        segments[c] =
            (struct segment){&group->tables[c], tokens, rows, wanted ? group->logits : NULL, wanted ? wanted - 1 : 0};
    }
    struct headway headway = {watcher, (uint64_t)group->first_chunk * scoring->chunk_tokens + length,
                              (uint64_t)scoring->chunk_count * scoring->chunk_tokens};
    return batch_run(model, segments, group->chunk_count, headway, error);
}

/* Several chunks take one pass; one alone may take several. */
static status run_group(sluice_model *model, const struct scoring *scoring, struct group *group,
                        const sluice_watcher *watcher, struct error *error)
{
    for (uint32_t c = 0; c < group->chunk_count; c++)
        TRY(kv_table_create(&group->tables[c], &model->kv, error));
    if (group->chunk_count > 1)
        return run_rows(model, scoring, group, fed_tokens(scoring), watcher, error);
    for (uint32_t length = 0; length < fed_tokens(scoring); length = group->tables[0].length) {
        batch_mind_memory(model);
        TRY(run_rows(model, scoring, group, batch_size(model, length, fed_tokens(scoring) - length), watcher, error));
    }
    return OK;
}

status scoring_run(sluice_model *model, const struct scoring *scoring, const sluice_watcher *watcher,
                   struct error *error)
{
    assert(scoring->context_tokens > 0 && scoring->context_tokens < scoring->chunk_tokens);
    float *logits = malloc(sluice_vocabulary_size(model) * sizeof *logits);
    status result = logits ? OK : FAIL_NO_MEMORY(error);
    model->pass.reader = scoring->reader;
    for (uint32_t done = 0; result == OK && done < scoring->chunk_count;) {
        batch_mind_memory(model);
        struct group group = {.first_chunk = done,
                              .chunk_count = choose_chunk_count(model, scoring, scoring->chunk_count - done),
                              .logits = logits};
        result = run_group(model, scoring, &group, watcher, error);
        for (uint32_t c = group.chunk_count; c-- > 0;)
            kv_table_free(&group.tables[c]);
        done += group.chunk_count;
    }
    model->pass.reader = (struct logit_reader){0};
    free(logits);
    return result;
}
