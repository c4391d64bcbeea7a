#include <math.h>
#include <stdlib.h>

#include "engine/text/grammar/automaton.h"
#include "engine/text/grammar/token_tree.h"

enum { FORCED_LIMIT = 4096 };

struct matcher {
    const struct token_tree *tree;
    struct automaton automaton;
    state *path;      /* the present state, then those of the bytes being tried */
    bool *is_allowed; /* for each place in the tree */
    state mask_state; /* what `is_allowed` is for; a long string stays in one state */
    char forced[FORCED_LIMIT];
};

status matcher_create(const struct grammar *grammar, rule start, const struct token_tree *tree,
                      struct matcher **matcher, struct error *error)
{
    *matcher = NULL;
    if (grammar->failed)
        return FAIL_NO_MEMORY(error);
    if (start == NO_TEXT)
        return MISUSE(error, "No text can meet the constraints on the output. Loosen them.");
    struct matcher *made = calloc(1, sizeof *made);
    if (!made)
        return FAIL_NO_MEMORY(error);
    made->tree = tree;
    made->path = calloc(tree->longest_piece + 2, sizeof *made->path);
    made->is_allowed = calloc(tree->place_count, sizeof *made->is_allowed);
    if (made->path && made->is_allowed)
        made->path[0] = automaton_start(&made->automaton, grammar, start);
    if (!made->path || made->path[0] == DEAD_STATE) {
        matcher_free(made);
        return FAIL_NO_MEMORY(error);
    }
    *matcher = made;
    return OK;
}

void matcher_free(struct matcher *matcher)
{
    if (!matcher)
        return;
    automaton_destroy(&matcher->automaton);
    free(matcher->path);
    free(matcher->is_allowed);
    free(matcher);
}

static const struct state_facts *facts_at(const struct matcher *matcher, size_t depth)
{
    return &matcher->automaton.facts[matcher->path[depth]];
}

static state explore(struct matcher *matcher, size_t depth, uint8_t byte)
{
    bool forgot = false;
    state next = automaton_explore(&matcher->automaton, matcher->path, depth + 1, byte, &forgot);
    if (forgot)
        matcher->mask_state = DEAD_STATE;
    return next;
}

static inline state step(struct matcher *matcher, size_t depth, uint8_t byte)
{
    state next = facts_at(matcher, depth)->next[byte];
    return next == UNKNOWN_STATE ? explore(matcher, depth, byte) : next;
}

/* Leaves the state after the bytes second in the path. */
static bool try_bytes(struct matcher *matcher, struct span bytes)
{
    matcher->path[1] = matcher->path[0];
    for (size_t i = 0; i < bytes.size && matcher->path[1] != DEAD_STATE; i++)
        matcher->path[1] = step(matcher, 1, bytes.bytes[i]);
    return matcher->path[1] != DEAD_STATE;
}

bool matcher_accept(struct matcher *matcher, struct span bytes)
{
    if (!try_bytes(matcher, bytes))
        return false;
    matcher->path[0] = matcher->path[1];
    return true;
}

struct span matcher_forced(struct matcher *matcher)
{
    size_t size = 0;
    matcher->path[1] = matcher->path[0];
    while (size < FORCED_LIMIT && !facts_at(matcher, 1)->is_complete && facts_at(matcher, 1)->only_byte >= 0) {
        matcher->forced[size] = (char)facts_at(matcher, 1)->only_byte;
        matcher->path[1] = step(matcher, 1, matcher->forced[size++]);
    }
    return (struct span){matcher->forced, size};
}

bool matcher_is_finished(const struct matcher *matcher)
{
    return facts_at(matcher, 0)->is_complete && !facts_at(matcher, 0)->stack_count;
}

static void allow_ordinary_tokens(struct matcher *matcher)
{
    const struct tree_node *nodes = matcher->tree->nodes;
    uint32_t node_count = matcher->tree->node_count;
    memset(matcher->is_allowed, false, node_count);
    for (uint32_t i = 0; i < node_count;) {
        state next = step(matcher, nodes[i].depth, nodes[i].byte);
        if (next == DEAD_STATE) {
            i = nodes[i].after;
        } else {
            matcher->path[nodes[i].depth + 1] = next;
            matcher->is_allowed[i++] = true;
        }
    }
}

static bool allows_special(struct matcher *matcher, int32_t token)
{
    if (tokenizer_is_end(matcher->tree->tokenizer, token))
        return facts_at(matcher, 0)->is_complete;
    struct span piece = tokenizer_piece(matcher->tree->tokenizer, token);
    return piece.size && automaton_spells(&matcher->automaton, matcher->path[0], piece) && try_bytes(matcher, piece);
}

/* The token to keep when none has a chance: one that is allowed or, if the vocabulary lacks the bytes, an end. */
static uint32_t last_resort(const struct matcher *matcher)
{
    const struct token_tree *tree = matcher->tree;
    uint32_t end = 0;
    for (uint32_t token = 0; token < tree->token_count; token++) {
        if (matcher->is_allowed[tree->places[token]])
            return token;
        if (tokenizer_is_end(tree->tokenizer, token))
            end = token;
    }
    return end;
}

void matcher_mask(struct matcher *matcher, float *logits)
{
    const struct token_tree *tree = matcher->tree;
    if (matcher->mask_state != matcher->path[0]) {
        allow_ordinary_tokens(matcher);
        for (uint32_t i = 0; i < tree->special.count; i++)
            matcher->is_allowed[tree->node_count + i] = allows_special(matcher, tree->special.ids[i]);
        matcher->mask_state = matcher->path[0];
    }
    bool any_stays = false;
    for (uint32_t token = 0; token < tree->token_count; token++) {
        if (!matcher->is_allowed[tree->places[token]])
            logits[token] = -INFINITY;
        else
            any_stays |= logits[token] != -INFINITY;
    }
    if (!any_stays)
        logits[last_resort(matcher)] = 0;
}
