/* How fast a model would decode with a plan, at best: attention and prefetch are left out. */
#pragma once

#include "engine/model.h"

/* Seconds in which each processor computes on a byte of weights. */
struct fetch_times {
    double cpu_s, card_s;       /* of the FFN's type */
    double trunk_s[TYPE_COUNT]; /* on the CPU; 0 for a type that was not timed */
};

/* Takes a fraction of a second, and memory that the plan has for the pager: call it before loading. */
status time_fetching(const sluice_model *model, struct fetch_times *times, struct error *error);
/* The same for the main type of another trunk that the model could have. */
status time_trunk(const sluice_model *model, const struct weights *weights, struct fetch_times *times,
                  struct error *error);

/* Of the drives that the plan is for, in bytes a second; 0 if it is not known. */
double planned_drive_rate(const sluice_model *model);

/* Of one token. */
struct prediction {
    double trunk_s, experts_s; /* computing */
    double hit_rate;
    double streamed_bytes, missed_bytes; /* read, of the trunk and of the experts */
};

struct prediction predict_token(const char *policy, const struct weights *weights, const struct budget *budget,
                                const struct fetch_times *times);

/* With drives of those rates for the trunk and for the experts. */
double predicted_tok_s(const struct prediction *prediction, double trunk_bytes_per_s, double experts_bytes_per_s);

/* For three significant digits. */
static inline int tok_s_decimals(double tok_s)
{
    return (tok_s < 100) + (tok_s < 10) + (tok_s < 1);
}
