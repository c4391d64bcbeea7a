/* What is wrong with a model's files, gathered so that one message tells it all and ends with the cure. */
#pragma once

#include "io/error.h"

enum cure {
    CURE_FETCH,   /* the file is absent, or good as far as it goes */
    CURE_REPLACE, /* it must be deleted before it is fetched again */
    CURE_STATED,  /* fetching will not help, and the text says what will */
};

/* The trouble with one file. */
struct fault {
    enum cure cure;
    char text[1024]; /* ends a sentence that starts with the file's name: "is empty." */
};

/* Control characters, which a damaged header may put in a name, become '?'. */
void fault_set(struct fault *fault, enum cure cure, const char *format, ...) __attribute__((format(printf, 3, 4)));

/* `return FAULT(fault, cure, ...)` describes the fault and yields the status. */
#define FAULT(fault, cure, ...) (fault_set(fault, cure, __VA_ARGS__), FAILED)
#define FAULT_DAMAGED(fault, ...) FAULT(fault, CURE_REPLACE, "is damaged: " __VA_ARGS__)
#define FAULT_NO_MEMORY(fault) FAULT(fault, CURE_STATED, "does not fit in memory. Close other programs.")

/* Starts zeroed. */
struct faults {
    struct error lines;
    size_t count, unlisted_count;
    bool needs_fetch, has_unreadable;
    bool is_projector;     /* and so no model at all */
    uint64_t absent_bytes; /* what the absent files hold together, if that is known */
    /* Optional: hears of each fault as it is added. Calls never overlap. */
    void (*listen)(void *context, const char *path, const struct fault *fault);
    void *listener;
};

void faults_add(struct faults *faults, const char *path, const struct fault *fault);

/* OK if there are none. The files lie in `folder`, an absolute path. `file` is the name by which `sluice pull` would
 * pick the model out of that folder, or NULL if the folder is the model. */
status faults_report(const struct faults *faults, const char *folder, const char *file, struct error *error);

/* The message for a lone file. */
status fault_report(const struct fault *fault, const char *path, struct error *error);
