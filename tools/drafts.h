/* What the flags ask of speculation, and how it is reported. */
#pragma once

#include <jansson.h>

#include "engine/sluice.h"
#include "io/error.h"
#include "tools/arguments.h"

/* The `spec` of sluice_options. */
const char *spec_from(const struct arguments *arguments);

/* Refuses flags that contradict each other, and logs any that is skipped. */
status check_draft_flags(const struct arguments *arguments, struct error *error);

/* The drafts that steps have verified, and those of them that were right, as were all before them. */
struct tally {
    uint64_t drafted_count, accepted_count;
};

struct tally tally_between(sluice_stats before, sluice_stats after);

/* 0 if nothing was drafted. */
double acceptance_rate(struct tally tally);

/* Adds the fields `drafted_tokens`, `accepted_tokens` and `acceptance_rate` to an object, and returns that. */
json_t *json_with_tally(json_t *object, struct tally tally);

/* "ngram; 90 of 120 accepted (75.0%)" */
struct tally_text {
    char text[96];
};

struct tally_text tally_text(const sluice_model *model, struct tally tally);
