#include "tools/serve/dialects/seal.h"

#include <limits.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>

/* "sluice-1:" in base64, which the text follows in base64 too. */
static const char mark[] = "c2x1aWNlLTE6";
enum { MARK_SIZE = sizeof mark - 1 };

json_t *seal(const char *bytes, size_t size)
{
    char *text = size < INT_MAX / 2 ? malloc(sizeof mark + (size + 2) / 3 * 4) : NULL;
    if (!text)
        return NULL;
    EVP_EncodeBlock((unsigned char *)stpcpy(text, mark), (const unsigned char *)bytes, (int)size);
    json_t *sealed = json_string(text);
    free(text);
    return sealed;
}

json_t *unseal(const json_t *sealed)
{
    const char *text = json_string_value(sealed);
    size_t size = json_string_length(sealed);
    char *bytes = size > MARK_SIZE && size < INT_MAX && memcmp(text, mark, MARK_SIZE) == 0 ? malloc(size) : NULL;
    if (!bytes)
        return NULL;
    int count = EVP_DecodeBlock((unsigned char *)bytes, (const unsigned char *)text + MARK_SIZE, (int)size - MARK_SIZE);
    count -= (text[size - 1] == '=') + (text[size - 2] == '=');
    json_t *opened = count > 0 ? json_stringn(bytes, (size_t)count) : NULL;
    free(bytes);
    return opened;
}
