#include "policy/split.h"

#include <math.h>

/* On a slow bus no crossing pays at once, and the card's cache would never follow the routing. So this share of the
 * time may go into crossings that pay later. */
#define CREDIT_SHARE 0.02
#define CREDIT_LIMIT_PAGES 2

/* The time that each side needs for its chores so far. */
struct division {
    uint32_t card_count, cpu_count;
    double cpu_s, card_s, bus_s;
};

static bool goes_before(const struct chore *a, const struct chore *b)
{
    if ((a->standing == STANDING_RESIDENT) != (b->standing == STANDING_RESIDENT))
        return a->standing == STANDING_RESIDENT;
    return a->token_count != b->token_count ? a->token_count > b->token_count : a->standing > b->standing;
}

static void sort(struct chore *chores, uint32_t count)
{
    for (uint32_t i = 1; i < count; i++) {
        struct chore chore = chores[i];
        uint32_t place = i;
        for (; place > 0 && goes_before(&chore, &chores[place - 1]); place--)
            chores[place] = chores[place - 1];
        chores[place] = chore;
    }
}

static double chore_seconds(const struct split_rates *rates, bool on_card, double bytes, const struct chore *chore)
{
    struct processor_speed speed = on_card ? rates->card : rates->cpu;
    double carry_s = on_card == rates->card_is_home ? 0 : rates->carry_s * chore->token_count;
    return bytes * fmax(speed.fetch_s, speed.token_s * chore->token_count) + carry_s;
}

/* The card works on a page once it has arrived and the last one is done. */
static struct division with_one_more(const struct split_rates *rates, double bytes, const struct chore *chores,
                                     struct division division)
{
    const struct chore *chore = &chores[division.card_count++];
    division.cpu_count--;
    division.cpu_s -= chore_seconds(rates, false, bytes, chore);
    division.bus_s += chore->standing == STANDING_RESIDENT ? 0 : bytes * rates->bus_s;
    division.card_s = fmax(division.card_s, division.bus_s) + chore_seconds(rates, true, bytes, chore);
    return division;
}

static double seconds_of(const struct split_rates *rates, struct division division)
{
    bool hands_over = (rates->card_is_home ? division.cpu_count : division.card_count) > 0;
    return fmax(division.cpu_count ? division.cpu_s : 0, division.card_s) + (hands_over ? rates->handover_s : 0);
}

uint32_t split_chores(struct splitter *splitter, double page_bytes, struct chore *chores, uint32_t count)
{
    const struct split_rates *rates = &splitter->rates;
    sort(chores, count);
    struct division best = {.cpu_count = count};
    for (uint32_t i = 0; i < count; i++)
        best.cpu_s += chore_seconds(rates, false, page_bytes, &chores[i]);
    while (best.cpu_count > 0 && chores[best.card_count].standing == STANDING_RESIDENT)
        best = with_one_more(rates, page_bytes, chores, best);
    for (struct division tried = best; tried.cpu_count > 0;) {
        tried = with_one_more(rates, page_bytes, chores, tried);
        if (seconds_of(rates, tried) < seconds_of(rates, best))
            best = tried;
    }

    splitter->credit_s =
        fmin(splitter->credit_s + CREDIT_SHARE * seconds_of(rates, best),
             CREDIT_LIMIT_PAGES * page_bytes * (rates->bus_s + rates->card.fetch_s) + rates->handover_s);
    while (best.cpu_count > 0 && chores[best.card_count].standing == STANDING_KEPT) {
        struct division tried = with_one_more(rates, page_bytes, chores, best);
        double loss_s = seconds_of(rates, tried) - seconds_of(rates, best);
        if (loss_s > splitter->credit_s)
            break;
        splitter->credit_s -= loss_s;
        best = tried;
    }
    return best.card_count;
}
