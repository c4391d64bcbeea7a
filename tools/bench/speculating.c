#include "tools/bench/speculating.h"

#include "engine/batches.h"
#include "io/clock.h"
#include "tools/interrupt.h"

/* Every draft is said to be as likely as any other, so the controller has only their outcomes to go by. */
static int32_t simulated_draft(void *context, uint32_t position, float *probability)
{
    const struct trial *trial = context;
    *probability = 0.5f;
    return workload_draft(&trial->workload, trial->fed_count + (position - trial->feed_start));
}

void simulate_drafts(struct trial *trial)
{
    trial->model->speculation.echoes = false;
    trial->model->speculation.pretence = (struct pretence){simulated_draft, trial};
}

static status show_head(void *context, struct pass *pass, struct error *error)
{
    const struct trial *trial = context;
    struct watched_rows rows = {0, pass->row_count, trial->feed_start, trial->sequence->tokens, trial->feed_start + 1};
    return drafter_watch(trial->model->speculation.drafter, pass, rows, error);
}

/* Returns how many drafts are right. From the first that is not, rows stand for a stretch elsewhere in the trace. */
static uint32_t place_rows(struct trial *trial, const struct segment *segment)
{
    const struct workload *workload = &trial->workload;
    uint32_t sound_count = 1;
    while (sound_count < segment->token_count &&
           segment->tokens[sound_count] == workload_token(workload, trial->fed_count + sound_count))
        sound_count++;
    for (uint32_t row = 0; row < segment->token_count; row++) {
        uint64_t index = trial->fed_count + row;
        trial->places[row] = row < sound_count ? index : workload_elsewhere(workload, index, trial->fed_count);
    }
    trial->place_count = segment->token_count;
    return sound_count - 1;
}

static status compute(sluice_model *model, struct segment *segment, uint64_t start_ns, struct error *error)
{
    struct pass *pass = &model->pass;
    uint64_t waited_ns = pass->wait_ns;
    TRY(pass_begin(pass, segment, 1, error));
    while (pass_has_layers_left(pass)) {
        TRY(interrupt_check(error));
        TRY(pass_run_layer(pass, error));
        speculation_mind(&model->speculation, pass, segment, seconds_since(start_ns),
                         (double)(pass->wait_ns - waited_ns) * 1e-9);
    }
    return pass_finish(pass, error);
}

/* The segment's own token has its room. */
static status step(struct trial *trial, struct segment *segment, uint32_t limit, struct error *error)
{
    sluice_model *model = trial->model;
    struct speculation *speculation = &model->speculation;
    int32_t *tokens = trial->sequence->tokens;
    uint32_t length = segment->table->length, spare_rows = MIN(limit, model->budget.work_limits.row_count) - 1;
    speculation_draft(speculation, tokens, length, speculation_room(model, length, spare_rows));
    speculation_join(model, segment, tokens + length);
    uint32_t right_count = place_rows(trial, segment);
    if (speculation->drafter && drafter_is_head(speculation->drafter))
        model->pass.onlooker = (struct onlooker){show_head, trial};

    uint64_t start_ns = clock_ns();
    pager_begin_pass(model->pager, 1); /* drafts make no batch */
    status result = compute(model, segment, start_ns, error);
    pager_end_pass(model->pager);
    model->pass.onlooker = (struct onlooker){0};
    trial->place_count = 0;
    TRY(result);
    speculation_settle(speculation, segment, MIN(right_count, segment->earlier_count), seconds_since(start_ns));
    trail_arrive(&segment->table->trail);
    return OK;
}

status feed_with_drafts(struct trial *trial, uint32_t limit, struct error *error)
{
    struct kv_table *table = &trial->sequence->table;
    int32_t *token = trial->sequence->tokens + trial->feed_start;
    *token = workload_token(&trial->workload, trial->fed_count);
    batch_mind_memory(trial->model);
    if (!kv_table_extend(table, 1))
        return sequence_lacks_blocks(trial->model, error);
    struct segment segment = {table, token, 1, trial->logits, 0};
    status result = trail_open(&table->trail, table->length, true) ? step(trial, &segment, limit, error)
                                                                   : sequence_lacks_states(trial->model, error);
    if (result != OK)
        kv_table_truncate(table, trial->feed_start);
    return result;
}
