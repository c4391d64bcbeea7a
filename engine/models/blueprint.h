/* The loader's result: what a checkpoint holds, by role. File formats end here. */
#pragma once

#include "engine/format/checkpoint.h"
#include "engine/models/roles.h"

struct pass;

/* Queues one layer's operations. */
typedef status layer_function(struct pass *pass, uint32_t layer, struct error *error);

/* Where the grid of a `struct scales` lies. It starts with the matrix's first row, and has no gaps. */
struct stored_scales {
    uint64_t offset;
    uint32_t file;
    uint32_t factor; /* of NVFP4_PACKED: its number among the blueprint's */
    uint8_t type, row_shift, column_shift;
    bool factor_divides;
};

/* An F32 in a file. */
struct stored_factor {
    uint64_t offset;
    uint32_t file;
};

/* What turns a vector as it is stored into the one that its role means. */
enum conversion {
    AS_STORED,
    PLUS_ONE,
    NEGATED_EXP,
    OVER_ROOT_OF_WIDTH,
    TRANSPOSED,
    MIRRORED, /* each row */
    EVEN_ITEMS,
    ODD_ITEMS,
};

/* Gate and up may take turns, row by row, as may their scales. Both then have the place of the pair. */
enum weave { UNWOVEN, EVEN_ROWS, ODD_ROWS };

/* A matrix in a file, its rows following each other without gaps. A vector is one row. A table of whole numbers passes
 * for F32, with a column for every 32 bits. */
struct stored_matrix {
    uint8_t type;              /* enum weight_type */
    uint8_t conversion;        /* enum conversion */
    uint8_t weave;             /* enum weave */
    uint32_t row_count, width; /* both 0 if the model has no tensor in that role */
    uint32_t file;
    uint64_t offset;
    struct stored_scales scales; /* if its type has them apart */
};

/* The part of the grid that some rows need; 0 if there is no grid. */
uint64_t stored_grid_bytes(const struct stored_matrix *matrix, uint32_t first_row, uint32_t row_count);

/* Of the first rows, with their scales. */
uint64_t stored_bytes(const struct stored_matrix *matrix, uint32_t row_count);

struct blueprint {
    const char *family; /* "qwen3moe" */
    struct shape shape;
    layer_function *run_layer;
    struct stored_matrix *matrices; /* see blueprint_matrix() */
    struct stored_factor *factors;
    uint32_t factor_count;
    uint64_t tower_bytes; /* of what sees or hears, which is left out */
};

/* Finds the family, reads its hyperparameters and checks every tensor that it needs. All missing, misshapen and
 * unsupported tensors are reported in one message, as are tensors and settings that would be silently ignored. */
status blueprint_read(const struct checkpoint *checkpoint, struct blueprint *blueprint, struct error *error);
/* The same for that model's MTP head (mtp.h), in its own checkpoint or another. A failure says what is there instead,
 * and leaves the cure to the caller. */
status blueprint_read_mtp(const struct checkpoint *checkpoint, const struct blueprint *model,
                          struct blueprint *blueprint, struct error *error);
/* Free the copy after a failure too. */
status blueprint_copy(const struct blueprint *blueprint, struct blueprint *copy, struct error *error);
void blueprint_free(struct blueprint *blueprint);

/* How many `matrices` a blueprint of that shape has. */
size_t blueprint_matrix_count(const struct shape *shape);

/* `layer` and `expert` are 0 where the role has none. A tied output is the embedding's matrix. */
const struct stored_matrix *blueprint_matrix(const struct blueprint *blueprint, enum role role, uint32_t layer,
                                             uint32_t expert);

/* Of a role that is not an expert's. */
void blueprint_replace(struct blueprint *blueprint, enum role role, uint32_t layer, struct stored_matrix matrix);
