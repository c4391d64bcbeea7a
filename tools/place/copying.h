/* Writes a part under a name of its own, reads all of it back, and only then renames it. */
#pragma once

#include "engine/part.h"

struct file_path unfinished_path(const char *folder, const char *source);

/* Removes the folder's parts of `source`, finished or not, unless they have this layout. Fails on a file of such a name
 * that sluice did not write. */
status copying_make_way(const char *folder, const char *source, const struct part_layout *layout, struct error *error);

/* Follows copying_make_way(). What is there already is kept, checked and mended. Stops at Ctrl-C, if that is held. */
status copying_run(const char *folder, const struct weight_file *source, const struct part_layout *layout,
                   struct error *error);
