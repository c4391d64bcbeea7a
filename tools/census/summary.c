#include "tools/census/summary.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/report.h"

enum { HOTTEST_LIMIT = 5 };

static const double shares[] = {0.01, 0.05, 0.10, 0.20, 0.40};

struct summary {
    const struct census_subject *subject;
    const char *path;
    struct tally_shape shape;
    uint64_t tokens;
    struct ranked_expert *ranking; /* NULL if nothing was counted */
    size_t ranked_count, hottest_count;
};

static void print_text(const struct summary *summary)
{
    const struct tally_shape *shape = &summary->shape;
    if (!summary->path) {
        printf("%s is a dense model: every token uses all of it, so it needs no census.\n", summary->subject->name);
        return;
    }
    printf("Model    %s: %u layers of %u experts, %u chosen in each\n", summary->subject->name, shape->layer_count,
           shape->expert_count, shape->top_k);
    printf("File     %s\n", *summary->path ? summary->path : "none: name a folder with --state-dir");
    printf("Counted  %" PRIu64 " token%s\n\n", summary->tokens, summary->tokens == 1 ? "" : "s");
    if (!summary->ranking) {
        puts("The census is empty. `sluice run` fills it as you use the model, and --import adds one from elsewhere.");
        return;
    }
    puts("Hottest experts  Share of use");
    for (size_t i = 0; i < COUNT_OF(shares); i++)
        printf("%14.0f%%  %11.1f%%\n", 100 * shares[i],
               100 * ranking_coverage(summary->ranking, summary->ranked_count, shares[i]));
    puts("\nLayer  Expert  Share of tokens");
    for (const struct ranked_expert *hot = summary->ranking; hot < summary->ranking + summary->hottest_count; hot++)
        printf("%5u  %6u  %14.1f%%\n", hot->layer, hot->expert, 100 * hot->frequency);
}

static json_t *to_json(const struct summary *summary)
{
    json_t *coverage = json_array(), *hottest = json_array();
    for (size_t i = 0; summary->ranking && i < COUNT_OF(shares); i++)
        json_array_append_new(coverage,
                              json_pack("{sf sf}", "experts", shares[i], "use",
                                        ranking_coverage(summary->ranking, summary->ranked_count, shares[i])));
    for (size_t i = 0; i < summary->hottest_count; i++) {
        const struct ranked_expert *hot = &summary->ranking[i];
        json_array_append_new(hottest, json_pack("{si si sf}", "layer", (int)hot->layer, "expert", (int)hot->expert,
                                                 "frequency", hot->frequency));
    }
    const char *name = summary->subject->name, *path = summary->path;
    return json_pack("{so ss so si si si sI so so}", "model", json_lenient_string(name, strlen(name)), "identity",
                     identity_text(summary->subject->identity).text, "file",
                     path && *path ? json_lenient_string(path, strlen(path)) : json_null(), "layer_count",
                     (int)summary->shape.layer_count, "expert_count", (int)summary->shape.expert_count, "top_k",
                     (int)summary->shape.top_k, "tokens", (json_int_t)summary->tokens, "coverage", coverage, "hottest",
                     hottest);
}

status print_census(const struct census_subject *subject, const char *path, const struct tally *tally, bool as_json,
                    struct error *error)
{
    struct summary summary = {
        .subject = subject, .path = path, .shape = tally->shape, .tokens = path ? tally_tokens(tally) : 0};
    if (summary.tokens > 0) {
        summary.ranking = tally_ranking(tally);
        if (!summary.ranking)
            return FAIL_NO_MEMORY(error);
        summary.ranked_count = (size_t)tally->shape.layer_count * tally->shape.expert_count;
        while (summary.hottest_count < MIN(HOTTEST_LIMIT, summary.ranked_count) &&
               summary.ranking[summary.hottest_count].frequency > 0)
            summary.hottest_count++;
    }
    status result = OK;
    if (as_json)
        result = print_json(to_json(&summary), error);
    else
        print_text(&summary);
    free(summary.ranking);
    return result;
}
