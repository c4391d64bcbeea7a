/* The files of a repository's main branch. */
#pragma once

#include "tools/pull/hub.h"

enum { GIT_SHA1_DIGITS = 40, SHA256_DIGITS = 64 };

struct remote_file {
    char *path; /* relative, and never leading out of its folder */
    uint64_t size;
    char checksum[SHA256_DIGITS + 1]; /* SHA-256, or git's SHA-1 of a blob; empty if the hub withholds it */
    bool chosen;
};

struct repository {
    const char *name;          /* OWNER/NAME */
    struct remote_file *files; /* sorted by path */
    size_t count;
};

/* `repo` must outlive the result. Free it even if this fails. */
status repository_list(struct hub *hub, const char *repo, struct repository *repository, struct error *error);
void repository_free(struct repository *repository);

/* Whether `text` is spelt like one of the two checksums. */
bool is_checksum(const char *text);
