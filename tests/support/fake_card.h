/* Stands in for the CUDA back end, in a program that is linked with FAKE_CARD_WRAPS. A fake card computes with the
 * CPU's kernels in memory of its own, and is as late with its copies as kernels/ops.h allows. A breach of that
 * contract, or a product with another processor's memory, ends the test. */
#pragma once

#include "io/base.h"

enum { FAKE_CARD_COUNT = 2 };

struct fake_card {
    /* Set these before it opens. */
    uint64_t free_bytes, driver_bytes;
    uint32_t lacking_types;
    bool is_slow; /* than the CPU */
    bool is_untried;
    bool is_timed; /* its rates are measured, and not made up */

    unsigned waits_until_failure; /* 0 for never; that wait and all later ones fail, until this is set again */

    uint64_t allocated_bytes, most_allocated_bytes, sent_bytes;
    uint64_t product_count, wait_count, allocation_count;
};

extern struct fake_card fake_cards[FAKE_CARD_COUNT];
extern uint64_t fake_cpu_product_count;

/* Two fast cards of 1 GiB. */
void fake_cards_reset(void);
