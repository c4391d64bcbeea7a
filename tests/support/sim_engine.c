#include "tests/support/sim_engine.h"

#include <criterion/criterion.h>
#include <dirent.h>
#include <inttypes.h>
#include <malloc.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cache/pager_parts.h"
#include "cache/pools.h"
#include "policy/eviction.h"
#include "tools/synth/synth.h"

enum { STEP_LIMIT = 4, SEED_SECONDS = 120, WARM_UP_AUDITS = 3 };

/* Of the heap, where the C library keeps some of what was freed. The sanitizers look for single bytes. */
#define HEAP_TOLERANCE_BYTES (256 * KIB)

const struct script sim_scripts[SIM_SCRIPT_COUNT] = {
    {1, 1, .step_count = 4},
    {2, 3, .step_count = 2},
    {3, 5, .step_count = 3, .forced_count = 2},
    {4, 8, .shared_count = 6, .step_count = 1},
    {5, 9, .shared_count = 6, .step_count = 4, .is_greedy = true},
    {6, 12, .prompt_only = true},
    {7, 18, .shared_count = 6, .step_count = 2},
    {8, 26, .shared_count = 20, .step_count = 1},
    {9, 2, .step_count = 0},
    {10, 63, .shared_count = 20, .step_count = 3}, /* into a second block */
};

static struct cast {
    const char *family;
    struct path path;
    uint8_t *contents;
    uint64_t hashes[SIM_SCRIPT_COUNT][STEP_LIMIT + 1]; /* after so many steps, and the logits that follow them */
} casts[] = {{.family = "qwen3moe"}, {.family = "qwen35moe"}, {.family = "gpt-oss"}}, *cast;

static uint64_t draw_state;
static char seed_note[128];

static void name_seed(int signal_number)
{
    ssize_t ignored = write(STDERR_FILENO, seed_note, strlen(seed_note));
    (void)ignored;
    signal(signal_number, SIG_DFL);
    raise(signal_number);
}

void sim_fail(const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    cr_assert_fail("%s\n%s", text, seed_note);
}

void sim_begin(uint64_t seed)
{
    draw_state = scramble(seed);
    snprintf(seed_note, sizeof seed_note,
             "Seed %" PRIu64 " failed. To run it again: make simulate SEEDS=1 FIRST=%" PRIu64 "\n", seed, seed);
    alarm(SEED_SECONDS);
}

uint32_t sim_draw(uint32_t limit)
{
    return (uint32_t)(scramble(draw_state++) % limit);
}

static void write_model(void)
{
    struct recipe recipe = recipe_of(cast->family, "tiny", "Q8_0");
    struct shape *shape = &recipe.preset.shape;
    shape->layer_count = 2;
    shape->width = shape->ffn_width = 64;
    shape->shared_width = MIN(shape->shared_width, 64);
    shape->head_count = 2;
    shape->kv_head_count = 1;
    shape->head_size = 64;
    shape->expert_count = 8;
    shape->top_k = 2;
    shape->delta.key_count = MIN(shape->delta.key_count, 1);
    shape->delta.value_count = MIN(shape->delta.value_count, 1);
    char name[64];
    snprintf(name, sizeof name, "first/%s.gguf", cast->family);
    cast->path = synth_recipe(&recipe, name, 1);
    cr_assert_eq(link(cast->path.text, scratch_path("second/%s.gguf", cast->family).text), 0);

    struct stat facts = {0};
    FILE *file = fopen(cast->path.text, "rbe");
    cr_assert(file && fstat(fileno(file), &facts) == 0 && (cast->contents = malloc((size_t)facts.st_size)));
    cr_assert(fread(cast->contents, (size_t)facts.st_size, 1, file) == 1 && fclose(file) == 0);
}

static void compute_references(void)
{
    stage.path = cast->path;
    for (uint32_t s = 0; s < SIM_SCRIPT_COUNT; s++) {
        for (struct script part = sim_scripts[s]; part.step_count <= STEP_LIMIT; part.step_count--)
            cast->hashes[s][part.step_count] = hash_alone(job_make(part));
        stage_clear();
    }
    stage_stop();
}

void sim_prepare(void)
{
    cr_assert(mkdir(scratch_path("first").text, 0777) == 0 && mkdir(scratch_path("second").text, 0777) == 0);
    for (cast = casts; cast < casts + COUNT_OF(casts); cast++) {
        write_model();
        compute_references();
    }
    stage.simulates_drives = true;
    static const int ends[] = {SIGABRT, SIGALRM, SIGSEGV};
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        struct sigaction before;
        if (sigaction(ends[i], NULL, &before) == 0 && before.sa_handler == SIG_DFL) /* a sanitizer's says more */
            signal(ends[i], name_seed);
    }
}

void sim_clean_up(void)
{
    alarm(0);
    for (size_t i = 0; i < COUNT_OF(casts); i++)
        free(casts[i].contents);
}

/* --ram also counts the process, which is far larger than these models. */
static void plan_memory(bool has_guests)
{
    struct budget *budget = &stage.model->budget;
    const struct page_sizes *sizes = &stage.model->weights.pages.sizes;
    struct tier_limits limits = {.cache_share = 1,
                                 .kv_block_bytes = budget->kv_block_bytes,
                                 .kv_block_count = kv_blocks_for(budget->context_tokens),
                                 .state_bytes = budget->state_bytes,
                                 .state_count = budget->state_count,
                                 .has_guests = has_guests};
    struct tier_needs needs = tier_needs(sizes, &limits);
    const uint64_t choices[] = {needs.least_bytes, (needs.least_bytes + needs.trunk_bytes) / 2,
                                needs.trunk_bytes, needs.trunk_bytes,
                                needs.full_bytes,  needs.trunk_bytes + needs.cache_bytes};
    limits.bytes = choices[sim_draw(COUNT_OF(choices))];
    tier_plan_free(&budget->ram);
    SIM_REQUIRE(tier_plan_make(sizes, &limits, &budget->ram), "No memory for a plan");
}

void sim_open(void)
{
    struct path second = scratch_path("second@1G"), state = scratch_path("state"); /* a cap makes it a drive */
    cast = &casts[sim_draw(COUNT_OF(casts))];
    stage.path = cast->path;
    sluice_options options = {.drives = (const char *[]){second.text}, .state_folder = state.text};
    options.drive_count = sim_draw(2);
    options.parallel = 1 + sim_draw(3);
    options.context_tokens = (2 + sim_draw(3)) * KV_BLOCK_POSITIONS;
    options.batch_rows = 8 << sim_draw(3);
    options.spec = sim_draw(2) ? "ngram" : "off";
    stage_open(options);
    stage.model->sizes_its_batches = sim_draw(2);
    plan_memory(sim_draw(4) > 0);
    stage.model->storage.patience_ns = SIM_PATIENCE_NS;
    for (uint32_t m = 0; m < stage.model->storage.mount_count; m++)
        stage.drives[m]->contents = cast->contents;
}

void sim_empty_cache(void)
{
    static const double shares[] = {0, 0.1, 0.3, 0.6, 1};
    struct keeping keeping = {.policy = eviction_name(sim_draw(3))};
    keeping.share = shares[sim_draw(COUNT_OF(shares))];
    struct error error;
    SIM_REQUIRE(pager_restart(stage.model->pager, &keeping, &error) == OK, "%s", error.message);
}

void sim_audit_bits(const struct trial_job *job, uint32_t script, bool is_whole)
{
    const uint64_t *hashes = cast->hashes[script];
    uint32_t steps = job->step_count;
    bool has_all = steps == job->script.step_count && job->hash == (job->script.prompt_only ? 0 : hashes[steps]);
    bool has_part = job->hash == (steps > 0 ? hashes[steps - 1] : 0);
    SIM_REQUIRE(has_all || (has_part && !is_whole), "Script %u of %s has wrong bits after %u steps", script,
                cast->family, steps);
}

static void audit_pool(const struct pool *pool)
{
    uint32_t listed_count = 0, free_count = 0;
    for (const struct slot *slot = pool->free; slot && listed_count <= pool->slot_count; slot = slot->next_free)
        listed_count++;
    for (uint32_t i = pool->first_slot; i < pool->slot_count; i++)
        free_count += pool->slots[i].state == SLOT_FREE;
    SIM_REQUIRE(listed_count == free_count && pool->guest_count == 0,
                "A pool lists %u of %u free slots, and has %u guests", listed_count, free_count, pool->guest_count);
}

static void audit_slots(const struct slots *slots)
{
    for (const struct slot *slot = slots->all; slot < slots->all + slots->count; slot++) {
        bool is_passing = slot->pool == &slots->staging[STAGING_EXPERT] || slot->pool == &slots->staging[STAGING_LOOSE];
        bool is_kept = slot->state == SLOT_READY && !is_passing && slots_find(slots, slot->page) == slot;
        SIM_REQUIRE(!slot->in_use && (slot->state == SLOT_FREE || is_kept), "Slot %td has leaked, in state %d",
                    slot - slots->all, slot->state);
    }
    for (int kind = 0; kind < STAGING_COUNT; kind++)
        audit_pool(&slots->staging[kind]);
    for (uint32_t c = 0; c < slots->cache_count; c++)
        audit_pool(&slots->caches[c].pool);
    SIM_REQUIRE(!slots->front_lender && slots->stranded_count == 0, "Memory is still lent to a batch, or stranded");
}

void sim_audit_model(void)
{
    const struct kv_store *kv = &stage.model->kv;
    SIM_REQUIRE(kv->used_count == 0, "%u blocks of the context have leaked", kv->used_count);
    for (const struct local_state *state = kv->locals.states; state && state < kv->locals.states + kv->locals.limit;
         state++)
        SIM_REQUIRE(state->trail_count + state->hold_count == 0, "A state has leaked");
    while (pager_idle(stage.model->pager) > 0)
        sched_yield();
    audit_slots(tier_slots(stage.model->pager->ram));
}

static unsigned descriptor_count(void)
{
    unsigned count = 0;
    DIR *folder = opendir("/proc/self/fd");
    while (folder && readdir(folder))
        count++;
    SIM_REQUIRE(folder && closedir(folder) == 0, "Cannot list the descriptors");
    return count;
}

void sim_audit_process(void)
{
    static unsigned audit_count, first_descriptor_count;
    static size_t first_heap_bytes;
    struct mallinfo2 heap = mallinfo2();
    size_t heap_bytes = heap.uordblks + heap.hblkhd;
    unsigned count = descriptor_count();
    if (audit_count == 0)
        first_descriptor_count = count;
    if (audit_count++ < WARM_UP_AUDITS)
        first_heap_bytes = heap_bytes;
    SIM_REQUIRE(count == first_descriptor_count, "%u descriptors have become %u", first_descriptor_count, count);
    SIM_REQUIRE(heap_bytes <= first_heap_bytes + HEAP_TOLERANCE_BYTES, "The heap has grown from %zu to %zu bytes",
                first_heap_bytes, heap_bytes);
}
