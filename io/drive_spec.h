/* What follows --drive: DIR, or DIR@RATE. */
#pragma once

#include <limits.h>

#include "io/error.h"

struct drive_spec {
    char folder[PATH_MAX]; /* absolute, with links resolved, so that two names of one folder are equal */
    double bytes_per_s;    /* the cap; 0 if there is none */
};

/* A size, with "/s" or without. The caller checks the range. */
bool drive_rate_parse(const char *text, long double *bytes_per_s);

/* Text that names a folder as it stands has no rate. "~/" is the home folder. */
status drive_spec_parse(const char *text, struct drive_spec *spec, struct error *error);
