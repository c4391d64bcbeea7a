#include "engine/models/claims.h"

#include <stdlib.h>
#include <string.h>

#include "engine/format/paths.h"
#include "engine/models/colibri.h"
#include "engine/models/flaws.h"
#include "engine/models/foreign_types.h"

struct claims {
    const struct checkpoint *checkpoint;
    const struct quantization *quantization;
    struct flaws flaws;
    size_t code_guess, scale_guess; /* the suffixes that were last found */
    bool claimed[];                 /* for each tensor of the checkpoint */
};

/* How quantized weights are published. Suffixes follow the weight's name. */
static const struct spelling {
    enum weight_type type;
    const char *suffix, *dtype;
    uint32_t weights_per_item;
    const char *factor_suffix;
    bool factor_divides;
} spellings[] = {
    {TYPE_FP8, "", "F8_E4M3", 1, NULL, false},
    {TYPE_MXFP4_PACKED, "", "I8", 2, NULL, false},
    {TYPE_NVFP4_PACKED, "", "U8", 2, "_scale_2", false},
    {TYPE_INT4_PACKED, "_packed", "I32", 8, NULL, false},
    {TYPE_MXFP4_PACKED, "_packed", "U8", 2, NULL, false},
    {TYPE_NVFP4_PACKED, "_packed", "U8", 2, "_global_scale", true},
    {TYPE_MXFP4_PACKED, "_blocks", "U8", 2, NULL, false},
};

static const char *const code_suffixes[] = {"", "_packed", "_blocks"};
/* The first multiplies, in spite of its name. */
static const char *const scale_suffixes[] = {"_scale_inv", "_scale", "_scales", COLIBRI_SCALES, SCALE_IN_PLACE};

struct claims *claims_create(const struct checkpoint *checkpoint, const struct quantization *quantization)
{
    struct claims *claims = calloc(1, sizeof *claims + checkpoint->tensor_count * sizeof(bool));
    if (claims) {
        claims->checkpoint = checkpoint;
        claims->quantization = quantization;
    }
    return claims;
}

/* ---- Tensors ---- */

struct spelled_name suffixed(const char *name, const char *suffix)
{
    struct spelled_name spelled;
    size_t suffix_size = strlen(suffix) + 1, size = strnlen(name, sizeof spelled.text - suffix_size);
    if (strcmp(suffix, SCALE_IN_PLACE) == 0 && has_suffix(name, ".weight"))
        size -= strlen(".weight");
    memcpy(mempcpy(spelled.text, name, size), suffix, suffix_size);
    return spelled;
}

bool weight_exists(const struct checkpoint *checkpoint, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(code_suffixes); i++)
        if (checkpoint_tensor(checkpoint, suffixed(name, code_suffixes[i]).text))
            return true;
    return false;
}

void claims_skip(struct claims *claims, const struct tensor *tensor)
{
    claims->claimed[tensor - claims->checkpoint->tensors] = true;
}

static const struct tensor *take(struct claims *claims, const char *name, const char *suffix)
{
    const struct tensor *tensor = checkpoint_tensor(claims->checkpoint, suffixed(name, suffix).text);
    if (tensor)
        claims_skip(claims, tensor);
    return tensor;
}

/* A model may have a quarter of a million matrices, nearly all spelled as the one before. */
static const struct tensor *take_any(struct claims *claims, const char *name, const char *const *suffixes, size_t count,
                                     size_t *guess)
{
    const struct tensor *tensor = take(claims, name, suffixes[*guess]);
    for (size_t i = 0; !tensor && i < count; i++)
        tensor = take(claims, name, suffixes[ *guess = i]);
    return tensor;
}

bool claims_hold(const struct claims *claims, const struct tensor *tensor)
{
    return claims->claimed[tensor - claims->checkpoint->tensors];
}

void claims_skip_weight(struct claims *claims, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(code_suffixes); i++)
        take(claims, name, code_suffixes[i]);
    for (size_t i = 0; i < COUNT_OF(scale_suffixes); i++)
        take(claims, name, scale_suffixes[i]);
}

static bool has_dtype(const struct tensor *tensor, const char *dtype)
{
    return strcmp(tensor->type_name, dtype) == 0;
}

/* Leading dimensions of 1 mean nothing, and GGUF writers drop them. */
static bool has_dimensions(const struct tensor *tensor, struct dimensions wanted)
{
    for (uint32_t i = 1; i <= MAX(tensor->rank, wanted.rank); i++)
        if ((i <= tensor->rank ? tensor->shape[tensor->rank - i] : 1) !=
            (i <= wanted.rank ? wanted.sizes[wanted.rank - i] : 1))
            return false;
    return true;
}

static uint64_t item_count(const struct tensor *tensor)
{
    uint64_t count = 1;
    for (uint32_t i = 0; i < tensor->rank; i++)
        count *= tensor->shape[i];
    return count;
}

/* ---- Scales ---- */

static uint32_t rows_of_one(const struct wanted_weight *wanted)
{
    uint64_t row_count =
        name_is_stacked(wanted->row) ? wanted->dimensions.sizes[1] : dimensions_row_count(wanted->dimensions);
    return (uint32_t)(row_count >> packing_is_paired(wanted->row->packing));
}

/* One number for the whole tensor, or for each expert in it. */
static bool is_lone_number(const struct tensor *tensor, const struct wanted_weight *wanted)
{
    return item_count(tensor) == 1 ||
           (name_is_stacked(wanted->row) && item_count(tensor) == wanted->dimensions.sizes[0]);
}

static struct dimensions grid_of(const struct wanted_weight *wanted, struct scheme scheme)
{
    struct dimensions grid = wanted->dimensions;
    grid.sizes[grid.rank - 2] = divide_up(grid.sizes[grid.rank - 2], UINT64_C(1) << scheme.row_shift);
    grid.sizes[grid.rank - 1] = divide_up(grid.sizes[grid.rank - 1], UINT64_C(1) << scheme.column_shift);
    return grid;
}

static bool follows(const struct tensor *scales, const struct wanted_weight *wanted, struct scheme scheme)
{
    if (scheme.row_shift == SHIFT_WHOLE)
        return is_lone_number(scales, wanted);
    struct dimensions grid = grid_of(wanted, scheme), column = grid;
    column.rank--;
    return has_dimensions(scales, grid) || (scheme.column_shift == SHIFT_WHOLE && has_dimensions(scales, column));
}

static bool find_scheme(struct claims *claims, const struct wanted_weight *wanted, enum weight_type type,
                        struct holding *holding)
{
    const struct quantization *all = claims->quantization;
    const struct scheme *nearest = NULL;
    for (const struct scheme *scheme = all->schemes; scheme < all->schemes + all->scheme_count; scheme++) {
        if (scheme->type != type)
            continue;
        holding->scheme = *(nearest = scheme);
        if (follows(holding->scales, wanted, *scheme))
            return true;
    }
    if (nearest)
        blame_shape(&claims->flaws, ILL_SCALED, holding->scales, grid_of(wanted, *nearest));
    else
        blame_type(&claims->flaws, UNDECLARED, holding->codes);
    return false;
}

static bool find_scale_type(enum weight_type type, const struct tensor *scales, enum scale_type *found)
{
    if (type_is_float(scales->type)) {
        *found = scales->type == TYPE_F32 ? SCALE_F32 : scales->type == TYPE_F16 ? SCALE_F16 : SCALE_BF16;
        return type == TYPE_FP8 || type == TYPE_INT4_PACKED;
    }
    *found = type == TYPE_NVFP4_PACKED ? SCALE_E4M3 : SCALE_E8M0;
    if (type == TYPE_NVFP4_PACKED)
        return has_dtype(scales, "F8_E4M3");
    return type != TYPE_INT4_PACKED && (has_dtype(scales, "U8") || has_dtype(scales, "F8_E8M0"));
}

/* MXFP4 and NVFP4 differ only in their scales. */
static const struct spelling *spelling_of(const struct holding *holding)
{
    const struct spelling *found = NULL;
    enum scale_type unused;
    for (const struct spelling *row = spellings; row < spellings + COUNT_OF(spellings); row++)
        if (strcmp(holding->suffix, row->suffix) == 0 && has_dtype(holding->codes, row->dtype) &&
            (!found || (holding->scales && find_scale_type(row->type, holding->scales, &unused))))
            found = row;
    return found;
}

/* Inkling's NVFP4 is ModelOpt's under other names. */
static const char *factor_suffix_of(const struct spelling *spelling, const struct holding *holding)
{
    bool is_dotted = holding->scales && has_suffix(holding->scales->name, SCALE_IN_PLACE);
    return spelling->factor_suffix && !spelling->factor_divides && is_dotted ? ".scale2" : spelling->factor_suffix;
}

static bool check_width(struct claims *claims, const struct wanted_weight *wanted, const struct holding *holding,
                        const struct type_info *type)
{
    uint32_t width = dimensions_width(wanted->dimensions);
    bool too_wide = type->form == FORM_F32 && width > SCALED_FLOAT_WIDTH_LIMIT;
    if (!too_wide && width % type->block_weights == 0)
        return true;
    struct error *text = blame(&claims->flaws, ILL_FITTING, holding->codes->name);
    if (text)
        error_append(text, " has %u columns (%s takes %s %u)", width, type->name, too_wide ? "up to" : "multiples of",
                     too_wide ? SCALED_FLOAT_WIDTH_LIMIT : type->block_weights);
    return false;
}

/* Where one matrix of a tensor ends within a block, nothing tells whether the next starts a new one. */
static bool check_seams(struct claims *claims, const struct wanted_weight *wanted, const struct holding *holding)
{
    uint32_t shift = holding->scheme.row_shift;
    enum packing packing = wanted->row->packing;
    bool is_paired = packing_is_paired(packing),
         is_piled = wanted->dimensions.rank > 2 && !name_is_stacked(wanted->row);
    uint64_t row_count = is_paired ? rows_of_one(wanted) : is_piled ? wanted->dimensions.sizes[1] : 0;
    if (packing >= WOVEN_FIRST ? shift == 0 : shift == SHIFT_WHOLE || row_count % (1u << shift) == 0)
        return true;
    struct error *text = blame(&claims->flaws, ILL_FITTING, holding->codes->name);
    if (text)
        error_append(text, " has %s meet within a block of %u rows", is_paired ? "gate and up" : "its matrices",
                     1u << shift);
    return false;
}

static bool check_factor(struct claims *claims, const struct wanted_weight *wanted, const struct holding *holding,
                         const char *suffix)
{
    if (!holding->factor)
        blame(&claims->flaws, MISSING, suffixed(wanted->name.text, suffix).text);
    else if (holding->factor->type != TYPE_F32)
        blame_type(&claims->flaws, ILL_SCALED, holding->factor);
    else if (!is_lone_number(holding->factor, wanted))
        blame_shape(&claims->flaws, ILL_SCALED, holding->factor, (struct dimensions){1, {1}});
    else
        return true;
    return false;
}

static struct dimensions code_dimensions(const struct wanted_weight *wanted, const struct spelling *spelling)
{
    const struct type_info *type = &type_infos[spelling->type];
    struct dimensions stored = wanted->dimensions;
    if (strcmp(spelling->suffix, "_blocks") == 0) {
        stored.sizes[stored.rank - 1] /= type->block_weights;
        stored.sizes[stored.rank++] = type->block_bytes;
    } else {
        stored.sizes[stored.rank - 1] /= spelling->weights_per_item;
    }
    return stored;
}

static bool join(struct claims *claims, const struct wanted_weight *wanted, struct holding *holding)
{
    const struct spelling *spelling = spelling_of(holding);
    if (!spelling) {
        if (holding->codes->type != TYPE_COUNT || is_part_dtype(holding->codes))
            blame_type(&claims->flaws, UNDECLARED, holding->codes);
        return false;
    }
    const char *factor_suffix = factor_suffix_of(spelling, holding);
    holding->factor = factor_suffix ? take(claims, wanted->name.text, factor_suffix) : NULL;
    holding->factor_divides = spelling->factor_divides;
    if (!role_is_multiplied(wanted->row->role)) {
        blame(&claims->flaws, NOT_MULTIPLIED, holding->codes->name);
        return false;
    }
    if (!check_width(claims, wanted, holding, &type_infos[spelling->type]))
        return false;

    struct dimensions stored = code_dimensions(wanted, spelling);
    if (!has_dimensions(holding->codes, stored))
        blame_shape(&claims->flaws, MISSHAPEN, holding->codes, stored);
    else if (!holding->scales)
        blame(&claims->flaws, MISSING,
              suffixed(wanted->name.text, wanted->row->in_blocks            ? "_scales"
                                          : has_dtype(holding->codes, "I8") ? SCALE_IN_PLACE
                                          : spelling->type == TYPE_FP8      ? "_scale(_inv)"
                                                                            : "_scale")
                  .text);
    else if (!find_scale_type(spelling->type, holding->scales, &holding->scale_type))
        blame_type(&claims->flaws, ILL_SCALED, holding->scales);
    else
        return find_scheme(claims, wanted, spelling->type, holding) && check_seams(claims, wanted, holding) &&
               (!factor_suffix || check_factor(claims, wanted, holding, factor_suffix));
    return false;
}

static bool join_flat(struct claims *claims, const struct wanted_weight *wanted, struct holding *holding)
{
    const char *name = holding->codes->name;
    holding->scale_type = SCALE_F32;
    if (!holding->scales) {
        blame(&claims->flaws, MISSING, suffixed(name, COLIBRI_SCALES).text);
    } else if (holding->scales->type != TYPE_F32) {
        blame_type(&claims->flaws, ILL_SCALED, holding->scales);
    } else if (!role_is_multiplied(wanted->row->role) && wanted->row->role != ROLE_EMBEDDING) {
        blame(&claims->flaws, NOT_MULTIPLIED, name);
    } else {
        const char *form =
            colibri_scheme(wanted->dimensions, holding->codes->bytes, item_count(holding->scales), &holding->scheme);
        if (!form)
            return check_width(claims, wanted, holding, &type_infos[holding->scheme.type]);
        struct error *text = blame(&claims->flaws, FOREIGN, name);
        if (text)
            error_append(text, " is %s", form);
    }
    return false;
}

static bool take_quantized(struct claims *claims, const struct wanted_weight *wanted, struct holding *holding)
{
    holding->scales =
        take_any(claims, wanted->name.text, scale_suffixes, COUNT_OF(scale_suffixes), &claims->scale_guess);
    bool is_flat = claims->quantization->has_flat && holding->codes->rank == 1 && has_dtype(holding->codes, "U8");
    return (is_flat ? join_flat : join)(claims, wanted, holding);
}

static bool check_table(struct claims *claims, const struct wanted_weight *wanted, const struct tensor *table)
{
    if (!has_dtype(table, "I32") && !has_dtype(table, "I64"))
        blame_type(&claims->flaws, NOT_WHOLE, table);
    else if (!has_dimensions(table, wanted->dimensions))
        blame_shape(&claims->flaws, MISSHAPEN, table, wanted->dimensions);
    else
        return true;
    return false;
}

bool claims_take(struct claims *claims, const struct wanted_weight *wanted, struct holding *holding)
{
    claims->flaws.muted = name_is_second(wanted->row);
    *holding = (struct holding){0};
    holding->codes = take_any(claims, wanted->name.text, code_suffixes, COUNT_OF(code_suffixes), &claims->code_guess);
    holding->suffix = code_suffixes[claims->code_guess];
    if (!holding->codes) {
        claims_skip_weight(claims, wanted->name.text); /* its scales may lie in a file that is there */
        blame(&claims->flaws, MISSING, suffixed(wanted->name.text, wanted->row->in_blocks ? "_blocks" : "").text);
        return false;
    }
    const struct tensor *plain = *holding->suffix ? NULL : holding->codes;
    if (role_infos[wanted->row->role].use == USE_TABLE) {
        holding->scheme.type = TYPE_F32;
        return check_table(claims, wanted, holding->codes);
    }
    if (plain && wanted->row->in_blocks) {
        blame(&claims->flaws, TURNED, plain->name);
        return false;
    }
    if (!plain || (plain->type == TYPE_COUNT && claims->checkpoint->format == FORMAT_SAFETENSORS))
        return take_quantized(claims, wanted, holding);
    holding->scheme.type = plain->type;
    if (has_dimensions(plain, wanted->dimensions))
        return plain->type != TYPE_COUNT;
    blame_shape(&claims->flaws, MISSHAPEN, plain, wanted->dimensions);
    return false;
}

struct stored_matrix holding_matrix(const struct holding *holding, const struct wanted_weight *wanted, uint32_t expert,
                                    struct stored_factor *factor)
{
    enum packing packing = wanted->row->packing;
    struct stored_matrix matrix = {
        .type = (uint8_t)holding->scheme.type,
        .conversion = (uint8_t)wanted->row->conversion,
        .weave = packing == WOVEN_FIRST    ? EVEN_ROWS
                 : packing == WOVEN_SECOND ? ODD_ROWS
                                           : UNWOVEN,
        .row_count = rows_of_one(wanted),
        .width = dimensions_width(wanted->dimensions),
        .file = holding->codes->file,
    };
    if (role_infos[wanted->row->role].use == USE_TABLE && has_dtype(holding->codes, "I64"))
        matrix.width *= 2;
    uint64_t place =
        name_is_stacked(wanted->row) ? (expert << packing_is_paired(packing)) + (packing == FUSED_SECOND) : 0;
    matrix.offset = holding->codes->offset + place * matrix.row_count * type_bytes(matrix.type, matrix.width);
    if (!holding->scales)
        return matrix;

    matrix.scales = (struct stored_scales){.file = holding->scales->file,
                                           .type = (uint8_t)holding->scale_type,
                                           .row_shift = holding->scheme.row_shift,
                                           .column_shift = holding->scheme.column_shift,
                                           .factor_divides = holding->factor_divides};
    if (holding->scheme.row_shift == SHIFT_WHOLE)
        place = item_count(holding->scales) > 1 ? expert : 0;
    matrix.scales.offset = holding->scales->offset + place * stored_grid_bytes(&matrix, 0, matrix.row_count);
    if (holding->factor)
        *factor = (struct stored_factor){holding->factor->offset +
                                             (item_count(holding->factor) > 1 ? expert : 0) * sizeof(float),
                                         holding->factor->file};
    return matrix;
}

/* ---- Reports ---- */

/* Old checkpoints hold RoPE's frequencies, which transformers too derives from the config. A packed weight's shape
 * repeats what the settings say. */
static bool is_redundant(const struct claims *claims, const struct tensor *tensor)
{
    return strstr(tensor->name, ".rotary_emb.inv_freq") ||
           (claims->quantization->declared && (has_suffix(tensor->name, "_shape") || is_activation_scale(tensor)));
}

size_t claims_report(struct claims *claims, bool with_missing, struct objections *objections)
{
    claims->flaws.muted = false;
    for (size_t i = 0; i < claims->checkpoint->tensor_count; i++) {
        const struct tensor *tensor = &claims->checkpoint->tensors[i];
        if (!claims->claimed[i] && !is_redundant(claims, tensor))
            blame(&claims->flaws, UNCLAIMED, tensor->name);
    }
    if (!with_missing)
        claims->flaws.offenders[MISSING].count = 0;
    flaws_report(&claims->flaws, objections);
    return claims->flaws.offenders[FOREIGN].count > 0;
}
