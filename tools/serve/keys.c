#include "tools/serve/keys.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <stdlib.h>
#include <string.h>

#include "io/text_file.h"

/* Digests are of one length, so comparing them hides a key's length too. */
struct digest {
    unsigned char bytes[SHA256_DIGEST_LENGTH];
};

/* Of the text less the blanks around it. Returns false if nothing else is there. */
static bool digest_of(const char *text, size_t size, struct digest *digest)
{
    for (; size > 0 && (*text == ' ' || *text == '\t'); size--)
        text++;
    while (size > 0 && (text[size - 1] == ' ' || text[size - 1] == '\t'))
        size--;
    return size > 0 && SHA256((const unsigned char *)text, size, digest->bytes);
}

/* Returns whether there was a key. */
static bool add_each(struct keys *keys, const char *text, const char *separators, bool has_comments)
{
    bool found = false;
    while (*text) {
        size_t size = strcspn(text, separators);
        struct digest digest;
        if (!(has_comments && text[strspn(text, " \t")] == '#') && digest_of(text, size, &digest)) {
            spool_add(&keys->digests, &digest, sizeof digest);
            found = true;
        }
        text += size + (text[size] != '\0');
    }
    return found;
}

status keys_read(const struct arguments *arguments, struct keys *keys, struct error *error)
{
    for (size_t i = 0; i < arguments->api_keys.count; i++)
        if (!add_each(keys, arguments->api_keys.items[i], "\r\n", false))
            return MISUSE(error, "--api-key is blank. Give it a key, or leave it out.");
    if (arguments->api_key_file) {
        char *text;
        size_t size;
        TRY(file_read_text(arguments->api_key_file, MIB, &text, &size, error));
        bool found = strlen(text) == size && add_each(keys, text, "\r\n", true);
        free(text);
        if (!found)
            return FAIL(error, "%s holds no key. Save it as UTF-8 text with a key on each line.",
                        arguments->api_key_file);
    }
    return keys->digests.failed ? FAIL_NO_MEMORY(error) : OK;
}

void keys_free(struct keys *keys)
{
    spool_free(&keys->digests);
}

static bool is_known(const struct keys *keys, const char *key)
{
    struct digest digest;
    if (!key || !digest_of(key, strlen(key), &digest))
        return false;
    bool matches = false;
    for (size_t at = 0; at < keys->digests.size; at += sizeof digest)
        matches |= CRYPTO_memcmp(keys->digests.bytes + at, &digest, sizeof digest) == 0;
    return matches;
}

bool keys_check(const struct keys *keys, const char *authorization, const char *api_key, struct refusal *refusal)
{
    static const char scheme[] = "Bearer ";
    if (authorization && strncasecmp(authorization, scheme, strlen(scheme)) == 0)
        authorization += strlen(scheme);
    if (keys->digests.size == 0 || is_known(keys, authorization) || is_known(keys, api_key))
        return true;
    return refuse_with(refusal, HTTP_UNAUTHORIZED,
                       "The API key is %s. Send the server's --api-key as \"Authorization: Bearer KEY\" or as "
                       "\"x-api-key: KEY\".",
                       authorization || api_key ? "wrong" : "missing");
}
