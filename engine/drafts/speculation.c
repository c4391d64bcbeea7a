#include "engine/drafts/speculation.h"

#include <string.h>

#include "cache/reader.h"
#include "engine/prediction.h"
#include "io/clock.h"
#include "policy/ngram.h"

_Static_assert((int)DRAFT_LIMIT == (int)SLUICE_DRAFT_LIMIT && DRAFT_LIMIT < (int)STEP_TOKEN_LIMIT,
               "a step holds its drafts");

/* What each kind starts at, and the least length or probability that it stands for. */
static const struct kind {
    float least, chance;
} kinds[DRAFT_KINDS] = {
    {1, 0.1f},           {2, 0.25f}, {3, 0.35f},    {4, 0.45f},    {6, 0.6f},    {10, 0.8f},    {16, 0.9f},
    {ECHO_LIMIT, 0.95f}, {0, 0.3f},  {0.3f, 0.45f}, {0.5f, 0.55f}, {0.7f, 0.7f}, {0.9f, 0.85f}, {0.98f, 0.95f},
};

static bool is_word(const char *text, const char *word)
{
    return text && strcmp(text, word) == 0;
}

status speculation_read(struct speculation *speculation, const sluice_options *options, struct error *error)
{
    const char *spec = options->spec ? options->spec : "auto";
    bool wants_none = is_word(spec, "off") || is_word(spec, "ngram");
    if (!wants_none && !is_word(spec, "auto") && !is_word(spec, "mtp"))
        return MISUSE(error, "--spec takes auto, off, mtp or ngram, but got \"%s\".", spec);
    if (options->draft_tokens > DRAFT_LIMIT)
        return MISUSE(error, "--draft-max takes 1 to %d, but got %u.", DRAFT_LIMIT, options->draft_tokens);
    if (wants_none && options->draft_path)
        return MISUSE(error, "--spec %s has no use for --draft. Leave out one of them.", spec);
    *speculation = (struct speculation){
        .limit = is_word(spec, "off")    ? 0
                 : options->draft_tokens ? options->draft_tokens
                                         : DRAFT_LIMIT,
        .echoes = is_word(spec, "auto") || is_word(spec, "ngram"),
        .is_unasked = is_word(spec, "auto") && !options->draft_path,
        .proposal_chance = 0.8f,
    };
    for (size_t kind = 0; kind < DRAFT_KINDS; kind++)
        speculation->odds[kind] = odds_of(kinds[kind].chance);
    return OK;
}

status speculation_find(sluice_model *model, const sluice_options *options, const char *const *folders,
                        struct error *error)
{
    if (is_word(options->spec, "off") || is_word(options->spec, "ngram"))
        return OK;
    return drafter_find(model, options->draft_path, folders,
                        is_word(options->spec, "mtp") ? DRAFTER_HEAD : DRAFTER_IF_THERE, &model->speculation.drafter,
                        error);
}

void speculation_ready(sluice_model *model)
{
    struct prediction token =
        predict_token(model->keeping.policy, &model->weights, &model->budget, &(struct fetch_times){0});
    model->speculation.drafting.hit_rate = token.hit_rate;
    model->speculation.drafting.trunk_share = token.streamed_bytes / (1 + token.streamed_bytes + token.missed_bytes);
}

const char *speculation_sources(const struct speculation *speculation)
{
    static const char *const names[][2] = {{"none", "ngram"}, {"model", "model+ngram"}, {"mtp", "mtp+ngram"}};
    if (speculation->pretence.draft)
        return "simulated";
    return names[speculation->drafter ? 1 + drafter_is_head(speculation->drafter) : 0][speculation->echoes];
}

void speculation_forget(struct speculation *speculation)
{
    speculation->echoed.count = speculation->proposed.count = 0;
    if (speculation->drafter)
        drafter_forget(speculation->drafter);
}

/* ---- Drafting ---- */

/* Returns the draft's chance. */
static float offer(const struct speculation *speculation, struct drafts *drafts, int32_t token, float evidence)
{
    bool is_echo = drafts == &speculation->echoed;
    uint8_t kind = (is_echo ? ECHO_KINDS : DRAFT_KINDS) - 1;
    while (kinds[kind].least > evidence)
        kind--;
    drafts->tokens[drafts->count] = token;
    drafts->kinds[drafts->count++] = kind;
    return odds_chance(speculation->odds[kind]);
}

/* Holds earlier offers against the tokens that have come, up to the first that was wrong, and starts new ones. */
static void judge(struct speculation *speculation, struct drafts *drafts, const int32_t *tokens, uint32_t count)
{
    bool is_right = true;
    for (uint32_t i = 0; is_right && i < drafts->count && drafts->position + i < count; i++) {
        is_right = tokens[drafts->position + i] == drafts->tokens[i];
        odds_note(&speculation->odds[drafts->kinds[i]], is_right);
        if (drafts == &speculation->proposed)
            speculation->proposal_chance += ((float)is_right - speculation->proposal_chance) / 16;
    }
    drafts->count = 0;
    drafts->position = count;
}

static struct venture echo(struct speculation *speculation, const int32_t *tokens, uint32_t count, uint32_t limit)
{
    struct drafts *drafts = &speculation->echoed;
    struct echo found = find_echo(tokens, count);
    float chances[DRAFT_LIMIT];
    for (uint32_t i = 0; found.length > 0 && i < MAX(limit, 1); i++)
        chances[i] = offer(speculation, drafts, echoed_token(tokens, count, found, i), (float)(found.length + i));
    return drafting_choose(&speculation->drafting, chances, MIN(drafts->count, limit));
}

static bool next_proposal(struct speculation *speculation, const int32_t *tokens, int32_t *token, float *probability)
{
    const struct drafts *drafts = &speculation->proposed;
    if (speculation->pretence.draft) {
        *token =
            speculation->pretence.draft(speculation->pretence.context, drafts->position + drafts->count, probability);
        return true;
    }
    return (drafts->count > 0 || drafter_begin(speculation->drafter, tokens, drafts->position)) &&
           drafter_next(speculation->drafter, token, probability);
}

/* What a drafter has to read after a pause is paid once, and is no part of what its tokens cost. */
static bool is_caught_up(struct speculation *speculation, const int32_t *tokens, uint32_t count)
{
    uint32_t lag = speculation->pretence.draft ? 0 : drafter_lag(speculation->drafter, tokens, count);
    if (lag <= STEP_TOKEN_LIMIT)
        return true;
    if (!drafting_catches_up(&speculation->drafting, speculation->proposal_chance, lag))
        return false;
    uint64_t start_ns = clock_ns();
    drafter_catch_up(speculation->drafter, tokens, count);
    drafting_note_catching_up(&speculation->drafting, lag, seconds_since(start_ns));
    return true;
}

static struct venture propose(struct speculation *speculation, const int32_t *tokens, uint32_t limit)
{
    struct drafts *drafts = &speculation->proposed;
    float chances[DRAFT_LIMIT], probability;
    if (limit == 0 || !is_caught_up(speculation, tokens, drafts->position))
        return drafting_choose(&speculation->drafting, NULL, 0);
    uint64_t start_ns = clock_ns();
    for (uint32_t i = 0; i < limit; i++) {
        int32_t token;
        chances[i] = speculation->proposal_chance;
        if (!drafting_asks(&speculation->drafting, chances, i) ||
            !next_proposal(speculation, tokens, &token, &probability))
            break;
        chances[i] = offer(speculation, drafts, token, probability);
    }
    if (drafts->count > 0)
        drafting_note_proposals(&speculation->drafting, drafts->count, seconds_since(start_ns));
    return drafting_choose(&speculation->drafting, chances, drafts->count);
}

/* An echo costs nothing, so the drafter is asked only where its first token is likelier to be right. */
uint32_t speculation_draft(struct speculation *speculation, const int32_t *tokens, uint32_t count, uint32_t limit)
{
    judge(speculation, &speculation->echoed, tokens, count);
    judge(speculation, &speculation->proposed, tokens, count);
    limit = MIN(limit, drafting_limit(&speculation->drafting));
    speculation->drafts = &speculation->echoed;
    speculation->venture = speculation->echoes ? echo(speculation, tokens, count, limit) : (struct venture){0};

    float echo_chance = speculation->venture.count ? odds_chance(speculation->odds[*speculation->echoed.kinds]) : 0;
    if ((speculation->drafter || speculation->pretence.draft) && echo_chance < speculation->proposal_chance) {
        struct venture proposed = propose(speculation, tokens, limit);
        if (proposed.speedup > speculation->venture.speedup) {
            speculation->drafts = &speculation->proposed;
            speculation->venture = proposed;
        }
    }
    return speculation->venture.count;
}

/* ---- Verifying ---- */

uint32_t speculation_room(const sluice_model *model, uint32_t length, uint32_t spare_rows)
{
    const struct local_store *states = &model->kv.locals;
    uint32_t room = MIN(MIN(model->speculation.limit, spare_rows), model->budget.context_tokens - length);
    if (states->bytes == 0)
        return room;
    return MIN(room, states->has_only_rings ? KV_BLOCK_POSITIONS - length % KV_BLOCK_POSITIONS : STOP_LIMIT - 1);
}

uint32_t speculation_join(sluice_model *model, struct segment *segment, int32_t *tokens)
{
    struct speculation *speculation = &model->speculation;
    struct venture *venture = &speculation->venture;
    speculation->watch = (struct stopwatch){0};
    speculation->earlier_misses = pager_stats(model->pager).expert_misses;
    speculation->is_typical = segment->token_count == 1;
    uint32_t count = 0;
    while (count < venture->count && kv_table_venture(segment->table))
        count++;
    if (count < venture->count)
        *venture = (struct venture){count, venture->tokens * count / venture->count, venture->speedup};
    memcpy(tokens, speculation->drafts->tokens, count * sizeof *tokens);
    segment->token_count += count;
    segment->earlier_count = count;
    return count;
}

static void cut(struct segment *segment, uint32_t kept_count)
{
    uint32_t count = segment->earlier_count - kept_count;
    kv_table_truncate(segment->table, segment->table->length - count);
    segment->token_count -= count;
    segment->earlier_count -= count;
}

static double reading_seconds(const struct pass *pass, uint64_t miss_count)
{
    double bytes_per_s = 0;
    for (uint32_t drive = 0; miss_count > 0 && drive < pass->storage->mount_count; drive++) {
        struct drive_stats stats;
        reader_drive_stats(pager_reader(pass->pager), drive, &stats);
        bytes_per_s += stats.dropped ? 0 : stats.bytes_per_s;
    }
    const struct page_sizes *sizes = &pass->weights->pages.sizes;
    uint32_t middle = sizes->layer_count / 2;
    return bytes_per_s > 0 ? (double)(miss_count * sizes->expert_bytes[middle]) / bytes_per_s : 0;
}

void speculation_mind(struct speculation *speculation, struct pass *pass, struct segment *segment, double seconds,
                      double wait_s)
{
    struct stopwatch *watch = &speculation->watch;
    uint32_t count = segment->earlier_count, mark_count = pass->next_layer * PACE_MARKS / pass->shape->layer_count;
    if (mark_count == watch->mark_count)
        return;
    while (watch->mark_count < mark_count)
        watch->marks_s[watch->mark_count++] = seconds;
    watch->wait_s = wait_s;
    if (!pass_has_layers_left(pass))
        watch->read_s = reading_seconds(pass, pager_stats(pass->pager).expert_misses - speculation->earlier_misses);
    if (count == 0 || !speculation->is_typical || !pass_has_layers_left(pass) ||
        !drafting_gives_up(&speculation->drafting, speculation->venture, watch))
        return;
    cut(segment, 0);
    pass_shorten(pass, count);
    speculation->dropped_count += count;
    speculation->is_typical = false;
}

void speculation_settle(struct speculation *speculation, struct segment *segment, uint32_t right_count, double seconds)
{
    if (speculation->is_typical)
        drafting_note_step(&speculation->drafting, speculation->venture, &speculation->watch, seconds);
    speculation->drafted_count += segment->earlier_count;
    speculation->accepted_count += right_count;
    cut(segment, right_count);
}
