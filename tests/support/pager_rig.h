/* A pager over simulated drives and simulated cards. Every piece is compared with its file, byte for byte. */
#pragma once

#include <criterion/criterion.h>

#include "cache/pager.h"
#include "cache/reader.h"
#include "tests/support/scratch.h"
#include "tests/support/sim_drive.h"

enum {
    DENSE_COUNT = 40,
    LAYER_COUNT = 3,
    EXPERT_COUNT = 48,
    TOP_K = 4,
    ALL_EXPERTS = LAYER_COUNT * EXPERT_COUNT,
    PAGE_COUNT = DENSE_COUNT + ALL_EXPERTS,
    LARGE_BATCH = 8 * EXPERT_COUNT / TOP_K, /* tokens */
    KV_BLOCK_BYTES = 100 * 1024 + 256,
    KV_BLOCK_COUNT = 6,
    RIG_DRIVE_LIMIT = 3,
};

enum room { NONE, LEAST, HALF_TRUNK, HALF_EXPERTS, AMPLE };

/* Against the CPU's computing. */
enum rig_bus { RIG_BUS_FREE, RIG_BUS_EVEN, RIG_BUS_USELESS };

/* A partial copy has every other stretch of the file. */
enum holding { NO_DRIVE, WHOLE_COPY, PARTIAL_COPY };

struct rig_setup {
    enum room ram, vram;
    struct keeping keeping;
    bool has_guests;
    enum rig_bus bus;
    bool trunk_stays_on_cpu, has_second_card; /* that one serves all layers but the first */
    enum holding further_drives[RIG_DRIVE_LIMIT - 1];
    double caps[RIG_DRIVE_LIMIT]; /* in bytes per second, which the pager is not told; 0 for none */
    unsigned short_percent;
    bool stays_cold; /* the cache is not stocked until a pass has ended */
    uint64_t seed;
};

struct rig {
    struct error error;
    const uint8_t *contents;
    struct weight_file file, partial_file;
    struct page_table table;
    struct tier_plan ram;
    struct sim_drive *drives[RIG_DRIVE_LIMIT];
    struct pager *pager;

    size_t copied_bytes;
    bool card_is_broken;
    bool bus_is_stalled; /* copies end only when they are waited for */

    /* The reads started on each page, and the number of its last, where there are no partial copies or short reads. */
    atomic_uint read_counts[PAGE_COUNT], read_numbers[PAGE_COUNT], read_total;
    atomic_uint log_count;
    char last_log[256];

    bool wanted[PAGE_COUNT]; /* by the open request */
};

extern struct rig rig;

#define ASSERT_DONE(call) cr_assert((call) == OK, "%s", rig.error.message)

/* A suite's .init and .fini. Extents start anywhere in a block, and the last one ends with the file. The middle layer's
 * experts are larger, unless all are laid out alike. */
void rig_lay_out(void);
void rig_lay_out_alike(void);
void rig_clean_up(void);

/* Replaces the pager with a new, loaded one. */
void rig_start(struct rig_setup setup);

/* With a silent drive, until the next start. */
void rig_set_patience(uint64_t patience_ns);

/* Idles until no read is left. */
void rig_settle(void);
/* The same for those that have timed out, too. */
void rig_await_answers(void);
unsigned rig_held_count(void);
struct drive_stats rig_drive_stats(uint32_t drive);

/* For rig_start(): plans the setup's cards and adds them to the pager's, leaving in `limits` what is left to RAM. */
void rig_add_cards(const struct rig_setup *setup, struct tier_limits *limits, struct pager_setup *pager);
void rig_remove_cards(void);
void rig_plan(enum room room, struct tier_limits limits, struct tier_plan *result);

/* Whose memory that is. */
unsigned rig_processor_at(const void *address);
size_t rig_copies_under_way(void);

/* Token t chooses experts first + 5t, and the three after it. The choices last until the next call. */
const uint32_t *rig_choices(uint32_t first, uint32_t token_count);

void rig_request(uint32_t layer, const uint32_t *choices, uint32_t token_count);
/* Takes and checks all pieces of the request. */
status rig_drain(void);

status rig_fetch_dense(page_id first, uint32_t count);
status rig_fetch_experts(uint32_t layer, uint32_t first, uint32_t token_count);

enum guessing { NO_GUESSES, RIGHT_GUESSES, MIXED_GUESSES, WRONG_GUESSES };

/* All that the engine asks for in a pass, with routing drawn from the seed. */
status rig_pass(uint64_t seed, uint32_t token_count, enum guessing guessing);

/* The first expert of rig_choices() in that pass. */
uint32_t rig_first_choice(uint64_t seed, uint32_t layer);

/* Tells the pager how much memory the system has, of which the plan left it 1 GiB. */
void rig_report_memory(double seconds, uint64_t available_bytes);
