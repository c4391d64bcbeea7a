#include "io/state.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "io/clock.h"
#include "io/little_endian.h"
#include "io/log.h"
#include "io/text_file.h"
#include "io/whole_file.h"

/* The envelope is the same in every version, so that any release can tell a later file from a damaged one. */
enum { MAGIC_BYTES = 8, AT_VERSION = 8, AT_IDENTITY = 16, AT_SIZE = 24, AT_PAYLOAD = 32, CHECKSUM_BYTES = 8 };
enum { ENVELOPE_BYTES = AT_PAYLOAD + CHECKSUM_BYTES, FILE_LIMIT_BYTES = 256 * MIB };

/* A holder that was suspended with Ctrl-Z must not hang the others. */
enum { LOCK_PATIENCE_SECONDS = 5, LOCK_RETRY_MICROSECONDS = 2000 };

/* Only the lock's holder writes, so one name serves, and the next holder finds what a killed one left. */
#define TEMPORARY_NAME "unfinished"
#define LOCK_NAME "lock"

struct state_path state_join(const char *folder, const char *name)
{
    struct state_path path;
    if (!*folder || (size_t)snprintf(path.text, sizeof path.text, "%s/%s", folder, name) >= sizeof path.text)
        path.text[0] = '\0';
    return path;
}

bool state_path_is_sound(const char *path)
{
    return path[0] == '/' && strlen(path) < PATH_MAX;
}

struct state_path state_folder(const char *chosen)
{
    struct state_path path = {""};
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (chosen)
        snprintf(path.text, sizeof path.text, "%s", chosen);
    else if (cache && cache[0] == '/')
        path = state_join(cache, "sluice");
    else if (home)
        path = state_join(home, ".cache/sluice");
    return path;
}

static struct state_path beside(const struct state_key *key, const char *name)
{
    return state_join(state_join(key->folder, key->kind).text, name);
}

struct state_path state_file(const struct state_key *key)
{
    char name[17];
    snprintf(name, sizeof name, "%016" PRIx64, key->identity);
    return beside(key, name);
}

static status cannot_write(const struct state_key *key, int cause, struct error *error)
{
    return FAIL(error, "Cannot write in %s: %s. Give --state-dir a folder that is writable and has room.",
                state_join(key->folder, key->kind).text, strerror(cause));
}

int state_make_folders_above(struct state_path path)
{
    for (char *slash = strchr(path.text + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (access(path.text, F_OK) != 0 && mkdir(path.text, 0700) != 0 && errno != EEXIST)
            return errno;
        *slash = '/';
    }
    return 0;
}

static int await_lock(int fd)
{
    for (uint64_t start_ns = clock_ns(); flock(fd, LOCK_EX | LOCK_NB) != 0; usleep(LOCK_RETRY_MICROSECONDS)) {
        int cause = errno;
        if (cause != EWOULDBLOCK || seconds_since(start_ns) > LOCK_PATIENCE_SECONDS)
            return cause;
    }
    return 0;
}

static status lock_folder(const struct state_key *key, int *lock, struct error *error)
{
    if (!*state_file(key).text)
        return FAIL(error, "There is no folder for stored state: %s. Name one with --state-dir.",
                    *key->folder ? "its path is too long" : "HOME is not set");
    struct state_path path = beside(key, LOCK_NAME);
    int failure = state_make_folders_above(path);
    if (failure)
        return cannot_write(key, failure, error);
    *lock = open(path.text, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (*lock < 0)
        return cannot_write(key, errno, error);
    failure = await_lock(*lock);
    if (!failure) {
        unlink(beside(key, TEMPORARY_NAME).text);
        return OK;
    }
    close(*lock);
    if (failure == EWOULDBLOCK)
        return FAIL(error, "Another process keeps %s locked. Resume or end it.", path.text);
    return cannot_write(key, failure, error);
}

static void unlock_folder(int lock)
{
    flock(lock, LOCK_UN); /* closing is not enough if the program has forked meanwhile */
    close(lock);
}

struct stored {
    uint8_t *payload; /* NULL if the file is absent or damaged */
    size_t size;
    const char *damage;
};

static const char *envelope_damage(const struct state_key *key, const uint8_t *file, size_t size)
{
    if (size < ENVELOPE_BYTES)
        return "it is cut short";
    if (strncmp((const char *)file, key->kind, MAGIC_BYTES) != 0)
        return "it is another kind of file";
    uint64_t payload_bytes = little_load(file + AT_SIZE, 8);
    if (payload_bytes != size - ENVELOPE_BYTES)
        return payload_bytes > size - ENVELOPE_BYTES ? "it is cut short" : "it is too long";
    if (little_load(file + size - CHECKSUM_BYTES, CHECKSUM_BYTES) != XXH3_64bits(file, size - CHECKSUM_BYTES))
        return "its checksum is wrong";
    return little_load(file + AT_IDENTITY, 8) == key->identity ? NULL : "it is about something else";
}

/* Fails if there is a file that may be good, but is of no use to this process. */
static status read_stored(const struct state_key *key, struct stored *stored, struct error *error)
{
    *stored = (struct stored){0};
    struct state_path path = state_file(key);
    struct stat facts;
    if (stat(path.text, &facts) != 0) {
        if (errno == ENOENT || errno == ENOTDIR)
            return OK;
    } else if (!S_ISREG(facts.st_mode)) {
        return FAIL(error, "%s is not a file. Move it away.", path.text);
    }
    char *text;
    size_t size;
    TRY(file_read_all(path.text, FILE_LIMIT_BYTES, &text, &size, error));
    uint8_t *file = (uint8_t *)text;
    stored->damage = envelope_damage(key, file, size);
    uint64_t version = stored->damage ? key->version : little_load(file + AT_VERSION, 8);
    if (version != key->version) {
        free(file);
        return FAIL(error,
                    "%s has format version %" PRIu64 " and this sluice reads version %" PRIu32
                    ", so it is left alone. Upgrade sluice, or name another --state-dir.",
                    path.text, version, key->version);
    }
    if (!stored->damage && key->check)
        stored->damage = key->check(key->check_context, file + AT_PAYLOAD, size - ENVELOPE_BYTES);
    if (stored->damage) {
        free(file);
        return OK;
    }
    stored->size = size - ENVELOPE_BYTES;
    stored->payload = memmove(file, file + AT_PAYLOAD, stored->size);
    return OK;
}

/* Only under the lock: without it, a good file may have taken the damaged one's place. */
static status read_or_drop(const struct state_key *key, struct stored *stored, struct error *error)
{
    TRY(read_stored(key, stored, error));
    if (stored->damage) {
        log_line("%s is damaged and was dropped: %s.", state_file(key).text, stored->damage);
        unlink(state_file(key).text);
    }
    return OK;
}

status state_read(const struct state_key *key, void **payload, size_t *size, struct error *error)
{
    struct stored stored;
    status result = read_stored(key, &stored, error);
    int lock;
    if (stored.damage && lock_folder(key, &lock, error) == OK) {
        result = read_or_drop(key, &stored, error);
        unlock_folder(lock);
    } else if (stored.damage) {
        log_line("%s is damaged and is ignored: %s.", state_file(key).text, stored.damage);
    }
    *payload = stored.payload;
    *size = stored.size;
    return result;
}

void *state_load(const struct state_key *key, size_t *size)
{
    struct error error;
    void *payload;
    if (state_read(key, &payload, size, &error) != OK)
        log_line("%s", error.message);
    return payload;
}

/* Takes the payload over. */
static status write_stored(const struct state_key *key, void *payload, size_t size, struct error *error)
{
    uint8_t *file = realloc(payload, size + ENVELOPE_BYTES);
    if (!file) {
        free(payload);
        return FAIL_NO_MEMORY(error);
    }
    memmove(file + AT_PAYLOAD, file, size);
    memset(file, 0, MAGIC_BYTES);
    memcpy(file, key->kind, strnlen(key->kind, MAGIC_BYTES));
    little_store(file + AT_VERSION, 8, key->version);
    little_store(file + AT_IDENTITY, 8, key->identity);
    little_store(file + AT_SIZE, 8, size);
    little_store(file + AT_PAYLOAD + size, CHECKSUM_BYTES, XXH3_64bits(file, AT_PAYLOAD + size));
    int failure =
        file_replace(state_file(key).text, beside(key, TEMPORARY_NAME).text, 0600, file, size + ENVELOPE_BYTES);
    free(file);
    return failure ? cannot_write(key, failure, error) : OK;
}

static status merge_stored(const struct state_key *key, state_merger *merge, void *context, struct error *error)
{
    struct stored stored;
    TRY(read_or_drop(key, &stored, error));
    size_t size = 0;
    void *payload = merge(context, stored.payload, stored.size, &size);
    free(stored.payload);
    return payload ? write_stored(key, payload, size, error) : FAIL_NO_MEMORY(error);
}

status state_update(const struct state_key *key, state_merger *merge, void *context, struct error *error)
{
    int lock;
    TRY(lock_folder(key, &lock, error));
    status result = merge_stored(key, merge, context, error);
    unlock_folder(lock);
    return result;
}

status state_remove(const struct state_key *key, struct error *error)
{
    struct state_path path = state_file(key);
    if (access(path.text, F_OK) != 0 && errno == ENOENT)
        return OK;
    int lock;
    TRY(lock_folder(key, &lock, error));
    int failure = unlink(path.text) == 0 || errno == ENOENT ? 0 : errno;
    unlock_folder(lock);
    return failure ? cannot_write(key, failure, error) : OK;
}
