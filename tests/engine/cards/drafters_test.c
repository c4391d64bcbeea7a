/* A drafter computes on the CPU, wherever its model does. */
#include <stdio.h>

#include "tests/engine/drafts/rig.h"
#include "tests/support/card_trials.h"
#include "tests/support/fake_card.h"

TestSuite(drafters, .init = fake_cards_reset);

Test(drafters, a_head_drafts_the_same_bits)
{
    for (const char *const *family = (const char *[]){"qwen35moe", "deepseek4", NULL}; *family; family++) {
        char name[32];
        snprintf(name, sizeof name, "%s.gguf", *family);
        struct path path = small_model(*family, "Q4_K", MTP_INSIDE, name);
        struct logits expected = second_draft(with_drafter(path, NULL));
        const struct card_layout layouts[] = {
            {.bus = BUS_TAKES_ALL}, {.bus = BUS_TAKES_NONE, .lacks_trunk = true}, {.trunk_stays_on_cpu = true}};
        for (size_t i = 0; i < COUNT_OF(layouts); i++)
            ASSERT_SAME_LOGITS(second_draft(load_on_cards(path.text, layouts[i])), expected);
    }
}
