/* A folder that --to names, and the room in it. */
#pragma once

#include <sys/types.h>

#include "engine/format/checkpoint.h"
#include "engine/format/paths.h"

struct target {
    struct file_path folder;  /* a real path, if it exists */
    struct file_path nearest; /* the folder, or in a dry run the nearest above it that exists */
    dev_t device;
    uint64_t size_bytes; /* 0 if none was given */
    uint64_t free_bytes; /* with what earlier parts of this model take, as they are replaced */
};

/* Reads DIR[:SIZE]. */
status target_parse(const char *text, bool creates, struct target *target, struct error *error);

/* Sets `free_bytes`. The second also refuses the model's own folders. */
status target_measure(struct target *target, const struct checkpoint *checkpoint, struct error *error);
status target_survey(struct target *target, const struct checkpoint *checkpoint, struct error *error);

/* SIZE, or else the free space less a margin, divided among the `sharer_count` targets on its file system. */
uint64_t target_room_bytes(const struct target *target, unsigned sharer_count);
