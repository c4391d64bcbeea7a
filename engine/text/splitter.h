/* Cuts text into the pieces that merges never cross. Each step works on the pieces of the step before it. */
#pragma once

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "engine/text/buffer.h"

enum { SPLIT_STEP_LIMIT = 12 };

enum split_action {
    SPLIT_ISOLATE,      /* each match is a piece, and so is what lies between */
    SPLIT_KEEP_MATCHES, /* what lies between is dropped */
    SPLIT_PREFIX,       /* a piece that does not start with a space gets one */
    SPLIT_PREFIX_FIRST, /* likewise, but only at the very start of the text */
};

/* Starts zeroed, and then leaves text whole. */
struct splitter {
    struct split_step {
        enum split_action action;
        pcre2_code *pattern;
    } steps[SPLIT_STEP_LIMIT];
    size_t step_count;
};

/* `pattern` is in PCRE2's syntax, or NULL for the actions that need none. */
status splitter_add(struct splitter *splitter, enum split_action action, const char *pattern, struct error *error);
void splitter_destroy(struct splitter *splitter);

/* Receives each piece, never an empty one. A pattern makes each byte that is not UTF-8 a piece. */
typedef status piece_sink(void *context, struct span piece, struct error *error);

/* One thread's use of a splitter. Set the first three members, zero the rest, and finish it when done. */
struct splitting {
    const struct splitter *splitter;
    piece_sink *sink;
    void *context;

    bool at_start;
    pcre2_match_data *match;
    pcre2_match_context *limits;
    pcre2_jit_stack *stack;
    size_t stack_bytes;
};

/* `at_start` says that nothing came before this text. */
status splitting_run(struct splitting *splitting, struct span text, bool at_start, struct error *error);
void splitting_finish(struct splitting *splitting);
