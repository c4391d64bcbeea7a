/* Who owns which expert: as it was last time, or dealt afresh. */
#pragma once

#include "engine/model.h"

/* On rank 0, whose cluster has every rank's offer: fills in the owners, and logs the shares. */
status deal_shares(const sluice_model *model, bool saves, struct error *error);
