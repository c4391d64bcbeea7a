#include "tests/support/pager_rig.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "io/log.h"

#define STRETCH_BYTES (256 * KIB)

struct rig rig;

static uint64_t words[7 * MIB / 8];
static struct held_range ranges[sizeof words / STRETCH_BYTES / 2];
static struct copy copies[RIG_DRIVE_LIMIT];
static uint32_t first_copies[2];
static struct storage storage;

static void note_log(void *context, const char *line)
{
    (void)context;
    snprintf(rig.last_log, sizeof rig.last_log, "%s", line);
    rig.log_count++;
}

/* A page is known by a block that lies wholly in its first extent. */
static void note_read(const struct read *read)
{
    for (page_id page = 0; page < PAGE_COUNT; page++) {
        if (align_up(rig.table.pages[page].extents[0].offset, BLOCK_BYTES) - read->offset < read->bytes) {
            rig.read_counts[page]++;
            rig.read_numbers[page] = ++rig.read_total;
        }
    }
}

static void append(struct weight_file *file, uint64_t offset, uint64_t bytes)
{
    cr_assert_eq(write(file->fd, rig.contents + offset, bytes), (ssize_t)bytes);
    file->bytes += bytes;
}

static void write_files(uint64_t bytes)
{
    cr_assert_leq(bytes, sizeof words);
    for (size_t i = 0; i < COUNT_OF(words); i++)
        words[i] = scramble(i);
    rig.contents = (const uint8_t *)words;
    rig.file = (struct weight_file){"weights", 0, memfd_create("weights", 0), true};
    rig.partial_file = (struct weight_file){"part", 0, memfd_create("part", 0), true};
    append(&rig.file, 0, bytes);
    for (size_t r = 0; r < COUNT_OF(ranges); r++) {
        ranges[r] = (struct held_range){(2 * r + 1) * STRETCH_BYTES, (2 * r + 2) * STRETCH_BYTES, r * STRETCH_BYTES};
        append(&rig.partial_file, ranges[r].start, STRETCH_BYTES);
    }
}

static void lay_out(uint32_t middle_bytes)
{
    struct page_sizes counts = {
        .dense_count = DENSE_COUNT, .layer_count = LAYER_COUNT, .expert_count = EXPERT_COUNT, .top_k = TOP_K};
    ASSERT_DONE(page_table_create(&rig.table, &counts, &rig.error));
    uint64_t offset = 77;
    for (page_id id = 0; id < PAGE_COUNT; id++) {
        struct page *page = &rig.table.pages[id];
        *page = id < DENSE_COUNT ? (struct page){.extent_count = 1, .early_count = 1}
                                 : (struct page){.extent_count = 3, .early_count = 2};
        uint32_t bytes = id < DENSE_COUNT                         ? 20000 + 301 * id
                         : (id - DENSE_COUNT) / EXPERT_COUNT == 1 ? middle_bytes
                                                                  : 9001;
        for (unsigned e = 0; e < page->extent_count; e++, offset += bytes)
            page->extents[e] = (struct extent){offset, bytes, 0};
    }
    page_table_measure(&rig.table, 5000);
    write_files(offset);
    log_redirect(note_log, NULL);
}

void rig_lay_out(void)
{
    lay_out(15001);
}

void rig_lay_out_alike(void)
{
    lay_out(9001);
}

static void stop(void)
{
    pager_destroy(rig.pager);
    rig.pager = NULL;
    for (uint32_t m = 0; m < storage.mount_count; m++)
        storage.mounts[m].drive->ops->close(storage.mounts[m].drive);
    storage = (struct storage){
        .copies = copies, .first_copies = first_copies, .file_count = 1, .patience_ns = USUAL_PATIENCE_NS};
    tier_plan_free(&rig.ram);
    rig_remove_cards();
    for (page_id page = 0; page < PAGE_COUNT; page++)
        rig.read_counts[page] = 0;
}

void rig_clean_up(void)
{
    stop();
    close(rig.file.fd);
    close(rig.partial_file.fd);
    page_table_free(&rig.table);
}

static void mount_drive(const struct rig_setup *setup, enum holding holding)
{
    static char folders[RIG_DRIVE_LIMIT][8] = {"/first", "/second", "/third"};
    uint32_t m = storage.mount_count++;
    struct sim_drive *sim = rig.drives[m] = sim_drive_open(setup->seed * RIG_DRIVE_LIMIT + m);
    sim->short_percent = setup->short_percent;
    sim->on_queue = note_read;
    storage.mounts[m] = (struct mount){.folder = folders[m], .profile = PROFILE_DEFAULT, .drive = &sim->drive};
    if (setup->caps[m] > 0)
        ASSERT_DONE(capped_drive_open(&sim->drive, setup->caps[m], &storage.mounts[m].drive, &rig.error));
    copies[m] =
        holding == WHOLE_COPY
            ? (struct copy){.file = rig.file, .mount = m}
            : (struct copy){.file = rig.partial_file, .mount = m, .ranges = ranges, .range_count = COUNT_OF(ranges)};
    ASSERT_DONE(file_watch_start(&copies[m].watch, &copies[m].file, &rig.error));
    first_copies[1] = storage.copy_count = storage.mount_count;
}

void rig_plan(enum room room, struct tier_limits limits, struct tier_plan *result)
{
    struct tier_needs needs = tier_needs(&rig.table.sizes, &limits);
    const uint64_t bytes[] = {[LEAST] = needs.least_bytes,
                              [HALF_TRUNK] = needs.least_bytes + 1200 * KIB,
                              [HALF_EXPERTS] = needs.trunk_bytes + needs.cache_bytes / 2,
                              [AMPLE] = GIB};
    limits.bytes = bytes[room];
    cr_assert(tier_plan_make(&rig.table.sizes, &limits, result));
}

void rig_start(struct rig_setup setup)
{
    stop();
    mount_drive(&setup, WHOLE_COPY);
    for (size_t d = 0; d < COUNT_OF(setup.further_drives) && setup.further_drives[d] != NO_DRIVE; d++)
        mount_drive(&setup, setup.further_drives[d]);

    struct tier_limits limits = {
        .cache_share = setup.keeping.share, .kv_block_bytes = KV_BLOCK_BYTES, .kv_block_count = KV_BLOCK_COUNT};
    struct pager_setup pager = {.table = &rig.table, .storage = &storage, .ram = &rig.ram, .keeping = setup.keeping};
    rig_add_cards(&setup, &limits, &pager);
    limits.has_guests = setup.has_guests;
    rig_plan(setup.ram, limits, &rig.ram);
    ASSERT_DONE(pager_create(&pager, &rig.pager, &rig.error));
    if (setup.stays_cold)
        reader_set_pace(pager_reader(rig.pager), (struct pace){.fill_gate = FILL_SHUT});
    ASSERT_DONE(pager_load(rig.pager, NULL, NULL, &rig.error));
}

void rig_set_patience(uint64_t patience_ns)
{
    storage.patience_ns = patience_ns;
}

void rig_settle(void)
{
    while (pager_idle(rig.pager) > 0)
        usleep(100);
}

void rig_await_answers(void)
{
    do
        rig_settle();
    while (pager_check_stall(rig.pager, &rig.error) != OK);
}

unsigned rig_held_count(void)
{
    unsigned count = 0;
    for (uint32_t i = 0; i < ALL_EXPERTS; i++)
        count += pager_holds_expert(rig.pager, i / EXPERT_COUNT, i % EXPERT_COUNT);
    return count;
}

struct drive_stats rig_drive_stats(uint32_t drive)
{
    struct drive_stats stats;
    reader_drive_stats(pager_reader(rig.pager), drive, &stats);
    return stats;
}

void rig_report_memory(double seconds, uint64_t available_bytes)
{
    pager_be_neighbourly(rig.pager, (struct pressure_reading){.seconds = seconds, .available_bytes = available_bytes},
                         GIB);
}
