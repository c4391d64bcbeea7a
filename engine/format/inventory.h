/* Every model in the stores, whole or not, each once. Only folders and Ollama's manifests are read. */
#pragma once

#include "engine/format/pool.h"
#include "engine/format/stores.h"
#include "io/error.h"

struct holding {
    const char *name; /* that locate() takes to this model; its path, if no name does */
    const char *path;
    const char *tool;   /* whose store has it */
    uint64_t bytes;     /* of the weights that are here */
    bool is_only_begun; /* Hugging Face has a part of some file, and has not yet given it a name */
    uint64_t identity;  /* of its files, by whatever way they are reached */
};

/* Starts zeroed. */
struct inventory {
    struct holding *holdings; /* in the order of the stores */
    size_t count;
    bool out_of_memory;
    struct pool pool;
};

/* Release it after a failure too. */
status inventory_take(struct inventory *inventory, struct error *error);
void inventory_release(struct inventory *inventory);
