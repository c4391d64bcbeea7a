/* Quantizes a model's trunk into its file. */
#pragma once

#include "engine/model.h"

/* Goes on from where `header` stands, and notes the progress in the file's own every few seconds and on stopping. On
 * success all is on the drive. The watcher is told the file's bytes. */
status trunk_fill(const sluice_model *model, int fd, struct trunk_header *header, sluice_watcher watcher,
                  struct error *error);
