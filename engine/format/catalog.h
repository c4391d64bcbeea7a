/* A checkpoint while the readers of the two formats fill it in. */
#pragma once

#include <jansson.h>

#include "engine/format/checkpoint.h"
#include "engine/format/header.h"
#include "engine/format/paths.h"
#include "engine/format/pool.h"

/* Far above any real file, and low enough that sums of a few sizes cannot overflow. */
#define SIZE_LIMIT (UINT64_C(1) << 48)

/* A value that no lookup returns, such as an object or a list of lists, has none of the pointers set. */
struct setting {
    const char *key;
    size_t name_start; /* where in the key the path to its object ends */
    bool is_list;
    size_t count;
    const double *numbers;
    const struct span *texts; /* a NUL follows each */
};

struct catalog {
    struct checkpoint checkpoint; /* holds the counts of the next two */
    struct checkpoint_file *files;
    struct tensor *tensors;
    struct setting *settings;
    size_t setting_count;
    json_t *setting_numbers;          /* by key; of equals, the last */
    struct tensor_slot *tensor_slots; /* a hash table */
    size_t slot_count;                /* a power of two */
    const char *const *other_folders; /* while it is read */
    bool wants_drafts;                /* likewise */
    struct pool tensor_pool;          /* the names of tensors and their types */
    struct pool pool;                 /* all other names and values */
};

/* How a type is stored. A `block_weights` of 0 says that this is unknown. */
struct stored_type {
    const char *name;
    uint32_t block_weights, block_bytes;
};

/* What both point to must last as long as the catalog. */
status catalog_add_setting(struct catalog *catalog, const struct setting *setting, struct fault *fault);
/* Takes the name, shape and offset from `tensor`, its bytes too if the type is unknown, and works out the rest. */
status catalog_add_tensor(struct catalog *catalog, const struct tensor *tensor, struct stored_type type,
                          struct fault *fault);

/* Where the weight file that belongs at `path` is: there, or else in the first other folder that has its name. */
struct file_path catalog_find_file(const struct catalog *catalog, const char *path);

/* Ends the catalog of one file, whose header was read: its tensors' offsets so far count from the next multiple of
 * `alignment`. Fails if they overlap or the file is too short for them. `*end` is where the last one ends. */
status catalog_check_places(struct catalog *catalog, const struct header *header, uint64_t alignment, uint64_t *end);

/* Move things from the catalog of one file to that of the model. The tensors count as those of the next file. */
status catalog_take_settings(struct catalog *catalog, struct catalog *own, struct fault *fault);
status catalog_take_tensors(struct catalog *catalog, struct catalog *own, struct fault *fault);
status catalog_add_file(struct catalog *catalog, struct checkpoint_file file, struct fault *fault);

/* Makes checkpoint_tensor() work, once all files were added. Two tensors of one name are a fault. */
void catalog_index(struct catalog *catalog, struct faults *faults);

/* Frees what it holds. */
void catalog_release(struct catalog *catalog);
