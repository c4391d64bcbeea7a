#include "engine/models/claims.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/format/paths.h"

enum { KIND_LIMIT = 64, TYPE_GROUP_LIMIT = 32 };

enum flaw {
    MISSING,
    MISSHAPEN,
    UNDECLARED,
    ILL_SCALED,
    ILL_FITTING,
    NOT_MULTIPLIED,
    NOT_WHOLE,
    TURNED,
    UNCLAIMED,
    FLAW_COUNT
};

static const char *const flaw_texts[FLAW_COUNT] = {
    [MISSING] = "missing",
    [MISSHAPEN] = "not of the shape that the settings give",
    [UNDECLARED] = "quantized in a way that the settings do not declare",
    [ILL_SCALED] = "not of the type and shape that such scales have",
    [ILL_FITTING] = "of a size that sluice cannot take in that type",
    [NOT_MULTIPLIED] = "quantized, where sluice needs floats",
    [NOT_WHOLE] = "not I32 or I64, as a table of experts must be",
    [TURNED] = "transposed, as in copies of gpt-oss that were widened from MXFP4",
    [UNCLAIMED] = "of no known use, and skipping weights would give wrong text",
};

/* Tensors with the same flaw. Those whose names differ only in numbers are of one kind, and the first stands for all.
 */
struct offenders {
    size_t count, kind_count;
    uint64_t kinds[KIND_LIMIT];
    struct error examples;
};

struct claims {
    const struct checkpoint *checkpoint;
    const struct quantization *quantization;
    struct offenders offenders[FLAW_COUNT];
    bool muted;     /* a fused tensor is met twice, and counts once */
    bool claimed[]; /* for each tensor of the checkpoint */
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
    {TYPE_NVFP4_PACKED, "", "U8", 2, "_scale_2", false},
    {TYPE_INT4_PACKED, "_packed", "I32", 8, NULL, false},
    {TYPE_MXFP4_PACKED, "_packed", "U8", 2, NULL, false},
    {TYPE_NVFP4_PACKED, "_packed", "U8", 2, "_global_scale", true},
    {TYPE_MXFP4_PACKED, "_blocks", "U8", 2, NULL, false},
};

static const char *const code_suffixes[] = {"", "_packed", "_blocks"};
/* The first multiplies, in spite of its name. */
static const char *const scale_suffixes[] = {"_scale_inv", "_scale", "_scales"};

struct claims *claims_create(const struct checkpoint *checkpoint, const struct quantization *quantization)
{
    struct claims *claims = calloc(1, sizeof *claims + checkpoint->tensor_count * sizeof(bool));
    if (claims) {
        claims->checkpoint = checkpoint;
        claims->quantization = quantization;
    }
    return claims;
}

/* ---- Flaws ---- */

static uint64_t kind_of(const char *name)
{
    uint64_t hash = 0;
    for (; *name; name++)
        hash = *name >= '0' && *name <= '9' ? hash : scramble(hash + (uint8_t)*name);
    return hash;
}

/* Returns the text to go on with if it was taken as an example, or else NULL. */
static struct error *blame(struct claims *claims, enum flaw flaw, const char *name)
{
    struct offenders *offenders = &claims->offenders[flaw];
    if (claims->muted)
        return NULL;
    offenders->count++;
    uint64_t kind = kind_of(name);
    for (size_t k = 0; k < offenders->kind_count; k++)
        if (offenders->kinds[k] == kind)
            return NULL;
    if (offenders->kind_count == KIND_LIMIT)
        return NULL;
    offenders->kinds[offenders->kind_count++] = kind;
    error_append(&offenders->examples, "%s%.200s", offenders->kind_count > 1 ? ", " : "", name);
    return &offenders->examples;
}

static void append_sizes(struct error *text, const char *before, const uint64_t *sizes, uint32_t rank)
{
    error_append(text, "%s[", before);
    for (uint32_t i = 0; i < rank; i++)
        error_append(text, "%s%" PRIu64, i ? ", " : "", sizes[i]);
    error_append(text, "]");
}

static void blame_shape(struct claims *claims, enum flaw flaw, const struct tensor *tensor, struct dimensions wanted)
{
    struct error *text = blame(claims, flaw, tensor->name);
    if (text) {
        append_sizes(text, " is ", tensor->shape, tensor->rank);
        append_sizes(text, " instead of ", wanted.sizes, wanted.rank);
    }
}

static void blame_type(struct claims *claims, enum flaw flaw, const struct tensor *tensor)
{
    struct error *text = blame(claims, flaw, tensor->name);
    if (text)
        error_append(text, " is %.40s", tensor->type_name);
}

/* ---- Tensors ---- */

static struct spelled_name suffixed(const char *name, const char *suffix)
{
    struct spelled_name spelled;
    snprintf(spelled.text, sizeof spelled.text, "%.104s%.23s", name, suffix);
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

/* Those that have a use in a quantized folder, beside the floats. */
static bool is_part_dtype(const struct tensor *tensor)
{
    return has_dtype(tensor, "F8_E4M3") || has_dtype(tensor, "U8") || has_dtype(tensor, "I32") ||
           has_dtype(tensor, "I64") || has_dtype(tensor, "F8_E8M0");
}

/* sluice rounds activations, keys and values by rules of its own. */
static bool is_activation_scale(const struct tensor *tensor)
{
    static const char *const endings[] = {"input_scale",   "input_global_scale", "input_zero_point", "activation_scale",
                                          ".output_scale", ".q_scale",           ".k_scale",         ".v_scale",
                                          ".kv_scale",     ".prob_scale",        ".k_zero_point",    ".v_zero_point"};
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (has_suffix(tensor->name, endings[i]))
            return true;
    return false;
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
        blame_shape(claims, ILL_SCALED, holding->scales, grid_of(wanted, *nearest));
    else
        blame_type(claims, UNDECLARED, holding->codes);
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

static bool check_width(struct claims *claims, const struct wanted_weight *wanted, const struct holding *holding,
                        const struct type_info *type)
{
    uint32_t width = dimensions_width(wanted->dimensions);
    bool too_wide = type->form == FORM_F32 && width > SCALED_FLOAT_WIDTH_LIMIT;
    if (!too_wide && width % type->block_weights == 0)
        return true;
    struct error *text = blame(claims, ILL_FITTING, holding->codes->name);
    if (text)
        error_append(text, " has %u columns (%s takes %s %u)", width, type->name, too_wide ? "up to" : "multiples of",
                     too_wide ? SCALED_FLOAT_WIDTH_LIMIT : type->block_weights);
    return false;
}

/* Where gate ends within a block, nothing tells whether up starts a new one. */
static bool check_halves(struct claims *claims, const struct wanted_weight *wanted, const struct holding *holding)
{
    uint32_t shift = holding->scheme.row_shift;
    enum packing packing = wanted->row->packing;
    bool is_parted =
        packing >= WOVEN_FIRST ? shift == 0 : shift == SHIFT_WHOLE || rows_of_one(wanted) % (1u << shift) == 0;
    if (!packing_is_paired(packing) || is_parted)
        return true;
    struct error *text = blame(claims, ILL_FITTING, holding->codes->name);
    if (text)
        error_append(text, " has gate and up meet within a block of %u rows", 1u << shift);
    return false;
}

static bool check_factor(struct claims *claims, const struct wanted_weight *wanted, const struct holding *holding,
                         const char *suffix)
{
    if (!holding->factor)
        blame(claims, MISSING, suffixed(wanted->name.text, suffix).text);
    else if (holding->factor->type != TYPE_F32)
        blame_type(claims, ILL_SCALED, holding->factor);
    else if (!is_lone_number(holding->factor, wanted))
        blame_shape(claims, ILL_SCALED, holding->factor, (struct dimensions){1, {1}});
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
    for (size_t i = 0; !holding->scales && i < COUNT_OF(scale_suffixes); i++)
        holding->scales = take(claims, wanted->name.text, scale_suffixes[i]);
    take(claims, wanted->name.text, "_shape"); /* which repeats what the settings say */
    const struct spelling *spelling = spelling_of(holding);
    if (!spelling) {
        if (holding->codes->type != TYPE_COUNT || is_part_dtype(holding->codes))
            blame_type(claims, UNDECLARED, holding->codes);
        return false;
    }
    holding->factor = spelling->factor_suffix ? take(claims, wanted->name.text, spelling->factor_suffix) : NULL;
    holding->factor_divides = spelling->factor_divides;
    if (!role_is_multiplied(wanted->row->role)) {
        blame(claims, NOT_MULTIPLIED, holding->codes->name);
        return false;
    }
    if (!check_width(claims, wanted, holding, &type_infos[spelling->type]))
        return false;

    struct dimensions stored = code_dimensions(wanted, spelling);
    if (!has_dimensions(holding->codes, stored))
        blame_shape(claims, MISSHAPEN, holding->codes, stored);
    else if (!holding->scales)
        blame(claims, MISSING,
              suffixed(wanted->name.text, wanted->row->in_blocks       ? "_scales"
                                          : spelling->type == TYPE_FP8 ? "_scale(_inv)"
                                                                       : "_scale")
                  .text);
    else if (!find_scale_type(spelling->type, holding->scales, &holding->scale_type))
        blame_type(claims, ILL_SCALED, holding->scales);
    else
        return find_scheme(claims, wanted, spelling->type, holding) && check_halves(claims, wanted, holding) &&
               (!spelling->factor_suffix || check_factor(claims, wanted, holding, spelling->factor_suffix));
    return false;
}

static bool check_table(struct claims *claims, const struct wanted_weight *wanted, const struct tensor *table)
{
    if (!has_dtype(table, "I32") && !has_dtype(table, "I64"))
        blame_type(claims, NOT_WHOLE, table);
    else if (!has_dimensions(table, wanted->dimensions))
        blame_shape(claims, MISSHAPEN, table, wanted->dimensions);
    else
        return true;
    return false;
}

bool claims_take(struct claims *claims, const struct wanted_weight *wanted, struct holding *holding)
{
    claims->muted = name_is_second(wanted->row);
    *holding = (struct holding){0};
    for (size_t i = 0; !holding->codes && i < COUNT_OF(code_suffixes); i++)
        holding->codes = take(claims, wanted->name.text, holding->suffix = code_suffixes[i]);
    if (!holding->codes) {
        blame(claims, MISSING, suffixed(wanted->name.text, wanted->row->in_blocks ? "_blocks" : "").text);
        return false;
    }
    const struct tensor *plain = *holding->suffix ? NULL : holding->codes;
    if (role_infos[wanted->row->role].use == USE_TABLE) {
        holding->scheme.type = TYPE_F32;
        return check_table(claims, wanted, holding->codes);
    }
    if (plain && wanted->row->in_blocks) {
        blame(claims, TURNED, plain->name);
        return false;
    }
    if (!plain || (plain->type == TYPE_COUNT && claims->checkpoint->format == FORMAT_SAFETENSORS))
        return join(claims, wanted, holding);
    holding->scheme.type = plain->type;
    if (has_dimensions(plain, wanted->dimensions))
        return plain->type != TYPE_COUNT;
    blame_shape(claims, MISSHAPEN, plain, wanted->dimensions);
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

void claims_report(struct claims *claims, struct objections *objections)
{
    claims->muted = false;
    for (size_t i = 0; i < claims->checkpoint->tensor_count; i++) {
        const struct tensor *tensor = &claims->checkpoint->tensors[i];
        /* Old checkpoints hold RoPE's frequencies, which transformers too derives from the config. */
        if (!claims->claimed[i] && !strstr(tensor->name, ".rotary_emb.inv_freq") &&
            !(claims->quantization->declared && is_activation_scale(tensor)))
            blame(claims, UNCLAIMED, tensor->name);
    }
    for (enum flaw flaw = 0; flaw < FLAW_COUNT; flaw++) {
        const struct offenders *offenders = &claims->offenders[flaw];
        if (offenders->count == 0)
            continue;
        OBJECT(objections, "%zu %s %s: %s", offenders->count, offenders->count == 1 ? "tensor is" : "tensors are",
               flaw_texts[flaw], offenders->examples.message);
        if (offenders->count > offenders->kind_count)
            error_append(objections->error, " and %zu %s", offenders->count - offenders->kind_count,
                         offenders->kind_count == KIND_LIMIT ? "others" : "more with other numbers in their names");
        error_append(objections->error, ".");
    }
}

static void advise_types(const struct checkpoint *checkpoint, const struct quantization *quantization,
                         struct error *error)
{
    if (checkpoint->format == FORMAT_SAFETENSORS) {
        error_append(error, "%s. " QUANTIZATION_CURE,
                     quantization->declared ? "" : ", and config.json has no quantization_config to explain them");
        return;
    }
    for (enum weight_type type = 0; type < GGUF_TYPE_COUNT; type++)
        error_append(error, "%s%s", type ? ", " : ". Choose a file that has only ", type_infos[type].name);
    error_append(error, ".");
}

void refuse_types(const struct checkpoint *checkpoint, const struct quantization *quantization,
                  struct objections *objections)
{
    struct {
        const struct tensor *example;
        size_t count;
    } groups[TYPE_GROUP_LIMIT] = {0};
    size_t group_count = 0;
    for (size_t i = 0; i < checkpoint->tensor_count; i++) {
        const struct tensor *tensor = &checkpoint->tensors[i];
        if (tensor->type != TYPE_COUNT || name_is_of_tower(tensor->name) || name_is_of_table(tensor->name) ||
            (quantization->declared && (is_part_dtype(tensor) || is_activation_scale(tensor))))
            continue;
        size_t g = 0;
        while (g < group_count && !has_dtype(groups[g].example, tensor->type_name))
            g++;
        if (g == group_count && g < TYPE_GROUP_LIMIT)
            groups[group_count++].example = tensor;
        if (g < group_count)
            groups[g].count++;
    }
    if (group_count == 0)
        return;
    OBJECT(objections, "It has weight types that are not supported");
    for (size_t g = 0; g < group_count; g++)
        error_append(objections->error, "%s %s (%zu %s %.200s)", g ? "," : ":", groups[g].example->type_name,
                     groups[g].count, groups[g].count == 1 ? "tensor," : "tensors, such as", groups[g].example->name);
    advise_types(checkpoint, quantization, objections->error);
}
