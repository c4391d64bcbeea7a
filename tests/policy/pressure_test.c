#include <criterion/criterion.h>

#include "io/base.h"
#include "policy/pressure.h"

#define STEP_BYTES (64 * MIB)

/* A machine on which sluice left `margin_bytes`, and where a neighbour comes and goes. */
static struct machine {
    struct pressure pressure;
    uint64_t margin_bytes, cache_bytes, given_bytes;
    double seconds;
    unsigned give_count, take_count;
} machine;

static void start(uint64_t margin_bytes, uint64_t cache_bytes)
{
    machine = (struct machine){
        .pressure = pressure_start(margin_bytes, STEP_BYTES), .margin_bytes = margin_bytes, .cache_bytes = cache_bytes};
}

static void live(unsigned seconds, uint64_t neighbour_bytes, double stall_percent)
{
    for (unsigned second = 0; second < seconds; second++) {
        uint64_t room = machine.margin_bytes + machine.given_bytes;
        struct pressure_reading reading = {machine.seconds++, room - MIN(room, neighbour_bytes), stall_percent,
                                           machine.cache_bytes - machine.given_bytes, machine.given_bytes};
        struct pressure_advice advice = pressure_advise(&machine.pressure, reading);
        cr_assert(advice.give_bytes <= reading.givable_bytes && advice.take_bytes <= reading.given_bytes);
        machine.given_bytes += advice.give_bytes - advice.take_bytes;
        machine.give_count += advice.give_bytes > 0;
        machine.take_count += advice.take_bytes > 0;
    }
}

Test(pressure, neighbour_within_half_the_margin_costs_nothing)
{
    start(GIB, 8 * GIB);
    live(100, 500 * MIB, 0);
    cr_assert(machine.give_count == 0);
}

Test(pressure, large_margin_may_be_filled_and_none_is_still_guarded)
{
    start(20 * GIB, 8 * GIB);
    live(100, 18 * GIB, 0);
    cr_assert(machine.given_bytes == 0);
    start(0, 8 * GIB);
    live(100, 0, 0);
    cr_assert(machine.given_bytes == 256 * MIB);
}

Test(pressure, shortage_restores_the_margin_at_once_and_stays_so)
{
    start(GIB, 8 * GIB);
    live(1, 750 * MIB, 0);
    cr_assert(machine.given_bytes == 768 * MIB);
    live(1000, 750 * MIB, 0);
    cr_assert(machine.give_count == 1 && machine.take_count == 0);
}

Test(pressure, gives_no_more_than_the_cache_has)
{
    start(GIB, 1500 * MIB);
    live(10, 20 * GIB, 0);
    cr_assert(machine.given_bytes == 1500 * MIB);
}

Test(pressure, waits_until_what_it_gave_can_show)
{
    struct pressure pressure = pressure_start(GIB, STEP_BYTES);
    struct pressure_reading reading = {.givable_bytes = 8 * GIB};
    cr_assert(pressure_advise(&pressure, reading).give_bytes == GIB);
    reading.seconds = 0.1;
    cr_assert(pressure_advise(&pressure, reading).give_bytes == 0);
}

Test(pressure, takes_all_back_little_by_little_after_a_calm_while)
{
    start(GIB, 8 * GIB);
    live(100, 4 * GIB, 0);
    live(29, 0, 0);
    cr_assert(machine.given_bytes == 4 * GIB);
    live(3, 0, 0);
    cr_assert(machine.given_bytes == 4 * GIB - 512 * MIB);
    live(40, 0, 0);
    cr_assert(machine.given_bytes == 0);
}

Test(pressure, noise_around_the_threshold_does_not_flap)
{
    start(GIB, 8 * GIB);
    for (uint64_t i = 0; i < 3600; i++)
        live(1, 400 * MIB + scramble(i) % (300 * MIB), 0);
    cr_assert(machine.give_count == 1 && machine.take_count <= 2);
}

Test(pressure, neighbour_that_keeps_returning_is_waited_for_longer_and_then_forgotten)
{
    start(GIB, 8 * GIB);
    for (int visit = 0; visit < 30; visit++) {
        live(10, GIB, 0);
        live(100, 0, 0);
    }
    cr_assert(machine.give_count == 3, "%u", machine.give_count);
    live(2000, 0, 0);
    live(10, GIB, 0);
    live(40, 0, 0);
    cr_assert(machine.give_count == 4 && machine.given_bytes == 0);
}

Test(pressure, stalls_count_only_while_memory_is_scarce)
{
    start(GIB, 8 * GIB);
    live(10, 0, 50);
    cr_assert(machine.given_bytes == 512 * MIB);
    live(20, 0, 50);
    cr_assert(machine.given_bytes == GIB);
    start(16 * GIB, 8 * GIB);
    live(100, 0, 50);
    cr_assert(machine.given_bytes == 0);
}

Test(pressure, lingering_stalls_are_no_calm)
{
    start(GIB, 8 * GIB);
    live(1, 0, 50);
    live(100, 0, 5);
    cr_assert(machine.given_bytes == 512 * MIB && machine.take_count == 0);
}
