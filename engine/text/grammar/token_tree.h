/* The trie of a vocabulary, laid out depth first so that a walk reads it from start to end. */
#pragma once

#include "engine/text/grammar/rules.h"

struct tree_node {
    uint32_t after; /* the first node that is not below this one */
    uint16_t depth; /* the number of bytes before this one */
    uint8_t byte;
};

/* Every token has a place. That of an ordinary token is the node where it ends. The places after the nodes are those
 * of `special`, and the last is for tokens without text. */
struct token_tree {
    const struct tokenizer *tokenizer;
    struct tree_node *nodes;
    uint32_t *places;
    struct id_list special; /* control and end tokens */
    uint32_t node_count, place_count, token_count;
    uint32_t longest_piece;
};
