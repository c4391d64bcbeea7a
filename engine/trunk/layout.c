#include "engine/trunk/layout.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "engine/format/pool.h"
#include "io/little_endian.h"
#include "io/weight_file.h"

const char *const grade_names[GRADE_COUNT] = {"exact", "q8", "q6", "q4"};

enum grade grade_named(const char *name)
{
    enum grade grade = 0;
    while (grade < GRADE_COUNT && strcmp(name, grade_names[grade]) != 0)
        grade++;
    return grade;
}

/* These few rows decide what the others do: a small error in them changes a choice, or grows with every token. */
static bool steers(enum role role)
{
    static const enum role roles[] = {
        ROLE_ROUTER,        ROLE_SHARED_WEIGHT,      ROLE_DELTA_DECAY_DOWN, ROLE_DELTA_DECAY,      ROLE_DELTA_STRENGTH,
        ROLE_INDEX_WEIGHTS, ROLE_MIXER_STREAM_RATER, ROLE_FFN_STREAM_RATER, ROLE_LAST_STREAM_RATER};
    for (size_t i = 0; i < COUNT_OF(roles); i++)
        if (role == roles[i])
            return true;
    return false;
}

/* The matrix's own type unless another makes it smaller. */
static enum weight_type type_for(const struct stored_matrix *matrix, enum role role, enum grade grade)
{
    /* The second is for rows that are no multiple of the first one's block. */
    static const enum weight_type types[GRADE_COUNT][2] = {
        [GRADE_Q8] = {TYPE_Q8_0, TYPE_Q8_0}, [GRADE_Q6] = {TYPE_Q6_K, TYPE_Q8_0}, [GRADE_Q4] = {TYPE_Q4_K, TYPE_Q5_0}};
    if (grade == GRADE_EXACT || !role_is_multiplied(role) || steers(role))
        return matrix->type;
    /* The output's errors reach the logits undamped. */
    const enum weight_type *pair = types[role == ROLE_OUTPUT ? MIN(grade, GRADE_Q6) : grade];
    enum weight_type type = pair[matrix->width % type_infos[pair[0]].block_weights != 0];
    bool is_smaller = matrix->width % type_infos[type].block_weights == 0 &&
                      matrix->row_count * type_bytes(type, matrix->width) < stored_bytes(matrix, matrix->row_count);
    return is_smaller ? type : matrix->type;
}

static uint64_t end_of(const struct stored_matrix *matrix)
{
    return matrix->offset + stored_bytes(matrix, matrix->row_count);
}

static uint64_t with_matrix(uint64_t hash, const struct shrunk_matrix *matrix)
{
    const uint32_t numbers[] = {TRUNK_VERSION, matrix->layer, matrix->to.row_count, matrix->to.width,
                                type_infos[matrix->to.type].gguf_id};
    uint8_t bytes[sizeof numbers];
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        little_store(bytes + 4 * i, 4, numbers[i]);
    return XXH3_64bits_withSeed(bytes, sizeof bytes, hash);
}

struct laying {
    struct blueprint *blueprint;
    enum grade grade;
    uint32_t file;
    struct trunk_layout *layout;
};

static status shrink(const struct laying *laying, enum role role, uint32_t layer, struct error *error)
{
    struct trunk_layout *layout = laying->layout;
    struct stored_matrix from = *blueprint_matrix(laying->blueprint, role, layer, 0);
    struct stored_matrix to = {.type = type_for(&from, role, laying->grade),
                               .row_count = from.row_count,
                               .width = from.width,
                               .file = laying->file,
                               .offset = MAX(layout->file_bytes, BLOCK_BYTES)}; /* after the header */
    if (to.type == from.type)
        return OK;
    struct shrunk_matrix *matrices = array_grow(layout->matrices, layout->count, sizeof *matrices);
    if (!matrices)
        return FAIL_NO_MEMORY(error);
    layout->matrices = matrices;
    matrices[layout->count] = (struct shrunk_matrix){role, layer, from, to};
    layout->hash = with_matrix(layout->hash, &matrices[layout->count++]);
    layout->file_bytes = align_up(end_of(&to), BLOCK_BYTES);
    blueprint_replace(laying->blueprint, role, layer, to);
    return OK;
}

status trunk_lay_out(struct blueprint *blueprint, enum grade grade, uint32_t file, struct trunk_layout *layout,
                     struct error *error)
{
    *layout = (struct trunk_layout){0};
    const struct laying laying = {blueprint, grade, file, layout};
    for (uint32_t layer = 0; layer < blueprint->shape.layer_count; layer++)
        for (enum role role = FIRST_LAYER_ROLE; role < FIRST_EXPERT_ROLE; role++)
            TRY(shrink(&laying, role, layer, error));
    for (enum role role = 0; role < FIRST_LAYER_ROLE; role++)
        TRY(shrink(&laying, role, 0, error));
    return OK;
}

void trunk_restore(struct blueprint *blueprint, const struct trunk_layout *layout)
{
    for (size_t i = 0; i < layout->count; i++)
        blueprint_replace(blueprint, layout->matrices[i].role, layout->matrices[i].layer, layout->matrices[i].from);
}

const struct shrunk_matrix *trunk_matrix_at(const struct trunk_layout *layout, uint64_t offset)
{
    size_t low = 0, high = layout->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (end_of(&layout->matrices[middle].to) > offset)
            high = middle;
        else
            low = middle + 1;
    }
    return low < layout->count ? &layout->matrices[low] : NULL;
}
