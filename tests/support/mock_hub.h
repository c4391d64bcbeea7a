/* Pulls from a stand-in for Hugging Face (mock_hub.py), which serves one repository: acme/model. */
#pragma once

#include "tests/support/scratch.h"

/* Starts it for the rest of the test, and points HF_ENDPOINT at it and HOME into the scratch folder. */
void mock_hub_start(void);

/* Adds a file of seeded bytes. */
void mock_hub_add(const char *path, size_t size);

/* Writes one of the settings that mock_hub.py lists. */
void mock_hub_set(const char *name, const char *text);

/* The start of that file's bytes, or more like them, as the scratch file `name`. */
struct path mock_hub_copy(const char *path, size_t size, const char *name);

/* Whether the scratch file `name` equals that file. */
bool mock_hub_matches(const char *path, const char *name);

/* "blobs/CHECKSUM", where a Hugging Face cache would keep that file. */
struct path mock_hub_blob_name(const char *path);

/* The lines of the file `requests`, and the sum of those of `sent`. */
struct requests {
    char text[1 << 16];
};

struct requests mock_hub_requests(void);
uint64_t mock_hub_sent_bytes(void);

struct pulled {
    status result;
    struct error error;
    char out[PATH_MAX], log[8192];
    char requests[8192]; /* lines such as "store token=none /bytes/m.gguf bytes=100-" */
};

/* PULL("acme/model", "a", "b") pulls with little patience, --to those scratch folders. */
#define PULL(...) mock_hub_pull((const char *[]){__VA_ARGS__, NULL})
struct pulled mock_hub_pull(const char *const *words);

#define ASSERT_PULLED(pulled) cr_assert((pulled).result == OK, "%s", (pulled).error.message)
#define ASSERT_REFUSED(pulled, part)               \
    do {                                           \
        cr_assert_eq((pulled).result, FAILED);     \
        ASSERT_SAYS((pulled).error.message, part); \
    } while (0)

/* -1 if there is no such scratch file. */
int64_t scratch_size(const char *name);
