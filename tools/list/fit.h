/* How a model would fit in memory, by the plan that `run` makes for the CPU. Only headers and the tokenizer are read.
 */
#pragma once

#include "engine/format/inventory.h"

/* From the best to the worst. */
enum fit { FIT_RAM, FIT_STREAMS, FIT_PAGED, FIT_TOO_LARGE, FIT_UNFINISHED, FIT_UNREADABLE, FIT_UNSUPPORTED, FIT_COUNT };

struct machine {
    uint64_t ram_bytes; /* of --ram. If 0, the first plan sets it to the default */
    uint64_t available_bytes, backend_bytes;
};

status machine_measure(uint64_t ram_bytes, struct machine *machine, struct error *error);

struct verdict {
    const struct holding *holding;
    enum fit fit;
    uint64_t bytes;
    char family[48];    /* or the architecture that sluice lacks; or empty */
    double cache_share; /* of the experts; negative if it has none or does not run */
    char reason[160];   /* a few words, from FIT_UNFINISHED on */
};

/* False if it proves to be no model. */
bool judge(const struct holding *holding, struct machine *machine, struct verdict *verdict);
