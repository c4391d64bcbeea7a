/* The best way to read a drive, as `sluice drives` found it. */
#pragma once

#include "io/drive.h"

struct drive_profile {
    uint32_t request_bytes, depth; /* the least that reach the drive's best rate */
    enum ring_mode ring_mode;
    double bytes_per_s; /* 0 if it was never measured */
};

#define PROFILE_DEFAULT ((struct drive_profile){2 * MIB, 32, RING_PLAIN, 0})

/* The profile saved for the drive that `path` lies on, or a default that suits most. */
struct drive_profile profile_load(const char *state_folder, const char *path);

status profile_save(const char *state_folder, const char *path, const struct drive_profile *profile,
                    struct error *error);
