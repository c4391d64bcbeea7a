/* What each --trunk would give on this machine, and which to take. Nothing is written. */
#pragma once

#include "engine/prediction.h"
#include "io/log.h"

struct trunk_offer {
    uint64_t bytes, paged_bytes; /* of the whole trunk; of the part that is read for every token */
    uint64_t file_bytes;         /* 0 if no matrix would be smaller */
    bool has_room;               /* on the folder's drive */
    double tok_s;                /* 0 if the memory flags cannot be met */
};

struct trunk_offers {
    struct trunk_offer of[GRADE_COUNT];
    enum grade recommended;
    double drive_bytes_per_s;
    bool drive_is_assumed;
};

/* `options` are those that the model was opened with. */
status trunk_offers_make(const sluice_model *model, const sluice_options *options, struct fetch_times times,
                         struct trunk_offers *offers, struct error *error);

/* Whether there is anything to choose: the exact trunk would be paged, and can be made smaller. */
bool trunk_offers_matter(const struct trunk_offers *offers);

/* As a table for people. The lines name a folder, and have not been disarmed. */
void trunk_offers_tell(const sluice_model *model, const struct trunk_offers *offers, log_sink *sink, void *context);
