#include "engine/models/colibri.h"

enum {
    LEAST_GROUP_SHIFT = 5,
    INT3_GROUP = 64,
    INT3_GROUP_BYTES = 24,
    LATTICE_BLOCK = 256,
    LATTICE_BLOCK_BYTES = 98,
    FP8_BLOCK = 128,
};

const struct colibri_habits *colibri_habits(const struct family *family)
{
    static const struct colibri_habits known[] = {{&glm_dsa_family, 0, 6}, {&inkling_family, 1, SHIFT_WHOLE}};
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (known[i].family == family)
            return &known[i];
    return NULL;
}

static const char *find_groups(uint64_t row_count, uint64_t width, uint64_t scale_count, struct scheme *scheme)
{
    for (*scheme = (struct scheme){TYPE_INT4_PACKED, 0, SHIFT_WHOLE}; scheme->column_shift >= LEAST_GROUP_SHIFT;
         scheme->column_shift--)
        if (scale_count == row_count * divide_up(width, UINT64_C(1) << scheme->column_shift))
            return NULL;
    return "int4 in groups other than 32, 64, 128 and so on";
}

const char *colibri_scheme(struct dimensions matrix, uint64_t code_bytes, uint64_t scale_count, struct scheme *scheme)
{
    uint64_t row_count = dimensions_row_count(matrix), width = dimensions_width(matrix);
    if (code_bytes == row_count * width && scale_count == row_count) {
        *scheme = (struct scheme){TYPE_INT8_PACKED, 0, SHIFT_WHOLE};
        return NULL;
    }
    if (code_bytes == row_count * divide_up(width, 2))
        return find_groups(row_count, width, scale_count, scheme);
    if (code_bytes == row_count * divide_up(width, 4))
        return "int2";
    if (code_bytes == row_count * divide_up(width, INT3_GROUP) * INT3_GROUP_BYTES)
        return "int3";
    if (code_bytes == row_count * divide_up(width, LATTICE_BLOCK) * LATTICE_BLOCK_BYTES)
        return "the rotated lattice";
    /* Where a matrix has as many blocks as rows, the lengths are those of int8. So none is run. */
    if (code_bytes == row_count * width && scale_count == divide_up(row_count, FP8_BLOCK) * divide_up(width, FP8_BLOCK))
        return "FP8";
    return "of lengths that fit neither the settings nor any known form";
}
