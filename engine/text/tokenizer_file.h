/* Parses a tokenizer.json. Nearly all of it is two lists, whose million strings would cost seconds and hundreds of
 * megabytes as a tree. They are read where they lie in the text, and only the rest becomes a tree. */
#pragma once

#include <jansson.h>

#include "engine/text/buffer.h"

struct listed_token {
    struct span spelling;
    int32_t id; /* negative if the file has something there that is no id */
};

/* Written as a pair, or else as one text, which is then `left`, with NULL for the bytes of `right`. What should be a
 * text and is none is empty. */
struct listed_merge {
    struct span left, right;
};

struct tokenizer_file {
    json_t *root; /* in which the object model.vocab and the list model.merges are empty */
    struct listed_token *tokens;
    struct listed_merge *merges;
    size_t token_count, merge_count;
    char *text;
};

/* Accepts and refuses files as json_read() does. Free the file after a failure too. */
status tokenizer_file_read(const char *path, struct tokenizer_file *file, struct error *error);
void tokenizer_file_free(struct tokenizer_file *file);
