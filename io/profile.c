#include "io/profile.h"

#include <stdlib.h>
#include <string.h>

#include "io/state.h"
#include "io/topology.h"

/* Version 1, in the byte order of x86-64 and arm64. */
struct stored_profile {
    uint64_t request_bytes, depth, ring_mode, bytes_per_s;
};

static const char *check(const void *context, const void *payload, size_t size)
{
    (void)context;
    const struct stored_profile *stored = payload;
    bool sound = size == sizeof *stored && stored->request_bytes >= BLOCK_BYTES && stored->request_bytes <= 64 * MIB &&
                 stored->request_bytes % BLOCK_BYTES == 0 && stored->depth >= 1 && stored->depth <= DRIVE_DEPTH_LIMIT &&
                 stored->ring_mode <= RING_IOPOLL && stored->bytes_per_s <= KIB * KIB * GIB;
    return sound ? NULL : "its settings are out of range";
}

static struct state_key key_of(const char *state_folder, const char *path)
{
    return (struct state_key){state_folder, "drive", 1, topology_identity("", path), .check = check};
}

struct drive_profile profile_load(const char *state_folder, const char *path)
{
    struct drive_profile profile = PROFILE_DEFAULT;
    struct state_key key = key_of(state_folder, path);
    size_t size;
    struct stored_profile *stored = state_load(&key, &size);
    if (stored)
        profile = (struct drive_profile){(uint32_t)stored->request_bytes, (uint32_t)stored->depth,
                                         (enum ring_mode)stored->ring_mode, (double)stored->bytes_per_s};
    free(stored);
    return profile;
}

static void *replace(void *context, const void *stored, size_t stored_size, size_t *size)
{
    (void)stored, (void)stored_size;
    *size = sizeof(struct stored_profile);
    void *payload = malloc(*size);
    return payload ? memcpy(payload, context, *size) : NULL;
}

status profile_save(const char *state_folder, const char *path, const struct drive_profile *profile,
                    struct error *error)
{
    struct state_key key = key_of(state_folder, path);
    struct stored_profile stored = {profile->request_bytes, profile->depth, profile->ring_mode,
                                    (uint64_t)profile->bytes_per_s};
    return state_update(&key, replace, &stored, error);
}
