/* Ranks that have cards. */
#include <criterion/criterion.h>

#include "tests/support/card_trials.h"
#include "tests/support/fake_card.h"
#include "tests/support/members.h"
#include "tests/support/models.h"

TestSuite(ranks, .init = fake_cards_reset);

static bool used_card_and_cpu(void)
{
    return fake_cards->product_count > 0 && fake_cpu_product_count > 20; /* more than measuring takes */
}

/* Shares follow measured speeds, so the caches are smaller than any share that a busy machine may give. */
Test(ranks, cards_on_rank_0_and_on_members_give_the_same_bits)
{
    struct path path = synth_model("gpt-oss", "mixed", "m.gguf", 1), drive = scratch_path("@50G");
    const char *drives[] = {drive.text};
    struct logits expected = converse_on_cpu(path.text, NULL);
    sluice_options options = {
        .cache_limit = SLUICE_CACHE_SHARE, .cache_share = 0.02, .gpu = "0", .drives = drives, .drive_count = 1};
    for (int trunk_stays_on_cpu = 0; trunk_stays_on_cpu < 2; trunk_stays_on_cpu++) {
        struct error error;
        struct member_spec spec = {path.text, options, .prepare = fake_cards_reset, .was_right = used_card_and_cpu};
        sluice_options own = options;
        ASSERT_OK(members_start((struct member_spec[]){spec, spec}, 2, &own.cluster, &error));
        sluice_model *model =
            load_on_cards(path.text, (struct card_layout){own, BUS_TAKES_SOME, trunk_stays_on_cpu, false});
        ASSERT_SAME_LOGITS(converse(model), expected);
        sluice_close(model);
        members_stop(own.cluster);
    }
}
