#include "tools/plan/cluster.h"

#include <stdio.h>

#include "engine/rates.h"
#include "io/log.h"
#include "policy/dealing.h"
#include "policy/predict.h"

/* Of TCP on Ethernet: there and back, and the share of the bits that is payload. */
#define ROUND_TRIP_S 200e-6
#define LINK_EFFICIENCY 0.94
#define USUAL_DRIVE_BYTES_PER_S 3e9

/* Without trunk or context, all of a member's memory but its buffers is cache. */
static double member_cache_share(const sluice_model *model, const struct assumed_cluster *assumed)
{
    const struct budget *budget = assumed->budget;
    double all_bytes = (double)expert_bytes(&model->weights), vram_bytes = 0;
    for (const struct card_budget *card = budget->cards; card < budget->cards + budget->card_count; card++)
        vram_bytes += (double)left_after(card->limit_bytes, card->fixed_bytes + card->tier.staging_bytes);
    double ram_bytes = (double)left_after(budget->ram_bytes, budget->fixed_bytes + budget->ram.staging_bytes);
    return joint_share(assumed->sets_cache ? budget->ram.cache_share : MIN(1, ram_bytes / all_bytes),
                       MIN(1, vram_bytes / all_bytes));
}

struct cluster_outlook cluster_outlook(const sluice_model *model, const struct assumed_cluster *assumed)
{
    const struct page_sizes *sizes = &model->weights.pages.sizes;
    unsigned count = assumed->machine_count;
    if (count > 1 && sizes->expert_count == 0)
        log_line("--assume machines= is skipped: further machines would hold experts, and this model has none.");
    if (count < 2 || sizes->expert_count == 0)
        return (struct cluster_outlook){0};
    const struct prediction *token = assumed->token;
    double drive_rate = assumed->drive_bytes_per_s > 0 ? assumed->drive_bytes_per_s : USUAL_DRIVE_BYTES_PER_S;
    double used_bytes = used_expert_bytes(&model->weights), weights[RANK_LIMIT];
    struct dealing dealing = {sizes->layer_count, sizes->expert_count, sizes->top_k, model->keeping.policy,
                              .rank_count = count};
    for (unsigned rank = 0; rank < count; rank++)
        dealing.ranks[rank] =
            (struct rank_capacity){rank ? member_cache_share(model, assumed) : budget_cached_share(assumed->budget), 1,
                                   drive_rate, used_bytes / token->experts_s};
    deal_weights(&dealing, weights);
    struct layer_outlook layer = deal_outlook(&dealing, weights);

    /* All of it passes through rank 0's port: a row to each member, and one back for each of their experts. */
    double row_bytes = (double)model->blueprint.shape.expert_width * sizeof(float);
    double carried_bytes = sizes->layer_count * row_bytes * (count - 1 + sizes->top_k * (1 - weights[0]));
    double carrying_s = carried_bytes * 8 / (assumed->link_bits_per_s * LINK_EFFICIENCY);
    double link_s = carrying_s + sizes->layer_count * ROUND_TRIP_S;
    double experts_s =
        overlapped_seconds(token->experts_s * layer.most_used, used_bytes * layer.most_missed, drive_rate) /
        sizes->top_k;
    return (struct cluster_outlook){
        .machine_count = count,
        .link_bits_per_s = assumed->link_bits_per_s,
        .drive_bytes_per_s = drive_rate,
        .hit_rate = layer.hit_rate,
        .alone_s = 1 / predicted_tok_s(token, drive_rate, drive_rate),
        .token_s = overlapped_seconds(token->trunk_s, token->streamed_bytes, drive_rate) + experts_s + link_s,
        .link_s = link_s,
        .prefill_tok_s = 1 / carrying_s,
    };
}

/* Half of what the further machines save, or more. */
static bool link_eats_gain(const struct cluster_outlook *outlook)
{
    return outlook->link_s >= outlook->alone_s - outlook->token_s;
}

void cluster_outlook_print(const struct cluster_outlook *outlook)
{
    if (outlook->machine_count == 0)
        return;
    double tok_s = 1 / outlook->token_s, unlinked_tok_s = 1 / (outlook->token_s - outlook->link_s);
    printf("\nPredicted with %u such machines over %g Gbit/s, each reading at %.2f GB/s: hit rate %.0f%%\n",
           outlook->machine_count, outlook->link_bits_per_s * 1e-9, outlook->drive_bytes_per_s * 1e-9,
           100 * outlook->hit_rate);
    printf("  %10.*f  tok/s, %.2f times one machine's; the link takes %.0f%% of the time\n", tok_s_decimals(tok_s),
           tok_s, outlook->alone_s / outlook->token_s, 100 * outlook->link_s / outlook->token_s);
    printf("  %10.*f  tok/s of a prompt is the most that the link carries\n", tok_s_decimals(outlook->prefill_tok_s),
           outlook->prefill_tok_s);
    if (link_eats_gain(outlook))
        printf("The link would eat %s of the gain: without its time this would be %.*f tok/s. %s\n",
               outlook->token_s >= outlook->alone_s ? "all" : "most", tok_s_decimals(unlinked_tok_s), unlinked_tok_s,
               outlook->link_s * outlook->prefill_tok_s < 2 ? "Use a faster one, or fewer machines."
                                                            : "Its delay is the cause, so a faster one helps little.");
}

json_t *cluster_outlook_describe(const struct cluster_outlook *outlook)
{
    if (outlook->machine_count == 0)
        return json_null();
    /* clang-format off */
    return json_pack("{si sf sf sf sf sf sf sb sf}",
        "machines", (int)outlook->machine_count,
        "link_bits_s", outlook->link_bits_per_s,
        "drive_bytes_s", outlook->drive_bytes_per_s,
        "hit_rate", outlook->hit_rate,
        "decode_tok_s", 1 / outlook->token_s,
        "gain", outlook->alone_s / outlook->token_s,
        "link_share", outlook->link_s / outlook->token_s,
        "link_eats_gain", link_eats_gain(outlook),
        "link_prefill_tok_s", outlook->prefill_tok_s);
    /* clang-format on */
}
