/* A deterministic automaton for a rule, built as far as it is walked.
 *
 * One reading of the text so far is a stack of unfinished rules. A state is a set of such stacks, and remembers where
 * each byte led from it. Nesting and counts make the states endless in number, so the owner forgets them at times. */
#pragma once

#include "engine/text/grammar/rules.h"

typedef uint32_t state;

enum { DEAD_STATE = 0, NO_BYTE = -1, SEVERAL_BYTES = -2 };
#define UNKNOWN_STATE UINT32_MAX

struct state_facts {
    state next[256];                   /* UNKNOWN_STATE until tried */
    uint32_t first_stack, stack_count; /* in `ready` */
    int only_byte;                     /* that may come next, or NO_BYTE or SEVERAL_BYTES */
    bool is_complete;
};

struct automaton {
    const struct grammar *grammar;
    struct interner frames;    /* a stack is the id of its top frame; the note is the last visit */
    struct interner kernels;   /* for each state, the stacks that the last byte left */
    struct state_facts *facts; /* for each state */
    uint32_t facts_capacity;
    struct id_list ready; /* for each state, its stacks unfolded until the top of each takes a byte */
    struct id_list kernel, pending;
    uint32_t visit;
    size_t kept_bytes; /* when it last forgot */
};

/* Returns the first state, which is dead if memory is short. Destroy the automaton either way. */
state automaton_start(struct automaton *automaton, const struct grammar *grammar, rule start);
void automaton_destroy(struct automaton *automaton);

/* Works out, and remembers, where a byte leads from the last state of `path`. It may forget all other states to make
 * room: then it renumbers those of the path, and sets `*forgot`. If memory is short, the byte leads nowhere. */
state automaton_explore(struct automaton *automaton, state *path, size_t count, uint8_t byte, bool *forgot);

/* Whether a literal, or the end of a free text, can go on with all of `text`. */
bool automaton_spells(const struct automaton *automaton, state from, struct span text);
