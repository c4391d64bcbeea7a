/* Everything that can happen to a pager, in an order drawn from a seed. */
#include "policy/eviction.h"
#include "tests/support/pager_rig.h"

TestSuite(stress, .init = rig_lay_out, .fini = rig_clean_up);

static uint64_t state;
static float prior[ALL_EXPERTS];
static struct loan loans[2 * KV_BLOCK_COUNT];

static uint32_t draw(uint32_t limit)
{
    return (uint32_t)(scramble(state++) % limit);
}

static struct keeping draw_keeping(void)
{
    static const double shares[] = {0, 0.03, 0.25, 0.6, 1};
    return (struct keeping){eviction_name(draw(3)), shares[draw(5)], 0.1 * draw(3),
                            draw(2) ? prior : NULL, 0.5 * draw(3),   0};
}

static void lend_or_repay(uint32_t index)
{
    struct loan *loan = &loans[index];
    if (loan->lender && !loan->is_repaid) {
        cr_assert(memcmp(loan->data, rig.contents + index, KV_BLOCK_BYTES) == 0, "A loan was written to");
        pager_repay(rig.pager, loan);
    } else if (pager_lend(rig.pager, loan, KV_BLOCK_BYTES)) {
        memcpy(loan->data, rig.contents + index, KV_BLOCK_BYTES);
    }
}

static void pass(unsigned failure_percent)
{
    static const uint32_t token_counts[] = {1, 1, 1, 1, 5, LARGE_BATCH};
    rig.drives[0]->failure_percent = failure_percent;
    if (rig_pass(state, token_counts[draw(6)], draw(4)) != OK)
        cr_assert(failure_percent > 0, "%s", rig.error.message);
    rig.drives[0]->failure_percent = 0;
    if (failure_percent > 0)
        rig_settle(); /* a read ahead may have failed too */
}

/* Requests and loans go on while reads are out, whose drive keeps writing to their slots. */
static void stall(void)
{
    rig_set_patience(SIM_PATIENCE_NS);
    rig.drives[0]->loss_percent = 3;
    for (int round = 0; round < 3; round++) {
        if (rig_pass(state, draw(2) ? 1 : 5, draw(4)) != OK)
            ASSERT_SAYS(rig.error.message, "/first does not answer");
        lend_or_repay(draw(COUNT_OF(loans)));
    }
    rig_set_patience(USUAL_PATIENCE_NS);
    rig.drives[0]->loss_percent = 0;
    rig_await_answers();
}

static void act(uint32_t step)
{
    uint32_t action = draw(13);
    struct keeping keeping = draw_keeping();
    if (action < 3)
        lend_or_repay(draw(COUNT_OF(loans)));
    else if (action == 3)
        ASSERT_DONE(pager_restart(rig.pager, &keeping, &rig.error));
    else if (action == 4)
        rig_report_memory(1000.0 * step, draw(2) ? 0 : 8 * GIB);
    else if (action == 5)
        rig_settle();
    else if (action == 7)
        stall();
    else
        pass(action == 6 ? 3 : 0);
}

Test(stress, no_mix_of_events_hangs_or_hands_out_a_wrong_byte)
{
    for (uint32_t i = 0; i < ALL_EXPERTS; i++)
        prior[i] = (float)draw(100) / 100;
    for (uint64_t seed = 0; seed < 60; seed++) {
        state = seed << 32;
        struct rig_setup setup = {.keeping = draw_keeping(), .short_percent = 20, .seed = seed};
        setup.ram = draw(3) ? AMPLE : LEAST + draw(2);
        setup.vram = draw(2) ? NONE : LEAST + draw(4);
        setup.bus = draw(3);
        setup.trunk_stays_on_cpu = draw(3) == 0;
        setup.has_second_card = draw(3) == 0;
        setup.has_guests = draw(5) > 0;
        setup.further_drives[0] = draw(3);
        setup.further_drives[1] = draw(3);
        rig_start(setup);
        memset(loans, 0, sizeof loans);
        pass(0);
        for (uint32_t step = 0; step < 40; step++)
            act(step);
    }
}
