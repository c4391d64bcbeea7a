/* Sees to it that the file of a model's quantized trunk is there, whole. Processes that share a folder take turns. */
#pragma once

#include "engine/model.h"

/* Whether it is there already. `header` has all but its last two fields, and then gets those. */
status trunk_find(const sluice_model *model, struct trunk_header *header, bool *is_whole, struct error *error);

/* Takes the lock on making it, which the caller closes. The watcher can end the wait. */
status trunk_lock(const sluice_model *model, sluice_watcher watcher, int *lock, struct error *error);

/* Under the lock: makes it, or finishes what was begun. Whatever has its name is replaced. */
status trunk_make(const sluice_model *model, struct trunk_header *header, sluice_watcher watcher, struct error *error);
