#include "engine/budget.h"

#include <math.h>
#include <string.h>

#include "engine/census.h"
#include "engine/kv.h"
#include "io/units.h"
#include "policy/eviction.h"

/* Code not yet touched, stacks, the prompt, and rounding to huge pages. */
#define SLACK_BYTES (16 * MIB)
/* What a card's driver may yet take for itself. */
#define CARD_MARGIN_BYTES (128 * MIB)

enum {
    BOOKKEEPING_BYTES_PER_PAGE = 304 + PAGE_EXTENT_LIMIT * sizeof(struct transfer), /* with its slot */
    BOOKKEEPING_BYTES_PER_CARD_PAGE = 96,
    BOOKKEEPING_BYTES_PER_LOGIT = 24, /* a caller's logits and the sampler */
    BOOKKEEPING_BYTES_PER_TOKEN = 13, /* in the prompt, the ticket and the sequence, and its block table */
    BATCH_ROW_LIMIT = 2048,
    FIXED_BATCH_ROW_LIMIT = 4096, /* each pass reads the experts, or brings them over the bus, again */
    SIDE_ROW_LIMIT = 256,
    ROWS_PER_SCORED_ROW = 8, /* a row of logits takes as much memory as several rows of all other buffers */
    PARALLEL_LIMIT = 256,
    MODEST_CONTEXT_TOKENS = 4096,
    FEWEST_SPARE_STATES = 3, /* the one that a pass starts from, and two snapshots within it */
    DRAFTER_STATES = 3,      /* more, where most steps are likely to have drafts */
    SPARE_STATE_LIMIT = 64,
    ANSWER_TOKENS = 512, /* that a suggested context leaves */
};

/* One tier's share of the question. */
struct claim {
    const char *flag, *noun;
    uint64_t bytes;       /* for everything */
    uint64_t fixed_bytes; /* outside the tier */
    struct tier_limits limits;
    uint64_t unclaimed_bytes; /* by what the model cannot do without */
};

static uint64_t bytes_of_pages(const struct page_table *table, page_id first, page_id end)
{
    uint64_t bytes = 0;
    for (page_id page = first; page < end; page++)
        bytes += page_bytes(&table->pages[page]);
    return bytes;
}

uint64_t trunk_bytes(const struct weights *weights)
{
    return bytes_of_pages(&weights->pages, 0, weights->pages.sizes.dense_count);
}

uint64_t expert_bytes(const struct weights *weights)
{
    return bytes_of_pages(&weights->pages, weights->pages.sizes.dense_count, first_loose_page(&weights->pages));
}

void means_assume(struct means *means, const struct assumed_machine *machine)
{
    if (machine->ram_bytes)
        means->available_bytes = machine->ram_bytes;
    if (machine->card_count == 0)
        return;
    means->card_count = machine->card_count;
    means->trunk_is_on_card = !machine->cards_take_only_experts;
    for (unsigned c = 0; c < machine->card_count; c++)
        means->cards[c] =
            (struct card_means){left_after(machine->vram_bytes[c], ASSUMED_DRIVER_BYTES), ASSUMED_DRIVER_BYTES};
}

/* Leaves a tenth, and at least 1 GiB of a machine that can spare it, for whatever else runs. */
static uint64_t default_ram_bytes(uint64_t available_bytes)
{
    return available_bytes - MAX(available_bytes / 10, MIN(GIB, available_bytes / 4));
}

static status choose_totals(const sluice_options *options, const struct means *means, struct budget *budget,
                            struct error *error)
{
    if (options->ram_bytes > means->available_bytes)
        return FAIL(error, "--ram asks for %s, but only %s is available. Use --ram %s, or close other programs.",
                    size_text(options->ram_bytes).text, size_text(means->available_bytes).text,
                    size_flag_below(default_ram_bytes(means->available_bytes)).text);
    budget->ram_bytes = options->ram_bytes ? options->ram_bytes : default_ram_bytes(means->available_bytes);

    uint64_t most_bytes = 0;
    for (unsigned c = 0; c < means->card_count; c++) {
        uint64_t bytes = means->cards[c].free_bytes + means->cards[c].driver_bytes;
        most_bytes = MAX(most_bytes, bytes);
        budget->cards[c].limit_bytes =
            MIN(left_after(bytes, CARD_MARGIN_BYTES), options->vram_bytes ? options->vram_bytes : UINT64_MAX);
    }
    if (means->card_count > 0 && options->vram_bytes > most_bytes)
        return FAIL(error, "--vram asks for %s, but the card has only %s free. Use --vram %s, or leave it out.",
                    size_text(options->vram_bytes).text, size_text(most_bytes).text,
                    size_flag_below(left_after(most_bytes, CARD_MARGIN_BYTES)).text);
    return OK;
}

static double wanted_cache_share(const struct weights *weights, const sluice_options *options)
{
    if (options->cache_limit == SLUICE_CACHE_SHARE)
        return options->cache_share;
    uint64_t all_bytes = expert_bytes(weights);
    if (options->cache_limit == SLUICE_CACHE_BYTES && options->cache_bytes < all_bytes)
        return (double)options->cache_bytes / (double)all_bytes;
    return 1;
}

static uint32_t most_context_tokens(const struct shape *shape, const sluice_options *options)
{
    return options->context_tokens ? options->context_tokens : shape->context_length;
}

/* Sequences that share a prefix each list its blocks, so the block table has a whole context for every one. */
static void plan_workspaces(const struct weights *weights, uint32_t context_tokens, uint32_t rows,
                            struct budget *budget)
{
    uint32_t parallel = budget->parallel, block_count = parallel * kv_blocks_for(context_tokens);
    budget->work_limits = (struct workspace_limits){rows, block_count, 1, weights->forms, budget->has_only_experts};
    if (parallel > 1) {
        budget->side_limits = budget->step_limits = budget->work_limits;
        budget->side_limits.row_count = MIN(rows, SIDE_ROW_LIMIT);
        budget->step_limits.row_count = MIN(rows, parallel + 2 * STEP_TOKEN_LIMIT);
    }
    (parallel > 1 ? &budget->step_limits : &budget->work_limits)->logit_row_count = MIN(rows, step_logit_rows(budget));
    if (budget->scores_text)
        budget->work_limits.logit_row_count = (uint32_t)divide_up(rows, ROWS_PER_SCORED_ROW);
    const struct workspace_limits *all[] = {&budget->work_limits, &budget->side_limits, &budget->step_limits};
    budget->work_size = (struct workspace_size){0};
    for (size_t i = 0; i < COUNT_OF(all) && all[i]->row_count > 0; i++) {
        struct workspace_size size = workspace_size(&weights->blueprint->shape, all[i]);
        budget->work_size.backend_bytes += size.backend_bytes;
        budget->work_size.host_bytes += size.host_bytes;
    }
}

/* The buffers of passes that lie on one processor. */
static uint64_t buffer_bytes(const struct weights *weights, const struct budget *budget, unsigned processor)
{
    bool is_home = processor == (budget->trunk_is_on_card ? card_processor(0) : ON_CPU);
    struct outpost_limits limits = budget->outpost_limits;
    limits.trunk_row_count *= processor == ON_CPU;
    return (is_home ? budget->work_size.backend_bytes : outpost_bytes(weights, limits, processor != ON_CPU)) +
           (processor == ON_CPU ? budget->work_size.host_bytes : 0);
}

/* Elsewhere a long prompt borrows from the cache for a larger one. */
static bool has_fixed_batches(const struct means *means)
{
    return means->card_count > 0 || means->portion.is_of_cluster;
}

/* Larger batches read the experts fewer times, but their buffers come out of the cache: they get a sixteenth of RAM,
 * or an eighth if they are fixed. */
static bool buffers_are_modest(const struct weights *weights, const struct budget *budget, const struct means *means)
{
    uint64_t room_bytes = left_after(budget->ram_bytes, budget->program_bytes);
    bool is_modest = buffer_bytes(weights, budget, ON_CPU) <= room_bytes / (has_fixed_batches(means) ? 8 : 16);
    for (unsigned c = 0; c < budget->card_count; c++)
        is_modest &= buffer_bytes(weights, budget, card_processor(c)) <=
                     left_after(budget->cards[c].limit_bytes, means->cards[c].driver_bytes) / 8;
    return is_modest;
}

static void choose_batch(const struct weights *weights, const sluice_options *options, const struct means *means,
                         struct budget *budget)
{
    uint32_t context_tokens = most_context_tokens(&weights->blueprint->shape, options);
    uint32_t usual_rows = has_fixed_batches(means) ? FIXED_BATCH_ROW_LIMIT : BATCH_ROW_LIMIT;
    uint32_t given_rows = means->portion.row_count ? means->portion.row_count : options->batch_rows;
    for (uint32_t rows = MIN(context_tokens, given_rows ? given_rows : usual_rows);; rows /= 2) {
        plan_workspaces(weights, context_tokens, rows, budget);
        budget->outpost_limits =
            (struct outpost_limits){rows, budget->trunk_is_on_card ? MIN(rows, OUTPOST_TRUNK_ROW_LIMIT) : 0};
        if (given_rows || rows / 2 < budget->parallel || buffers_are_modest(weights, budget, means))
            return;
    }
}

/* What a running request holds outside the context. */
static uint64_t request_bytes(const struct shape *shape, const sluice_options *options)
{
    return (uint64_t)shape->vocabulary_size * BOOKKEEPING_BYTES_PER_LOGIT +
           (uint64_t)most_context_tokens(shape, options) * BOOKKEEPING_BYTES_PER_TOKEN;
}

/* Snapshots get an eighth of what is left beside the whole trunk; the chunks of a scored text, a quarter. */
static uint32_t choose_state_count(const struct weights *weights, const sluice_options *options,
                                   const struct means *means, const struct budget *budget, const struct claim *claim)
{
    if (budget->state_bytes == 0)
        return 0;
    struct tier_limits limits = claim->limits;
    limits.kv_block_count = kv_blocks_for(options->context_tokens ? options->context_tokens : MODEST_CONTEXT_TOKENS);
    limits.state_count = budget->parallel + FEWEST_SPARE_STATES;
    uint64_t room_bytes =
        left_after(claim->bytes, claim->fixed_bytes + tier_needs(&weights->pages.sizes, &limits).trunk_bytes);
    uint64_t more_count = room_bytes / (budget->scores_text ? 4 : 8) / budget->state_bytes;
    if (means->has_drafter && !state_has_only_rings(&weights->blueprint->shape))
        more_count = MAX(more_count, MIN(budget->draft_count, DRAFTER_STATES));
    return limits.state_count + (uint32_t)MIN(more_count, SPARE_STATE_LIMIT - FEWEST_SPARE_STATES);
}

/* As much of the model's context as fits beside the whole trunk. If that is little, a modest one matters more than the
 * trunk's last pages, within half of the room. */
static uint32_t choose_context(const struct weights *weights, const struct claim *claim)
{
    struct tier_limits limits = claim->limits;
    limits.kv_block_count = 1;
    struct tier_needs needs = tier_needs(&weights->pages.sizes, &limits);
    uint64_t room_bytes = left_after(claim->bytes, claim->fixed_bytes);
    uint64_t beside_trunk = 1 + left_after(room_bytes, needs.trunk_bytes) / limits.kv_block_bytes;
    uint64_t modest = 1 + left_after(room_bytes, needs.least_bytes) / 2 / limits.kv_block_bytes;
    uint64_t block_count = MAX(beside_trunk, MIN(modest, kv_blocks_for(MODEST_CONTEXT_TOKENS)));
    return (uint32_t)MIN(block_count * KV_BLOCK_POSITIONS, weights->blueprint->shape.context_length);
}

static void plan_context(const struct weights *weights, const sluice_options *options, const struct means *means,
                         struct claim *top, struct budget *budget)
{
    top->limits.state_bytes = budget->state_bytes;
    top->limits.state_count = budget->state_count = choose_state_count(weights, options, means, budget, top);
    budget->draft_state_count = (uint32_t)left_after(budget->state_count, budget->parallel + FEWEST_SPARE_STATES);
    budget->context_tokens = options->context_tokens ? options->context_tokens : choose_context(weights, top);
    top->limits.kv_block_count = kv_blocks_for(budget->context_tokens);
}

/* Figures suggested to the user leave room for the next run to differ a little, and for its larger batch. */
static struct short_text enough(uint64_t bytes)
{
    return size_flag_above(bytes + bytes / 12 + 2 * MIB);
}

static status refuse_too_little(const struct claim *claim, const struct budget *budget, const sluice_options *options,
                                struct tier_needs needs, struct error *error)
{
    uint64_t least_bytes = needs.least_bytes;
    uint64_t context_bytes = claim->limits.kv_block_count * claim->limits.kv_block_bytes;
    uint64_t states_bytes = claim->limits.state_count * claim->limits.state_bytes;
    uint64_t total = claim->fixed_bytes + least_bytes;
    error_set(
        error,
        "%s of %s is too little: the model needs at least %s (%s for the program and its buffers, %s to read into",
        size_text(claim->bytes).text, claim->noun, size_text(total).text, size_text(claim->fixed_bytes).text,
        size_text(least_bytes - context_bytes - states_bytes).text);
    if (context_bytes)
        error_append(error, ", %s for a context of %u tokens", size_text(context_bytes).text, budget->context_tokens);
    if (states_bytes)
        error_append(error, ", %s for %u states of its local layers", size_text(states_bytes).text,
                     budget->state_count);
    bool for_cache = options->cache_limit != SLUICE_CACHE_AUTO && needs.cache_bytes > 0 && !claim->limits.is_card;
    error_append(error, "). Use %s %s or more%s%s%s%s%s.", claim->flag,
                 enough(for_cache ? claim->fixed_bytes + needs.full_bytes : total).text,
                 for_cache ? " (far less will do without --cache)" : "",
                 !claim->limits.is_card && options->thread_count > 16 ? ", or fewer --threads" : "",
                 options->context_tokens && context_bytes ? ", or a smaller --ctx" : "",
                 options->batch_rows > 1 ? ", or a smaller --batch" : "",
                 options->parallel > 1 ? ", or a smaller --parallel" : "");
    return FAILED;
}

static status plan_tier(const struct weights *weights, const sluice_options *options, const struct budget *budget,
                        struct claim *claim, struct tier_plan *plan, struct error *error)
{
    struct tier_needs needs = tier_needs(&weights->pages.sizes, &claim->limits);
    if (claim->bytes < claim->fixed_bytes + needs.least_bytes)
        return refuse_too_little(claim, budget, options, needs, error);
    claim->unclaimed_bytes = claim->bytes - claim->fixed_bytes - needs.least_bytes;
    claim->limits.bytes = claim->bytes - claim->fixed_bytes;
    return tier_plan_make(&weights->pages.sizes, &claim->limits, plan) ? OK : FAIL_NO_MEMORY(error);
}

static status check_cache(const struct weights *weights, const struct claim *claim, const struct tier_plan *plan,
                          struct error *error)
{
    struct tier_needs needs = tier_needs(&weights->pages.sizes, &claim->limits);
    if (plan->cache_bytes >= needs.cache_bytes)
        return OK;
    return FAIL(error,
                "A cache of %s does not fit in %s of RAM beside %s of trunk and %s for the program and its buffers. "
                "Use --cache %s or --ram %s, or leave --cache out.",
                size_text(needs.cache_bytes).text, size_text(claim->bytes).text,
                size_text(plan->pinned_bytes + plan->streamed_bytes).text,
                size_text(claim->fixed_bytes + plan->staging_bytes).text,
                size_flag_below(left_after(plan->cache_bytes, plan->cache_bytes / 16 + 2 * MIB)).text,
                enough(claim->fixed_bytes + needs.full_bytes).text);
}

static status choose_pins(const struct weights *weights, const sluice_options *options, const struct means *means,
                          struct budget *budget, struct error *error)
{
    double all_bytes = (double)expert_bytes(weights), cache_share = MAX(budget->ram.cache_share, budget->vram_share);
    budget->pin_share =
        options->pin_bytes && all_bytes > 0 ? MIN(1, (double)options->pin_bytes / all_bytes) : options->pin_share;
    budget->pin_share = MIN(budget->pin_share, 1 - means->portion.foreign_share);
    double one_expert = 1 / (1.0 + weights->pages.page_count - weights->pages.sizes.dense_count - LOOSE_PAGE_COUNT);
    if (budget->pin_share <= cache_share + (1 + budget->ram.cache_count) * one_expert)
        return OK;
    return MISUSE(error, "--pin asks for %s, but the whole cache has %s. Use --pin %s or less, or a larger cache.",
                  size_text((uint64_t)(budget->pin_share * all_bytes)).text,
                  size_text((uint64_t)(cache_share * all_bytes)).text,
                  size_flag_below((uint64_t)(cache_share * all_bytes)).text);
}

static struct claim card_claim(const struct weights *weights, const struct means *means, const struct budget *budget,
                               unsigned card, struct tier_limits limits)
{
    limits.is_card = true;
    limits.has_no_trunk = card > 0 || !budget->trunk_is_on_card;
    uint64_t fixed_bytes = means->cards[card].driver_bytes + buffer_bytes(weights, budget, card_processor(card)) +
                           (limits.has_no_trunk ? 0 : weights->vector_floats * sizeof(float));
    return (struct claim){"--vram", "VRAM", budget->cards[card].limit_bytes, fixed_bytes, limits, 0};
}

/* Each card serves a run of layers, as long as its room for experts is large. */
static void deal_layers(const struct page_sizes *sizes, struct claim *cards, unsigned count)
{
    double rooms[CARD_LIMIT], total = 0, so_far = 0;
    for (unsigned c = 0; c < count; c++) {
        struct tier_limits limits = cards[c].limits;
        limits.kv_block_count = 0;
        total += rooms[c] =
            1 + (double)left_after(cards[c].bytes, cards[c].fixed_bytes + tier_needs(sizes, &limits).trunk_bytes);
    }
    for (unsigned c = 0, end = 0; c < count; c++) {
        cards[c].limits.layers_before = end;
        so_far += rooms[c];
        end = (unsigned)lround(sizes->layer_count * so_far / total);
        cards[c].limits.layers_after = sizes->layer_count - end;
    }
}

static status plan_cards(const struct weights *weights, const sluice_options *options, struct claim *cards,
                         struct budget *budget, struct error *error)
{
    const struct page_sizes *sizes = &weights->pages.sizes;
    deal_layers(sizes, cards, budget->card_count);
    double layer_count = 0;
    for (unsigned c = 0; c < budget->card_count; c++) {
        struct card_budget *card = &budget->cards[c];
        card->fixed_bytes = cards[c].fixed_bytes;
        TRY(plan_tier(weights, options, budget, &cards[c], &card->tier, error));
        layer_count += card->tier.cache_share * card->tier.layer_count;
    }
    budget->vram_share = layer_count / MAX(sizes->layer_count, 1);
    return OK;
}

/* Of the experts, that a full context would push off a card. */
static double displaced_share(const struct weights *weights, const struct tier_limits *limits,
                              const struct tier_plan *plan)
{
    return MIN(1, (double)(tier_context_bytes(limits) - plan->spare_bytes) / (double)expert_bytes(weights));
}

status budget_make(const struct weights *weights, enum kv_type kv_type, const sluice_options *options,
                   const struct means *means, struct budget *budget, struct error *error)
{
    const struct shape *shape = &weights->blueprint->shape;
    *budget = (struct budget){.parallel = MAX(options->parallel, 1),
                              .scores_text = means->scores_text,
                              .has_only_experts = means->portion.has_only_experts,
                              .draft_count = means->draft_count,
                              .card_count = means->card_count,
                              .trunk_is_on_card = means->trunk_is_on_card,
                              .kv_block_bytes = kv_block_bytes(shape, kv_type),
                              .state_bytes = local_state_bytes(shape, kv_type)};
    if (options->parallel > PARALLEL_LIMIT)
        return MISUSE(error, "sluice runs up to %d requests at once. Lower --parallel.", PARALLEL_LIMIT);
    if (options->context_tokens > shape->context_length)
        return MISUSE(error, "--ctx %u is more than the %u tokens that this model takes. Use --ctx %u or less.",
                      options->context_tokens, shape->context_length, shape->context_length);
    TRY(choose_totals(options, means, budget, error));

    uint64_t vector_bytes = weights->vector_floats * sizeof(float);
    const struct page_sizes *sizes = &weights->pages.sizes;
    uint64_t routing_bytes = census_bytes(sizes->layer_count, sizes->expert_count) +
                             (1 + means->card_count) * eviction_bytes(sizes->layer_count, sizes->expert_count);
    budget->margin_bytes = means->available_bytes - budget->ram_bytes;
    budget->program_bytes = routing_bytes + means->resident_bytes + means->backend_host_bytes + SLACK_BYTES +
                            vector_bytes +
                            (uint64_t)weights->pages.page_count *
                                (BOOKKEEPING_BYTES_PER_PAGE + means->card_count * BOOKKEEPING_BYTES_PER_CARD_PAGE) +
                            budget->parallel * request_bytes(shape, options) + options->reserved_bytes +
                            (uint64_t)means->draft_count * shape->vocabulary_size * sizeof(float);
    choose_batch(weights, options, means, budget);
    budget->fixed_bytes = budget->program_bytes + buffer_bytes(weights, budget, ON_CPU);

    struct tier_limits limits = {.cache_share =
                                     MIN(wanted_cache_share(weights, options), 1 - means->portion.foreign_share),
                                 .kv_block_bytes = budget->kv_block_bytes};
    struct claim ram = {"--ram", "RAM", budget->ram_bytes, budget->fixed_bytes, limits, 0}, cards[CARD_LIMIT] = {0};
    ram.limits.has_guests = !options->prefetch || strcmp(options->prefetch, "off") != 0;
    for (unsigned c = 0; c < budget->card_count; c++)
        cards[c] = card_claim(weights, means, budget, c, limits);
    struct claim *top = budget->trunk_is_on_card ? cards : &ram;
    if (!budget->has_only_experts)
        plan_context(weights, options, means, top, budget);

    TRY(plan_cards(weights, options, cards, budget, error));
    ram.limits.pinned_above = budget->cards->tier.pinned;
    if (budget->vram_share == 1 && options->cache_limit == SLUICE_CACHE_AUTO)
        ram.limits.cache_share = displaced_share(weights, &cards->limits, &budget->cards->tier);
    TRY(plan_tier(weights, options, budget, &ram, &budget->ram, error));
    budget->context_room_bytes = top->unclaimed_bytes;
    if (means->opening_peak_bytes > budget->ram_bytes)
        return FAIL(
            error, "%s of RAM is too little: reading the model's headers and tokenizer takes %s. Use --ram %s or more.",
            size_text(budget->ram_bytes).text, size_text(means->opening_peak_bytes).text,
            enough(means->opening_peak_bytes).text);
    if (options->cache_limit != SLUICE_CACHE_AUTO)
        TRY(check_cache(weights, &ram, &budget->ram, error));
    return choose_pins(weights, options, means, budget, error);
}

static void cut_staging(struct tier_plan *plan, enum staging kind, uint32_t slot_count)
{
    struct pool_plan *pool = &plan->staging[kind];
    uint64_t spared_bytes = left_after(pool->slot_count, slot_count) * pool->slot_bytes;
    pool->slot_count = MIN(pool->slot_count, slot_count);
    plan->staging_bytes -= spared_bytes;
    plan->total_bytes -= spared_bytes;
}

status budget_make_drafter(const struct weights *weights, const sluice_options *options, struct budget *budget,
                           struct error *error)
{
    const struct shape *shape = &weights->blueprint->shape;
    const struct page_sizes *sizes = &weights->pages.sizes;
    *budget = (struct budget){.parallel = 1,
                              .context_tokens = options->context_tokens,
                              .kv_block_bytes = kv_block_bytes(shape, KV_F16),
                              .state_bytes = local_state_bytes(shape, KV_F16)};
    budget->state_count = budget->state_bytes ? 2 : 0;
    plan_workspaces(weights, budget->context_tokens, options->batch_rows, budget);
    budget->program_bytes = SLACK_BYTES / 4 + weights->vector_floats * sizeof(float) +
                            eviction_bytes(sizes->layer_count, sizes->expert_count) +
                            (uint64_t)weights->pages.page_count * BOOKKEEPING_BYTES_PER_PAGE + options->reserved_bytes;
    budget->fixed_bytes = budget->program_bytes + buffer_bytes(weights, budget, ON_CPU);

    struct tier_limits limits = {.cache_share = options->cache_share,
                                 .kv_block_bytes = budget->kv_block_bytes,
                                 .kv_block_count = kv_blocks_for(budget->context_tokens),
                                 .state_bytes = budget->state_bytes,
                                 .state_count = budget->state_count};
    struct tier_needs needs = tier_needs(sizes, &limits);
    limits.bytes = needs.trunk_bytes + needs.cache_bytes;
    if (!tier_plan_make(sizes, &limits, &budget->ram))
        return FAIL_NO_MEMORY(error);
    cut_staging(&budget->ram, STAGING_DENSE, 2); /* nothing streams, and one row at a time is routed */
    cut_staging(&budget->ram, STAGING_EXPERT, MAX(sizes->top_k, 2));
    budget->ram_bytes = budget->fixed_bytes + budget->ram.total_bytes;
    return OK;
}

status budget_check_length(const struct budget *budget, const struct shape *shape, size_t token_count,
                           struct error *error)
{
    if (token_count > shape->context_length)
        return FAIL(error, "%zu tokens are more than the %u that this model takes. Shorten the text.", token_count,
                    shape->context_length);
    if (token_count <= budget->context_tokens)
        return OK;
    uint32_t wanted = (uint32_t)MIN(align_up(token_count + ANSWER_TOKENS, KV_BLOCK_POSITIONS), shape->context_length);
    uint64_t more_bytes = (kv_blocks_for(wanted) - kv_blocks_for(budget->context_tokens)) * budget->kv_block_bytes;
    error_set(error, "%zu tokens do not fit the context of %u. Use --ctx %u", token_count, budget->context_tokens,
              wanted);
    bool on_card = budget->trunk_is_on_card;
    uint64_t has = on_card ? budget->cards->limit_bytes : budget->ram_bytes;
    uint64_t needs = has - budget->context_room_bytes + more_bytes;
    if (needs + needs / 12 > has)
        error_append(error, " %s %s", on_card ? "--vram" : "--ram", enough(needs).text);
    error_append(error, ", or shorten the text.");
    return FAILED;
}

void budget_free(struct budget *budget)
{
    tier_plan_free(&budget->ram);
    for (unsigned c = 0; c < budget->card_count; c++)
        tier_plan_free(&budget->cards[c].tier);
}
