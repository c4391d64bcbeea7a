/* What the commands make of fake cards. They run within this process, which alone has those. */
#include <criterion/criterion.h>
#include <stdio.h>

#include "tests/support/fake_card.h"
#include "tests/support/models.h"
#include "tools/parse.h"

TestSuite(commands, .init = fake_cards_reset);

/* Returns what the command prints. */
static json_t *obey(status (*command)(const struct arguments *, struct error *), const char *const *words)
{
    struct error error;
    enum request request;
    struct arguments arguments;
    struct path out = scratch_path("out.json");
    ASSERT_OK(parse_command_line(words, &request, &arguments, &error));
    cr_assert(freopen(out.text, "w", stdout));
    ASSERT_OK(command(&arguments, &error));
    fflush(stdout);
    return json_load_file(out.text, 0, NULL);
}

#define OBEY(command, ...)                                                                                    \
    obey(command##_command, (const char *[]){#command, synth_model("qwen3moe", "Q4_K", "model.gguf", 1).text, \
                                             "--json", "--state-dir", scratch_path("state").text, __VA_ARGS__, NULL})

static double number_at(const json_t *list, size_t index, const char *field)
{
    const json_t *number = json_object_get(json_array_get(list, index), field);
    cr_assert(json_is_number(number), "There is no %s in item %zu", field, index);
    return json_number_value(number);
}

Test(commands, plan_lists_each_card)
{
    json_t *plan = OBEY(plan, "--gpu", "0,1", "--vram", "64M");
    const json_t *cards = json_object_get(plan, "cards");
    cr_assert(number_at(cards, 0, "pinned_trunk_bytes") > 0 && number_at(cards, 1, "pinned_trunk_bytes") == 0);
    cr_assert(number_at(cards, 1, "cache_bytes") > 0 && number_at(cards, 1, "planned_bytes") <= 64 * MIB);
    json_decref(plan);
}

Test(commands, bench_tells_how_the_work_was_shared)
{
    json_t *reports =
        json_pack("[o]", OBEY(bench, "--gpu", "0", "--cache", "30%", "-n", "8", "--warmup", "0", "--prefill", "64"));
    cr_assert(number_at(reports, 0, "prefill_sent_bytes") > 0 && number_at(reports, 0, "sent_bytes_per_token") > 0);
    cr_assert_gt(number_at(reports, 0, "cpu_expert_bytes_per_token"), 0);
    json_decref(reports);
}

Test(commands, sweep_varies_the_cards_cache)
{
    json_t *sweep = OBEY(sweep, "--gpu", "0", "--cache", "100%", "--vram-caches", "0,50%,100%", "--sizes", "0", "-n",
                         "6", "--time", "1000", "--out", scratch_path("sweep").text);
    const json_t *series = json_object_get(sweep, "series");
    double hit_rates[3];
    for (size_t s = 0; s < COUNT_OF(hit_rates); s++) {
        cr_assert_eq(number_at(series, s, "vram_cache_share"), 0.5 * (double)s);
        hit_rates[s] = number_at(json_object_get(json_array_get(series, s), "measured"), 0, "hit_rate");
    }
    cr_assert(hit_rates[0] == 0 && hit_rates[1] > 0 && hit_rates[1] < 1 && hit_rates[2] == 1);
    json_decref(sweep);
}
