/* Measures how fast a model's files can be read. */
#pragma once

#include "io/drive.h"

/* The best rate of a few request sizes and queue depths, each tried for `seconds_each` at random places all over the
 * files, so that no cache on the way can answer. It takes up to `memory_bytes` of huge pages while it runs. */
status drive_best_rate(enum io_mode mode, const struct weight_file *files, size_t file_count, size_t memory_bytes,
                       double seconds_each, double *bytes_per_s, struct error *error);
