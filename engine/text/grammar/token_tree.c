#include "engine/text/grammar/token_tree.h"

#include <stdlib.h>

struct piece {
    struct span text; /* first, for compare_spans() */
    uint32_t token;
};

/* Returns the number of ordinary tokens. */
static size_t sort_pieces(struct token_tree *tree, struct piece *pieces)
{
    size_t count = 0;
    for (uint32_t token = 0; token < tree->token_count; token++) {
        struct span text = tokenizer_piece(tree->tokenizer, token);
        if (tokenizer_is_control(tree->tokenizer, token) || tokenizer_is_end(tree->tokenizer, token))
            id_list_add(&tree->special, token);
        else if (text.size)
            pieces[count++] = (struct piece){text, token};
    }
    qsort(pieces, count, sizeof *pieces, compare_spans);
    return count;
}

static size_t shared_with_previous(const struct piece *pieces, size_t i)
{
    return i ? shared_start_size(pieces[i - 1].text, pieces[i].text) : 0;
}

static void lay_out(struct token_tree *tree, const struct piece *pieces, size_t count)
{
    uint32_t next = 0;
    for (size_t i = 0; i < count; i++) {
        for (size_t depth = shared_with_previous(pieces, i); depth < pieces[i].text.size; depth++)
            tree->nodes[next++] = (struct tree_node){.depth = depth, .byte = pieces[i].text.bytes[depth]};
        tree->places[pieces[i].token] = next - 1;
    }
    for (uint32_t i = next; i-- > 0;) {
        uint32_t after = i + 1;
        while (after < next && tree->nodes[after].depth > tree->nodes[i].depth)
            after = tree->nodes[after].after;
        tree->nodes[i].after = after;
    }
}

static bool build(struct token_tree *tree, struct piece *pieces)
{
    size_t count = sort_pieces(tree, pieces);
    for (size_t i = 0; i < count; i++) {
        tree->node_count += pieces[i].text.size - shared_with_previous(pieces, i);
        tree->longest_piece = MAX(tree->longest_piece, pieces[i].text.size);
    }
    tree->place_count = tree->node_count + tree->special.count + 1;
    tree->nodes = calloc(tree->node_count + 1, sizeof *tree->nodes);
    tree->places = calloc(tree->token_count + 1, sizeof *tree->places);
    if (!tree->nodes || !tree->places || tree->special.failed)
        return false;
    for (uint32_t token = 0; token < tree->token_count; token++)
        tree->places[token] = tree->place_count - 1;
    for (uint32_t i = 0; i < tree->special.count; i++)
        tree->places[tree->special.ids[i]] = tree->node_count + i;
    lay_out(tree, pieces, count);
    return true;
}

status token_tree_create(const struct tokenizer *tokenizer, uint32_t token_count, struct token_tree **tree,
                         struct error *error)
{
    *tree = malloc(sizeof **tree);
    if (!*tree)
        return FAIL_NO_MEMORY(error);
    **tree = (struct token_tree){.tokenizer = tokenizer, .token_count = token_count};
    struct piece *pieces = calloc(token_count + 1, sizeof *pieces);
    bool is_built = pieces && build(*tree, pieces);
    free(pieces);
    if (is_built)
        return OK;
    token_tree_free(*tree);
    *tree = NULL;
    return FAIL_NO_MEMORY(error);
}

void token_tree_free(struct token_tree *tree)
{
    if (!tree)
        return;
    free(tree->nodes);
    free(tree->places);
    free(tree->special.ids);
    free(tree);
}
