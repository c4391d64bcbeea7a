/* Gives an emulated card the rates of a real one. Timing it would take long, and leave it no work. */
#include "engine/rates.h"

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's name */
__typeof__(time_card) __wrap_time_card;

status __wrap_time_card(const sluice_model *model, struct backend *card, uint64_t ram_bytes, uint64_t vram_bytes,
                        struct split_rates *rates, struct error *error)
{
    (void)model, (void)card, (void)ram_bytes, (void)vram_bytes, (void)error;
    *rates = (struct split_rates){.cpu = {1 / 40e9, 1 / 200e9}, .card = {1 / 400e9, 1 / 4000e9}, .bus_s = 1 / 25e9};
    return OK;
}
/* NOLINTEND(bugprone-reserved-identifier) */
