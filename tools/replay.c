/* sluice replay: a policy's hit rate on recorded routing. */
#include "policy/replay.h"

#include <stdio.h>

#include "tools/arguments.h"
#include "tools/report.h"
#include "tools/trace.h"

static status check_share(const char *flag, struct amount amount, const char *example, struct error *error)
{
    if (amount.kind == AMOUNT_BYTES && amount.bytes > 0)
        return MISUSE(error,
                      "A trace does not say how large an expert is, so --%s cannot be a size here. "
                      "Give a percentage of the experts, such as --%s %s.",
                      flag, flag, example);
    return OK;
}

static status check_arguments(const struct arguments *arguments, struct error *error)
{
    TRY(check_share("cache", arguments->cache, "5%", error));
    TRY(check_share("pin", arguments->pin, "1%", error));
    if (arguments->pin.share > arguments->cache.share)
        return MISUSE(error, "--pin is a part of --cache, and cannot be larger. Lower --pin, or raise --cache.");
    if (arguments->pin.share > 0 && arguments->history <= 0)
        return MISUSE(error, "--pin keeps the history's favourites, and there is no history. Add --history N.");
    return OK;
}

static status print_score(const struct routing *routing, const struct replay_setup *setup, struct replay_score score,
                          bool as_json, struct error *error)
{
    double hit_rate = (double)score.hit_count / (double)score.lookup_count;
    double misses_per_token = (double)(score.lookup_count - score.hit_count) / (double)score.token_count;
    if (as_json) {
        /* clang-format off */
        return print_json(json_pack("{sf sf ss sI sI sI sI sI}",
            "hit_rate", hit_rate,
            "misses_per_token", misses_per_token,
            "policy", setup->policy,
            "cached_experts", (json_int_t)setup->capacity,
            "pinned_experts", (json_int_t)setup->pin_count,
            "scored_tokens", (json_int_t)score.token_count,
            "lookups", (json_int_t)score.lookup_count,
            "hits", (json_int_t)score.hit_count), error);
        /* clang-format on */
    }
    printf("%s, keeping %u of %u experts: %.1f%% hits, %.1f misses a token, over %llu decode tokens\n", setup->policy,
           setup->capacity, routing->layer_count * routing->expert_count, 100 * hit_rate, misses_per_token,
           (unsigned long long)score.token_count);
    return OK;
}

static status score_routing(const struct routing *routing, const struct arguments *arguments, struct error *error)
{
    struct replay_setup setup = {
        .policy = arguments->policy,
        .capacity = replay_capacity(routing, arguments->cache.share),
        .pin_count = replay_capacity(routing, arguments->pin.share),
        .history_count = (uint32_t)MIN(MAX(arguments->history, 0), UINT32_MAX),
    };
    if (replay_scored_count(routing, 0) == 0)
        return FAIL(error, "%s has only prompt tokens, which are not scored. Record a run that generates some.",
                    arguments->operand);
    if (replay_scored_count(routing, setup.history_count) == 0)
        return MISUSE(error, "--history %lld leaves no decode token to score: the requests in %s number %u. Lower it.",
                      (long long)arguments->history, arguments->operand, replay_request_count(routing));
    struct replay_score score;
    if (!replay(routing, &setup, &score))
        return FAIL(error, "The system is out of memory. Close other programs, or replay a shorter trace.");
    return print_score(routing, &setup, score, arguments->json, error);
}

status replay_command(const struct arguments *arguments, struct error *error)
{
    TRY(check_arguments(arguments, error));
    struct routing routing;
    TRY(trace_read(arguments->operand, &routing, error));
    status result = score_routing(&routing, arguments, error);
    trace_free(&routing);
    return result;
}
