/* A file's checksum, computed as the hub computes it. */
#pragma once

#include <openssl/evp.h>

#include "tools/pull/listing.h"

struct digest {
    const struct remote_file *file;
    EVP_MD_CTX *context;
};

/* Starts, or starts again, a digest that was zeroed but for its file. Free it even if this fails. */
status digest_begin(struct digest *digest, struct error *error);
void digest_free(struct digest *digest);

void digest_add(struct digest *digest, const void *bytes, size_t size);

/* Adds the first `size` bytes of a file, with progress, leaving them out of the page cache. */
status digest_add_file(struct digest *digest, int fd, const char *path, uint64_t size, struct error *error);

/* Ends the digest. Anything matches a file that has no published checksum. */
bool digest_matches(struct digest *digest);
