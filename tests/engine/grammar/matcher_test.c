#include "tests/engine/grammar/samples.h"

static rule literal(struct trial *trial, const char *text)
{
    return grammar_literal(trial->grammar, span_of(text));
}

static bool takes(struct trial *trial, const char *text)
{
    return matcher_accept(trial->matcher, span_of(requote(text).text));
}

static void assert_forces(struct trial *trial, const char *text)
{
    struct span forced = matcher_forced(trial->matcher);
    cr_assert(forced.size == strlen(text) && memcmp(forced.bytes, requote(text).text, forced.size) == 0,
              "it forces %.*s, not %s", SPAN_SHOWN(forced), text);
}

Test(matcher, forces_all_that_the_schema_fixes)
{
    struct trial trial = trial_open();
    trial_start(&trial, rule_of(&trial, sample_json("{'properties': {'name': {'type': 'string'}, 'unit': {'enum': "
                                                    "['celsius', 'kelvin']}}, 'required': ['name', 'unit']}")));
    assert_forces(&trial, "{'name': '");
    cr_assert(takes(&trial, "{'name': 'x"));
    assert_forces(&trial, "");
    cr_assert(takes(&trial, "'"));
    assert_forces(&trial, ", 'unit': '");
    cr_assert(!takes(&trial, ", 'unit': 'f") && takes(&trial, ", 'unit': 'k"));
    assert_forces(&trial, "elvin'}");
    cr_assert(!matcher_is_finished(trial.matcher) && takes(&trial, "elvin'}") && matcher_is_finished(trial.matcher));
    trial_close(&trial);
}

Test(matcher, a_text_that_may_end_is_neither_forced_on_nor_finished)
{
    struct trial trial = trial_open();
    trial_start(&trial, grammar_repeat(trial.grammar, literal(&trial, "ab"), 1, 2));
    cr_assert(!allows(&trial, END_TOKEN) && takes(&trial, "ab") && allows(&trial, END_TOKEN));
    assert_forces(&trial, "");
    cr_assert(!matcher_is_finished(trial.matcher) && takes(&trial, "ab") && matcher_is_finished(trial.matcher));
    trial_close(&trial);
}

Test(matcher, a_repeat_of_what_may_be_empty_comes_to_an_end)
{
    struct trial trial = trial_open();
    rule maybe = grammar_repeat(trial.grammar, literal(&trial, "a"), 0, 1);
    cr_assert(fits(&trial, grammar_repeat(trial.grammar, maybe, 0, UNBOUNDED), "aaa"));
    cr_assert(fits(&trial, grammar_repeat(trial.grammar, maybe, 2, 1000000000), "aaa"));
    trial_close(&trial);
}

Test(matcher, free_text_stops_at_the_first_end)
{
    struct trial trial = trial_open();
    rule start = grammar_text_through(trial.grammar, span_of("aab｜"));
    cr_assert(fits(&trial, start, "aab｜") && fits(&trial, start, "é\naab｝aaab｜"));
    cr_assert(!fits(&trial, start, "aab") && !fits(&trial, start, "aab｜aab｜") && !fits(&trial, start, "\xe2 aab｜"));
    trial_close(&trial);
}

Test(matcher, control_tokens_come_only_where_they_are_spelled)
{
    struct trial trial = trial_open();
    rule string = rule_of(&trial, sample_json("{'type': 'string'}"));
    rule rest = grammar_text_through(trial.grammar, span_of("</call>"));
    trial_start(&trial, grammar_sequence(trial.grammar, RULES(literal(&trial, "\n<call>"), string, rest)));
    cr_assert(!allows(&trial, OPEN_TOKEN) && takes(&trial, "\n") && allows(&trial, OPEN_TOKEN));
    cr_assert(takes(&trial, "<call>'") && !allows(&trial, OPEN_TOKEN) && !allows(&trial, CLOSE_TOKEN));
    cr_assert(takes(&trial, "'<") && !allows(&trial, OPEN_TOKEN) && allows(&trial, CLOSE_TOKEN));
    cr_assert(!allows(&trial, END_TOKEN) && takes(&trial, "\xc3") && !allows(&trial, CLOSE_TOKEN));
    trial_close(&trial);
}

Test(matcher, a_token_stays_even_if_the_caller_banned_all_that_fit)
{
    struct trial trial = trial_open();
    trial_start(&trial, literal(&trial, "x"));
    struct mask mask = {.logits['x'] = -INFINITY};
    matcher_mask(trial.matcher, mask.logits);
    cr_assert(isfinite(mask.logits['x']) && !isfinite(mask.logits['y']));
    trial_close(&trial);
}

Test(matcher, a_grammar_without_texts_is_refused)
{
    struct error error;
    struct trial trial = trial_open();
    rule start = grammar_sequence(trial.grammar, RULES(literal(&trial, "a"), grammar_choice(trial.grammar, NULL, 0)));
    cr_assert(matcher_create(trial.grammar, start, trial.tree, &trial.matcher, &error) == MISUSED);
    trial_close(&trial);
}

Test(matcher, nesting_stops_where_it_can_still_be_closed)
{
    static const struct {
        const char *schema, *opening, *core, *closing;
        int depth;
    } cases[] = {{"true", "[", "1", "]", 32},
                 {tree_schema, "{'name': '', 'children': [", "", "]}", 16},
                 {sum_schema, "{'a': ", "1", ", 'op': '+'}", 32}};
    struct trial trial = trial_open();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        trial_start(&trial, rule_of(&trial, sample_json(cases[i].schema)));
        int depth = 0;
        while (depth < 100 && takes(&trial, cases[i].opening))
            depth++;
        cr_assert_eq(depth, cases[i].depth);
        cr_assert(takes(&trial, cases[i].core));
        while (depth--)
            cr_assert(takes(&trial, cases[i].closing));
        cr_assert(matcher_is_finished(trial.matcher));
    }
    trial_close(&trial);
}

Test(matcher, counts_stay_exact_while_old_states_are_forgotten)
{
    enum { LENGTH = 6000, LONG_PIECE = 26 };
    struct trial trial = trial_open();
    int32_t alphabet = (int32_t)tokenizer_size(trial.tokenizer) - 1;
    trial_start(&trial, rule_of(&trial, json_pack("{s{si}}", "items", "maxLength", LENGTH)));
    cr_assert(takes(&trial, "['"));
    for (int left = LENGTH; left > 0; left--)
        if (allows(&trial, alphabet) != (left >= LONG_PIECE) || !takes(&trial, "é"))
            cr_assert_fail("with %d characters left", left);
    cr_assert(!takes(&trial, "é") && takes(&trial, "']") && matcher_is_finished(trial.matcher));
    trial_close(&trial);
}

/* Picks an allowed token, favouring those that close things. */
static int32_t pick(const struct trial *trial, const struct mask *mask, uint64_t *seed)
{
    int32_t best = -1;
    uint64_t best_score = 0;
    for (int32_t token = 0; token < TOKEN_COUNT; token++) {
        struct span piece = tokenizer_piece(trial->tokenizer, token);
        bool closes = piece.size && piece.bytes[0] && strchr("\"]}", piece.bytes[0]);
        uint64_t score = 1 + scramble(++*seed) % (closes ? 1050 : 1000);
        if (mask->logits[token] == 0 && score > best_score) {
            best = token;
            best_score = score;
        }
    }
    cr_assert(best >= 0);
    return best;
}

/* Sees for each ordinary token whether a second matcher takes it after `text`. */
static void assert_mask_is_exact(const struct trial *trial, rule start, struct span text, const struct mask *mask)
{
    struct trial twin = *trial;
    twin.matcher = NULL;
    bool moved = true;
    for (int32_t token = 0; token < TOKEN_COUNT; token++) {
        if (tokenizer_is_control(trial->tokenizer, token))
            continue;
        if (moved) {
            trial_start(&twin, start);
            matcher_accept(twin.matcher, text);
        }
        struct span piece = tokenizer_piece(trial->tokenizer, token);
        moved = piece.size && matcher_accept(twin.matcher, piece);
        if (moved != (mask->logits[token] == 0))
            cr_assert_fail("token %d after %.*s", token, SPAN_SHOWN(text));
    }
    matcher_free(twin.matcher);
}

/* The caller owns the result. */
static json_t *walk(struct trial *trial, rule start, uint64_t seed, bool checks_masks)
{
    struct error error;
    struct buffer text = {0};
    trial_start(trial, start);
    for (;;) {
        struct mask mask = mask_of(trial);
        if (checks_masks && text.size < 40)
            assert_mask_is_exact(trial, start, buffer_span(&text), &mask);
        int32_t token = pick(trial, &mask, &seed);
        if (token == END_TOKEN)
            break;
        struct span piece = tokenizer_piece(trial->tokenizer, token);
        ASSERT_OK(buffer_append(&text, piece.bytes, piece.size, &error));
        cr_assert(matcher_accept(trial->matcher, piece) && text.size < 100000);
    }
    json_t *value = json_loadb(text.bytes, text.size, JSON_DECODE_ANY, NULL);
    cr_assert(value != NULL, "not JSON: %.*s", (int)text.size, text.bytes);
    free(text.bytes);
    return value;
}

Test(matcher, the_mask_allows_just_the_tokens_that_it_would_accept)
{
    const char *const schemas[] = {"{'type': 'object'}", tree_schema, sum_schema, "{'items': {'format': 'date-time'}}"};
    struct trial trial = trial_open();
    for (size_t i = 0; i < 3 * COUNT_OF(schemas); i++)
        json_decref(walk(&trial, rule_of(&trial, sample_json(schemas[i % COUNT_OF(schemas)])), scramble(i), true));
    trial_close(&trial);
}

/* Returns the number of nodes. */
static size_t check_tree(const json_t *node)
{
    const json_t *name = json_object_get(node, "name"), *size = json_object_get(node, "size");
    const json_t *children = json_object_get(node, "children");
    size_t characters = 0, count = 1;
    for (size_t i = 0; i < json_string_length(name); i++)
        characters += (json_string_value(name)[i] & 0xc0) != 0x80;
    cr_assert(json_is_string(name) && characters <= 5 && (!size || json_is_number(size) || json_is_null(size)));
    cr_assert(json_object_size(node) == 1U + (size != NULL) + json_is_array(children));
    for (size_t i = 0; i < json_array_size(children); i++)
        count += check_tree(json_array_get(children, i));
    return count;
}

Test(matcher, random_walks_end_in_json_that_fits)
{
    enum { WALK_COUNT = 200 };
    struct trial trial = trial_open();
    rule any = rule_of(&trial, NULL), tree = rule_of(&trial, sample_json(tree_schema));
    size_t node_count = 0;
    for (uint64_t i = 0; i < WALK_COUNT; i++) {
        json_decref(walk(&trial, any, scramble(i), false));
        json_t *value = walk(&trial, tree, scramble(i), false);
        node_count += check_tree(value);
        json_decref(value);
    }
    cr_assert(node_count > WALK_COUNT, "no walk went into the recursion");
    trial_close(&trial);
}
