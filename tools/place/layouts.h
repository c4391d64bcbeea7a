/* The parts that hold some of a model's experts. */
#pragma once

#include "cache/pages.h"
#include "engine/format/checkpoint.h"
#include "engine/part.h"

/* Lays out one for each of the files, with the experts whose `holders` ([layer][expert]) have that bit. The caller
 * frees their ranges, after a failure too. */
status lay_out_parts(const struct page_table *table, const uint32_t *holders, unsigned bit,
                     const struct checkpoint *files, uint64_t identity, struct part_layout *layouts,
                     struct error *error);
