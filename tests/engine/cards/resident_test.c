/* Layers that a card holds whole: their routing stays there, and nothing shows it but the number of waits. */
#include <criterion/criterion.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "engine/models/family.h"
#include "tests/support/card_trials.h"
#include "tests/support/fake_card.h"
#include "tests/support/models.h"

TestSuite(resident, .init = fake_cards_reset);

/* Before the first layer, for the logits, and at the end. */
enum { WAITS_OUTSIDE_LAYERS = 3 };

static struct error error;

static sluice_model *load_whole(const char *path)
{
    return load_on_cards(path, (struct card_layout){0});
}

/* Feeds the same tokens to a card's sequence and to the CPU's, and returns the waits within layers. */
static uint64_t feed_both(sluice_sequence *sequence, sluice_sequence *on_cpu, size_t count)
{
    uint64_t before = fake_cards->wait_count;
    ASSERT_SAME_LOGITS(feed_text(sequence, 1, count), feed_text(on_cpu, 1, count));
    return fake_cards->wait_count - before - WAITS_OUTSIDE_LAYERS;
}

struct pair {
    sluice_model *model, *cpu_model;
    sluice_sequence *sequence, *on_cpu;
};

static struct pair pair_with_cpu(const char *path, sluice_model *model)
{
    sluice_model *cpu_model = loaded_model(path, (sluice_options){0});
    return (struct pair){model, cpu_model, new_sequence(model), new_sequence(cpu_model)};
}

static uint64_t feed(const struct pair *pair, size_t count)
{
    return feed_both(pair->sequence, pair->on_cpu, count);
}

static void close_pair(const struct pair *pair)
{
    sluice_sequence_free(pair->sequence);
    sluice_sequence_free(pair->on_cpu);
    sluice_close(pair->model);
    sluice_close(pair->cpu_model);
}

static uint64_t waits_in_small_passes(const char *family, const char *type, const char *extension)
{
    char name[100];
    snprintf(name, sizeof name, "%s-%s%s", family, type, extension);
    struct path path = synth_model(family, type, name, 1);
    struct pair pair = pair_with_cpu(path.text, load_whole(path.text));
    uint64_t allocation_count = fake_cards->allocation_count, wait_count = feed(&pair, 1);
    wait_count += feed(&pair, MAX(pair.model->work.ledger_row_count, 2));
    wait_count += feed(&pair, 1);
    cr_assert_eq(fake_cards->allocation_count, allocation_count);
    close_pair(&pair);
    return wait_count;
}

Test(resident, no_layer_of_any_family_waits_and_the_bits_are_the_cpus)
{
    for (const struct family *const *family = families; *family; family++)
        cr_expect_eq(waits_in_small_passes((*family)->name, "mixed", ".gguf"), 0, "%s", (*family)->name);
}

Test(resident, experts_with_scales_apart_are_selected_unless_each_has_a_factor)
{
    cr_expect_eq(waits_in_small_passes("gpt-oss", "BF16", ""), 0); /* woven MXFP4_PACKED, with biases */
    cr_expect_eq(waits_in_small_passes("deepseek2", "FP8", ""), 0);
    cr_expect_eq(waits_in_small_passes("deepseek2", "INT4_PACKED", ""), 0);
    cr_expect_eq(waits_in_small_passes("qwen3moe", "NVFP4_PACKED", ""), 3 * 4);
}

/* All that is told of the routing, in order. */
struct hearsay {
    const sluice_model *model;
    uint64_t routed, observed;
    sluice_stats stats;
    float frequencies[4 * 32];
};

static void hear_route(void *context, uint32_t layer, const uint32_t *choices, uint32_t token_count)
{
    struct hearsay *hearsay = context;
    for (uint32_t i = 0; i < token_count * hearsay->model->blueprint.shape.top_k; i++)
        hearsay->routed = scramble(hearsay->routed + (uint64_t)layer * 100 + choices[i]);
}

static void hear_layer(void *context, uint32_t layer, uint64_t missed_bytes, uint64_t busy_ns)
{
    (void)busy_ns, (void)missed_bytes;
    struct hearsay *hearsay = context;
    hearsay->observed = scramble(hearsay->observed + (uint64_t)layer * 100 + hearsay->model->work.host.choices[0]);
}

static struct hearsay listen(sluice_model *model, uint64_t identity)
{
    const struct page_sizes *sizes = &model->weights.pages.sizes;
    struct path folder = scratch_path("state");
    struct census_setup setup = {folder.text, identity, sizes->layer_count, sizes->expert_count, .top_k = sizes->top_k};
    struct hearsay hearsay = {.model = model};
    ASSERT_OK(census_open(&setup, &model->pass.census, &error));
    sluice_observe(model, &(sluice_observer){.route = hear_route, .context = &hearsay});
    model->pass.probe = (struct probe){.observe = hear_layer, .context = &hearsay};
    sluice_sequence *sequence = new_sequence(model);
    for (size_t step = 0; step < 12; step++)
        feed_text(sequence, 1, step == 4 ? 20 : 1 + step % 3);
    hearsay.stats = sluice_get_stats(model);

    struct census *census;
    census_close(model->pass.census);
    ASSERT_OK(census_open(&setup, &census, &error));
    size_t bytes = sizeof(float) * sizes->layer_count * sizes->expert_count;
    cr_assert(census_frequencies(census) && bytes <= sizeof hearsay.frequencies);
    memcpy(hearsay.frequencies, census_frequencies(census), bytes);
    census_close(census);
    sluice_sequence_free(sequence);
    sluice_close(model);
    return hearsay;
}

Test(resident, the_census_the_counts_and_the_observers_hear_the_same)
{
    struct path path = synth_model("deepseek2", NULL, "model.gguf", 1);
    sluice_model *model = load_whole(path.text);
    model->work.ledger_row_count = 0;
    struct hearsay expected = listen(model, 1);
    uint64_t ordinary_waits = fake_cards->wait_count;
    struct hearsay whole = listen(load_whole(path.text), 2);
    cr_assert_lt(fake_cards->wait_count, 2 * ordinary_waits);
    model = load_whole(path.text);
    model->work.host.entries[1].likeness = EXPERTS_UNLIKE;
    const struct hearsay heard[] = {whole, listen(model, 3)};
    for (size_t i = 0; i < COUNT_OF(heard); i++) {
        cr_assert(heard[i].routed == expected.routed && heard[i].observed == expected.observed);
        cr_assert(heard[i].stats.expert_hits == expected.stats.expert_hits && heard[i].stats.expert_misses == 0);
        cr_assert_arr_eq(heard[i].frequencies, expected.frequencies, sizeof expected.frequencies);
    }
}

static void steer(void *context, uint32_t layer, uint32_t *choices, uint32_t row_count)
{
    const struct shape *shape = context;
    for (uint32_t i = 0; i < row_count * shape->top_k; i++)
        choices[i] = (5 * layer + i) % shape->expert_count;
}

Test(resident, a_benchmark_steers_without_a_wait)
{
    struct path path = synth_model("qwen3moe", NULL, "model.gguf", 1);
    struct pair pair = pair_with_cpu(path.text, load_whole(path.text));
    pair.model->pass.probe = pair.cpu_model->pass.probe =
        (struct probe){.steer = steer, .context = &pair.model->blueprint.shape};
    cr_assert_eq(feed(&pair, 2), 0);
    cr_assert_eq(feed(&pair, 1), 0);
    close_pair(&pair);
}

/* Counts the uploads of tables, and can lose them as a failing card would. */
static struct {
    struct backend_ops ops;
    __typeof__(((struct backend_ops *)0)->upload) upload;
    const struct ledger *ledger;
    unsigned table_count;
    bool fails;
} tap;

static void tapped_upload(struct backend *backend, void *to, const void *host, size_t bytes)
{
    bool is_table = to >= (void *)tap.ledger->offsets && to < (void *)tap.ledger->choices;
    tap.table_count += is_table;
    if (is_table && tap.fails)
        fake_cards->waits_until_failure = 1;
    else
        tap.upload(backend, to, host, bytes);
}

static void turn_cache_around(sluice_model *model)
{
    static float prior[4 * 32];
    for (size_t i = 0; i < COUNT_OF(prior); i++)
        prior[i] = (float)(scramble(i) % 1000) / 4000;
    struct keeping keeping = model->keeping;
    keeping.prior = prior;
    ASSERT_OK(pager_restart(model->pager, &keeping, &error));
}

Test(resident, a_table_is_uploaded_when_experts_have_moved_or_the_card_has_failed)
{
    struct path path = synth_model("qwen3moe", NULL, "model.gguf", 1);
    struct pair pair = pair_with_cpu(path.text, load_whole(path.text));
    struct backend *card = pair.model->backend;
    tap = (__typeof__(tap)){*card->ops, card->ops->upload, .ledger = &pair.model->work.ledger};
    tap.ops.upload = tapped_upload;
    card->ops = &tap.ops;
    for (int step = 0; step < 3; step++)
        feed(&pair, 1);
    cr_assert_eq(tap.table_count, 4);

    turn_cache_around(pair.model);
    memset(tap.ledger->offsets, 0, sizeof(int64_t[4][32])); /* the old ones would lead outside the cache */
    tap.fails = true;
    sluice_error failure;
    struct logits logits;
    cr_assert_eq(sluice_sequence_feed(pair.sequence, (int32_t[]){5}, 1, logits.values, NULL, &failure), SLUICE_FAILED);
    ASSERT_SAYS(failure.message, "fell off the bus");
    tap.fails = false;
    fake_cards->waits_until_failure = 0;
    for (int step = 0; step < 3; step++)
        cr_assert_eq(feed(&pair, 1), 0);
    cr_assert_eq(tap.table_count, 3 * 4);
    close_pair(&pair);
}

Test(resident, a_context_that_grows_into_the_cache_sends_layers_the_ordinary_way)
{
    struct path path = synth_model("qwen3moe", "mixed", "model.gguf", 1);
    struct card_layout layout = {{.prefetch = "off", .batch_rows = 64}, .bus = BUS_TAKES_ALL};
    sluice_model *model = load_on_cards(path.text, layout);
    const struct tier_plan *plan = &model->budget.cards->tier;
    layout.options.vram_bytes =
        model->budget.cards->fixed_bytes + plan->total_bytes - plan->spare_bytes + model->budget.kv_block_bytes;
    sluice_close(model);

    struct pair pair = pair_with_cpu(path.text, load_on_cards(path.text, layout));
    cr_assert_eq(feed(&pair, 1), 0);
    uint64_t wait_count = 0;
    for (int block = 1; block < 7; block++) {
        feed(&pair, KV_BLOCK_POSITIONS - 1);
        wait_count = feed(&pair, 1);
    }
    cr_assert(wait_count > 0 && wait_count <= 4);

    sluice_sequence_truncate(pair.sequence, 0);
    sluice_sequence_truncate(pair.on_cpu, 0);
    feed(&pair, KV_BLOCK_POSITIONS - 1); /* enough to fetch again what the card had lost */
    cr_assert_lt(feed(&pair, 1), wait_count);
    close_pair(&pair);
}

static void assert_damage_shows(enum role role, const char *expected)
{
    struct path path = synth_model("qwen3moe", "BF16", role == ROLE_ROUTER ? "router.gguf" : "experts.gguf", 1);
    sluice_model *model;
    sluice_error failure;
    cr_assert_eq(sluice_open(path.text, &(sluice_options){.gpu = "off"}, &model, &failure), SLUICE_OK);
    int fd = open(path.text, O_WRONLY);
    for (uint32_t expert = 0; expert < (role == ROLE_ROUTER ? 1 : model->blueprint.shape.expert_count); expert++) {
        off_t offset = (off_t)blueprint_matrix(&model->blueprint, role, 1, expert)->offset;
        cr_assert_eq(pwrite(fd, "\xff\xff\xff\xff", 4, offset), 4);
    }
    close(fd);
    sluice_close(model);

    model = load_whole(path.text);
    sluice_sequence *sequence = new_sequence(model);
    struct logits logits;
    for (int wants_logits = 0; wants_logits < 2; wants_logits++) {
        cr_assert_eq(
            sluice_sequence_feed(sequence, (int32_t[]){5}, 1, wants_logits ? logits.values : NULL, NULL, &failure),
            SLUICE_FAILED);
        ASSERT_SAYS(failure.message, expected);
    }
    sluice_sequence_free(sequence);
    sluice_close(model);
}

Test(resident, values_that_are_not_finite_end_the_request_and_name_the_layer_that_met_them)
{
    assert_damage_shows(ROLE_ROUTER, "Layer 1 has values that are not finite");
    assert_damage_shows(ROLE_EXPERT_DOWN, "Layer 2 has values that are not finite");
}
