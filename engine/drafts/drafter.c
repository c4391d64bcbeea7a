/* Follows a sequence, and drafts on a fork of what it has read, so that nothing ever has to be rolled back. */
#include <math.h>
#include <string.h>

#include "engine/batches.h"
#include "engine/drafts/parts.h"
#include "io/log.h"

/* The most that a draft model reads of a sequence that is new to it. */
enum { EXCERPT_TOKENS = 1024 };

/* Runs one batch. A head takes a hidden state with each token. */
static bool feed(struct drafter *drafter, struct kv_table *table, const int32_t *tokens, const float *states,
                 uint32_t count, bool wants_logits)
{
    if (drafter->has_failed)
        return false;
    sluice_model *own = drafter->own;
    struct error error;
    error_set(&error, "Its context has no room.");
    struct segment segment = {table, tokens, count, wants_logits ? drafter->logits : NULL, 0};
    own->pass.hidden_states = states;
    if (!kv_table_extend(table, count) || !trail_open(&table->trail, table->length, true) ||
        batch_run(own, &segment, 1, (struct headway){0}, &error) != OK) {
        log_line("The drafter in %s has failed, and answers go on without it. %s", own->checkpoint->name,
                 error.message);
        drafter->has_failed = true;
    } else if (states && wants_logits) {
        const struct shape *shape = &own->blueprint.shape;
        memcpy(drafter->last_state, shape->streams.count ? own->work.streams.values : own->work.normed.rows[FORM_F32],
               hidden_state_width(shape) * sizeof(float));
    }
    return !drafter->has_failed;
}

static void drop_drafts(struct drafter *drafter)
{
    kv_table_truncate(&drafter->fork, 0);
    drafter->draft_count = 0;
}

/* ---- A head ---- */

static float *backlog_state(const struct drafter *drafter, size_t index)
{
    return drafter->backlog.states + index * hidden_state_width(&drafter->own->blueprint.shape);
}

static void restart_head(struct drafter *drafter, uint32_t position)
{
    kv_table_truncate(&drafter->table, 0);
    drafter->backlog.position = position;
    drafter->backlog.count = 0;
}

static bool feed_head(struct drafter *drafter, const int32_t *tokens, uint32_t count, bool wants_logits)
{
    struct backlog *backlog = &drafter->backlog;
    if (drafter->table.length + count > drafter_reach(drafter))
        kv_table_truncate(&drafter->table, 0);
    bool is_fed = feed(drafter, &drafter->table, tokens + backlog->position + 1, backlog->states, count, wants_logits);
    backlog->position += count;
    backlog->count -= count;
    memmove(backlog->tokens, backlog->tokens + count, backlog->count * sizeof *backlog->tokens);
    memmove(backlog->states, backlog_state(drafter, count),
            (size_t)(backlog_state(drafter, backlog->count) - backlog->states) * sizeof(float));
    return is_fed;
}

/* The backlog may end with the rows of drafts that were wrong. */
static uint32_t head_lag(const struct backlog *backlog, const int32_t *tokens, uint32_t count)
{
    uint32_t lag = (uint32_t)left_after(count, backlog->position + 1);
    bool has_all = lag > 0 && lag <= backlog->count &&
                   memcmp(backlog->tokens, tokens + backlog->position, lag * sizeof *tokens) == 0;
    return has_all ? lag : 0;
}

static status add_to_backlog(struct drafter *drafter, struct pass *pass, size_t first_row, uint32_t count,
                             struct error *error)
{
    const struct shape *shape = pass->shape;
    struct backend *cpu = drafter->own->backend;
    size_t width = hidden_state_width(shape);
    float *states = backlog_state(drafter, drafter->backlog.count);
    const float *rows = shape->streams.count ? pass->work->streams.values : pass->work->residual;
    TRY(pass->backend->ops->download(pass->backend, states, rows + first_row * width, count * width * sizeof(float),
                                     error));
    if (shape->streams.count == 0)
        cpu->ops->norm(cpu, states, states, weights_host_vector(pass->weights, ROLE_OUTPUT_NORM, 0), count,
                       shape->width, shape->norm_epsilon);
    drafter->backlog.count += count;
    return OK;
}

status drafter_watch(struct drafter *drafter, struct pass *pass, struct watched_rows rows, struct error *error)
{
    struct backlog *backlog = &drafter->backlog;
    drop_drafts(drafter);
    if (rows.position > backlog->position + backlog->count)
        restart_head(drafter, rows.position);
    uint32_t at = MAX(rows.position, backlog->position), end = rows.position + rows.row_count;
    backlog->count = at - backlog->position; /* what it has read was settled, and cannot have changed */
    while (at < end && !drafter->has_failed) {
        if (backlog->count == DRAFTER_BATCH_ROWS)
            feed_head(drafter, rows.tokens, MIN(backlog->count, rows.settled_count - 1 - backlog->position), false);
        uint32_t count = MIN(end - at, DRAFTER_BATCH_ROWS - backlog->count);
        memcpy(backlog->tokens + backlog->count, rows.tokens + at, count * sizeof *rows.tokens);
        TRY(add_to_backlog(drafter, pass, rows.first_row + at - rows.position, count, error));
        at += count;
    }
    return OK;
}

/* ---- A draft model ---- */

static int32_t excerpt_token(const struct drafter *drafter, const int32_t *tokens, uint32_t index)
{
    int32_t token = tokens[index ? drafter->excerpt.skipped_count + index : 0];
    return (uint32_t)token < sluice_vocabulary_size(drafter->own) ? token : 0;
}

/* A state that cannot be cut back takes all with it. */
static void keep_common_start(struct drafter *drafter, const int32_t *tokens, uint32_t count)
{
    uint32_t limit = (uint32_t)MIN(drafter->table.length, left_after(count, drafter->excerpt.skipped_count + 1));
    uint32_t kept = 0;
    while (kept < limit && drafter->excerpt.tokens[kept] == excerpt_token(drafter, tokens, kept))
        kept++;
    kv_table_truncate(&drafter->table, kept);
    kv_table_truncate(&drafter->table, drafter->table.trail.now.length);
}

/* Moves the excerpt on, if it has grown too long, or would have too much to read or too little to go by. */
static uint32_t model_lag(struct drafter *drafter, const int32_t *tokens, uint32_t count)
{
    struct excerpt *excerpt = &drafter->excerpt;
    if (excerpt->is_doubted)
        keep_common_start(drafter, tokens, count);
    excerpt->is_doubted = false;
    uint32_t length = (uint32_t)left_after(count, excerpt->skipped_count), reach = drafter_reach(drafter);
    uint32_t fresh_length = MIN(MIN(count, EXCERPT_TOKENS), count > reach ? reach / 2 : reach);
    if (length > reach || length < fresh_length || length > drafter->table.length + EXCERPT_TOKENS) {
        kv_table_truncate(&drafter->table, 0);
        excerpt->skipped_count = count - fresh_length;
    }
    return count - excerpt->skipped_count - drafter->table.length;
}

static bool feed_model(struct drafter *drafter, const int32_t *tokens, uint32_t count, bool wants_logits)
{
    for (uint32_t at = drafter->table.length, end = at + count; at < end; at = drafter->table.length) {
        uint32_t rows = MIN(end - at, DRAFTER_BATCH_ROWS);
        for (uint32_t i = at; i < at + rows; i++)
            drafter->excerpt.tokens[i] = excerpt_token(drafter, tokens, i);
        if (!feed(drafter, &drafter->table, drafter->excerpt.tokens + at, NULL, rows, wants_logits && at + rows == end))
            return false;
    }
    return true;
}

/* ---- Either ---- */

void drafter_forget(struct drafter *drafter)
{
    drop_drafts(drafter);
    if (drafter_is_head(drafter))
        restart_head(drafter, 0);
    drafter->excerpt.is_doubted = true;
}

uint32_t drafter_lag(struct drafter *drafter, const int32_t *tokens, uint32_t count)
{
    drop_drafts(drafter);
    if (drafter->has_failed)
        return 0;
    return drafter_is_head(drafter) ? head_lag(&drafter->backlog, tokens, count) : model_lag(drafter, tokens, count);
}

static bool read_on(struct drafter *drafter, const int32_t *tokens, uint32_t count, bool wants_logits)
{
    return count > 0 && (drafter_is_head(drafter) ? feed_head : feed_model)(drafter, tokens, count, wants_logits);
}

void drafter_catch_up(struct drafter *drafter, const int32_t *tokens, uint32_t count)
{
    read_on(drafter, tokens, (uint32_t)left_after(drafter_lag(drafter, tokens, count), 1), false);
}

bool drafter_begin(struct drafter *drafter, const int32_t *tokens, uint32_t count)
{
    return read_on(drafter, tokens, drafter_lag(drafter, tokens, count), true);
}

static int32_t likeliest(const float *logits, uint32_t count, float *probability)
{
    const float negligible = -16;
    uint32_t best = 0;
    for (uint32_t i = 1; i < count; i++)
        best = logits[i] > logits[best] ? i : best;
    float sum = 0;
    for (uint32_t i = 0; i < count; i++)
        if (logits[i] - logits[best] > negligible)
            sum += expf(logits[i] - logits[best]);
    *probability = 1 / sum;
    return (int32_t)best;
}

bool drafter_next(struct drafter *drafter, int32_t *token, float *probability)
{
    if (drafter->draft_count == 1)
        kv_table_share(&drafter->fork, &drafter->table);
    if (drafter->draft_count++ > 0 &&
        !feed(drafter, &drafter->fork, &drafter->last_draft, drafter->last_state, 1, true))
        return false;
    uint32_t count = MIN(unpadded_vocabulary_size(&drafter->own->blueprint.shape),
                         unpadded_vocabulary_size(&drafter->model->blueprint.shape));
    *token = drafter->last_draft = likeliest(drafter->logits, count, probability);
    return true;
}

const float *drafter_logits(const struct drafter *drafter)
{
    return drafter->logits;
}
