/* Shows a card's back end to the cache, which knows no kernels. */
#pragma once

#include "engine/processors.h"

/* Takes the plan's memory on the card, which keeps it until it is closed. */
status card_setup_for(struct processor *card, const struct tier_plan *plan, struct card_setup *setup,
                      struct error *error);
