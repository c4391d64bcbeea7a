/* Reads a prefix from the shelf with a few threads, so that the drive works while they check and copy. */
#pragma once

#include "engine/prefixes/shelf.h"

/* Fills the table's blocks from index `first` on. The table is as long as a start of the tokens that shelf_use() found,
 * and `last` is the key of its last block, if that is not whole. It is cut short at the first that cannot be read. Call
 * from the leader. */
void fetch_blocks(struct shelf *shelf, struct ferry *ferry, const int32_t *tokens, struct key last, uint32_t first,
                  struct kv_table *table);

/* Returns whether the state now has that snapshot. Call from the leader. */
bool fetch_snapshot(struct shelf *shelf, struct ferry *ferry, struct snapshot_name name, struct local_state *state);
