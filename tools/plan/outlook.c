#include "tools/plan/outlook.h"

/* SATA, and NVMe on PCIe 3, 4 and 5. */
static const double drive_rates[TYPICAL_DRIVE_COUNT] = {0.5e9, 3e9, 6e9, 12e9};

static const struct limit by_drive = {"drive",
                                      "Reading experts limits it: more RAM, or a copy on another drive, would help."},
                          by_compute = {"computing", "Computing limits it: faster drives would gain little."},
                          by_trunk = {
                              "trunk",
                              "The trunk does not fit, and reading it for every token limits the speed: raise --ram, "
                              "or see --trunk."};

static struct speed speed_with(const struct outlook *outlook, double drive_bytes_per_s)
{
    const struct prediction *token = &outlook->token;
    const struct limit *by_reading = token->streamed_bytes > token->missed_bytes ? &by_trunk : &by_drive;
    bool reads_longer = outlook->read_bytes / drive_bytes_per_s > token->trunk_s + token->experts_s;
    return (struct speed){drive_bytes_per_s, predicted_tok_s(token, drive_bytes_per_s, drive_bytes_per_s),
                          reads_longer ? by_reading : &by_compute};
}

status outlook_make(const sluice_model *model, const sluice_options *options, struct outlook *outlook,
                    struct error *error)
{
    struct fetch_times times;
    TRY(time_fetching(model, &times, error));
    outlook->token = predict_token(model->keeping.policy, &model->weights, &model->budget, &times);
    outlook->read_bytes = outlook->token.streamed_bytes + outlook->token.missed_bytes;
    for (size_t d = 0; d < COUNT_OF(drive_rates); d++)
        outlook->typical[d] = speed_with(outlook, drive_rates[d]);
    double rate = planned_drive_rate(model);
    outlook->here = rate > 0 ? speed_with(outlook, rate) : (struct speed){0};
    return trunk_offers_make(model, options, times, &outlook->trunks, error);
}
