#include "tools/pull/digest.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "tools/interrupt.h"
#include "tools/progress.h"

status digest_begin(struct digest *digest, struct error *error)
{
    bool is_git_blob = strlen(digest->file->checksum) == GIT_SHA1_DIGITS;
    if (!digest->context)
        digest->context = EVP_MD_CTX_new();
    if (!digest->context || !EVP_DigestInit_ex(digest->context, is_git_blob ? EVP_sha1() : EVP_sha256(), NULL))
        return FAIL(error, "OpenSSL cannot compute the checksum of %s. Check its configuration.", digest->file->path);
    if (is_git_blob) {
        char header[32];
        digest_add(digest, header, (size_t)snprintf(header, sizeof header, "blob %" PRIu64, digest->file->size) + 1);
    }
    return OK;
}

void digest_free(struct digest *digest)
{
    EVP_MD_CTX_free(digest->context);
}

void digest_add(struct digest *digest, const void *bytes, size_t size)
{
    EVP_DigestUpdate(digest->context, bytes, size);
}

status digest_add_file(struct digest *digest, int fd, const char *path, uint64_t size, struct error *error)
{
    struct progress progress = progress_begin("Checking", PROGRESS_BYTES, 0);
    status result = OK;
    char buffer[256 * KIB];
    for (uint64_t done = 0; done < size && (result = interrupt_check(error)) == OK;) {
        ssize_t got = pread(fd, buffer, MIN(sizeof buffer, size - done), (off_t)done);
        if (got <= 0) {
            result = FAIL(error, "Cannot read %s: %s. Check the drive, or delete the file to fetch it afresh.", path,
                          got < 0 ? strerror(errno) : "it has shrunk");
            break;
        }
        digest_add(digest, buffer, (size_t)got);
        done += (uint64_t)got;
        if (done % (16 * MIB) == 0 || done == size)
            posix_fadvise(fd, 0, (off_t)done, POSIX_FADV_DONTNEED);
        progress_update(&progress, done, size);
    }
    progress_end(&progress);
    return result;
}

bool digest_matches(struct digest *digest)
{
    unsigned char sum[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    char text[2 * EVP_MAX_MD_SIZE + 1] = "";
    EVP_DigestFinal_ex(digest->context, sum, &size);
    for (size_t i = 0; i < size; i++)
        snprintf(text + 2 * i, 3, "%02x", sum[i]);
    return !digest->file->checksum[0] || strcmp(text, digest->file->checksum) == 0;
}
