/* Where each expert is and how much it is used, and what another size of cache would give. */
#include <math.h>
#include <stdlib.h>

#include "tools/serve/routes.h"

static char tier_letter(sluice_expert expert)
{
    static const char letters[] = {[SLUICE_ON_DRIVE] = 'd', [SLUICE_IN_RAM] = 'r', [SLUICE_IN_VRAM] = 'v'};
    return letters[expert.tier];
}

/* 0 is unused, 9 is in use by most tokens, and each step down is half as much. */
static char heat_digit(sluice_expert expert)
{
    return (char)('0' + (expert.heat ? 1 + (int)ceil(log2(expert.heat)) : 0));
}

/* A string for each layer, with a character for each expert. */
static json_t *spell(const sluice_layout *layout, const sluice_expert *experts, char (*character_of)(sluice_expert),
                     char *row)
{
    json_t *rows = json_array();
    for (uint32_t layer = 0; layer < layout->layer_count && layout->expert_count > 0; layer++) {
        for (uint32_t i = 0; i < layout->expert_count; i++)
            row[i] = character_of(*experts++);
        json_array_append_new(rows, json_stringn(row, layout->expert_count));
    }
    return rows;
}

static json_t *describe_curve(sluice_scheduler *scheduler)
{
    static const double shares[] = {0, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1};
    json_t *points = json_array();
    for (size_t i = 0; i < COUNT_OF(shares); i++) {
        double tok_s = sluice_scheduler_predict(scheduler, shares[i]);
        if (tok_s > 0)
            json_array_append_new(points, json_pack("{sf sf}", "cache_share", shares[i], "decode_tok_s", tok_s));
    }
    return points;
}

bool serve_pager(struct call *call)
{
    sluice_scheduler *scheduler = call->server->scheduler;
    sluice_layout layout = sluice_get_layout(call->server->model);
    size_t count = (size_t)layout.layer_count * layout.expert_count;
    sluice_expert *experts = malloc(count * sizeof *experts + layout.expert_count + 1);
    if (!experts)
        return refuse_for_memory(&call->refusal);
    sluice_scheduler_get_experts(scheduler, experts);
    char *row = (char *)(experts + count);
    /* clang-format off */
    call_send_json(call, HTTP_OK, json_pack("{sI sf so so so}",
        "expert_bytes", (json_int_t)layout.expert_bytes,
        "cache_share", sluice_scheduler_get_status(scheduler, NULL).cache_share,
        "tiers", spell(&layout, experts, tier_letter, row),
        "heat", spell(&layout, experts, heat_digit, row),
        "predicted", describe_curve(scheduler)));
    /* clang-format on */
    free(experts);
    return true;
}
