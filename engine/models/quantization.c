#include "engine/models/quantization.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "engine/format/paths.h"
#include "engine/models/colibri.h"

#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

static const struct scheme mxfp4 = {TYPE_MXFP4_PACKED, 0, 5}, nvfp4 = {TYPE_NVFP4_PACKED, 0, 4};
static const struct scheme fp8_by_tensor = {TYPE_FP8, SHIFT_WHOLE, SHIFT_WHOLE};

/* An object of the config. */
struct section {
    const struct checkpoint *checkpoint;
    struct quantization *quantization;
    struct objections *objections;
    char key[512];
};

static struct section within(const struct section *section, const char *name)
{
    struct section inner = *section;
    snprintf(inner.key, sizeof inner.key, "%.300s.%.100s", section->key, name);
    return inner;
}

static bool has(const struct section *section, const char *name)
{
    return checkpoint_has(section->checkpoint, within(section, name).key);
}

/* NAN if it is there but no number. */
static double number_of(const struct section *section, const char *name, double absent)
{
    double value = has(section, name) ? NAN : absent;
    checkpoint_number(section->checkpoint, within(section, name).key, &value);
    return value;
}

static bool is_one_of(const struct section *section, const char *name, const char *const *texts)
{
    const char *text = checkpoint_text(section->checkpoint, within(section, name).key);
    for (; text && *texts; texts++)
        if (strcasecmp(text, *texts) == 0)
            return true;
    return false;
}

static void refuse(const struct section *section, const char *name, const char *reason)
{
    struct section setting = within(section, name);
    const char *text = checkpoint_text(section->checkpoint, setting.key);
    double number = number_of(section, name, NAN);
    OBJECT(section->objections, "The setting %s", setting.key);
    if (text)
        error_append(section->objections->error, " is \"%.60s\"", text);
    else if (!isnan(number))
        error_append(section->objections->error, " is %.10g", number);
    else
        error_append(section->objections->error, has(section, name) ? " cannot be followed" : " is missing");
    error_append(section->objections->error, ": %s.", reason);
}

static void allow_only(const struct section *section, const char *name, const char *const *texts, const char *reason)
{
    if (has(section, name) && !is_one_of(section, name, texts))
        refuse(section, name, reason);
}

static void add(const struct section *section, struct scheme scheme)
{
    struct quantization *all = section->quantization;
    for (const struct scheme *known = all->schemes; known < all->schemes + all->scheme_count; known++)
        if (known->type == scheme.type && known->row_shift == scheme.row_shift &&
            known->column_shift == scheme.column_shift)
            return;
    if (all->scheme_count < SCHEME_LIMIT)
        all->schemes[all->scheme_count++] = scheme;
    else
        OBJECT(section->objections, "The setting %s is one scheme more than the %d that sluice takes.", section->key,
               SCHEME_LIMIT);
}

static bool shift_of(double size, uint32_t least, uint8_t *shift)
{
    for (*shift = 0; *shift < SHIFT_WHOLE; ++*shift)
        if (size == (double)(1u << *shift))
            return size >= least;
    return false;
}

static void add_blocks(const struct section *section, const char *name, enum weight_type type)
{
    size_t count = 0;
    const double *sizes = checkpoint_numbers(section->checkpoint, within(section, name).key, &count);
    struct scheme scheme = {.type = type};
    if (count == 2 && shift_of(sizes[0], 1, &scheme.row_shift) &&
        shift_of(sizes[1], type_infos[type].block_weights, &scheme.column_shift))
        add(section, scheme);
    else
        refuse(section, name, "a block's rows and columns must be powers of two, with at least 16 columns (int4: 32)");
}

/* ---- compressed-tensors ---- */

static void add_grid(const struct section *weights, enum weight_type type)
{
    double group_size = number_of(weights, "group_size", 0);
    struct scheme scheme = {type, 0, SHIFT_WHOLE};
    allow_only(weights, "strategy", LIST("tensor", "channel", "group", "block"),
               "scales may be by tensor, channel, group or block");
    bool by_row = is_one_of(weights, "strategy", LIST("channel")) || group_size == -1;
    if (is_one_of(weights, "strategy", LIST("block")))
        add_blocks(weights, "block_structure", type);
    else if (!by_row && group_size == 0 && !is_one_of(weights, "strategy", LIST("group")))
        add(weights, (struct scheme){type, SHIFT_WHOLE, SHIFT_WHOLE});
    else if (by_row || shift_of(group_size, type_infos[type].block_weights, &scheme.column_shift))
        add(weights, scheme);
    else
        refuse(weights, "group_size", "a group must be a whole row, or a power of two from 32 (FP8: 16)");
}

static void read_weights(const struct section *weights)
{
    if (number_of(weights, "symmetric", 1) != 1)
        refuse(weights, "symmetric", "sluice lacks zero points");
    /* These two orders steer only the calibration. */
    if (number_of(weights, "actorder", 0) != 0)
        allow_only(weights, "actorder", LIST("weight", "static"), "sluice lacks reordered columns (g_idx)");
    if (has(weights, "sub_block_structure"))
        refuse(weights, "sub_block_structure", "sluice lacks scales within blocks");
    allow_only(weights, "type", LIST("int", "float"), "weights may be int or float");

    bool is_float = is_one_of(weights, "type", LIST("float"));
    double bits = number_of(weights, "num_bits", 8), group_size = number_of(weights, "group_size", 0);
    if (bits == (is_float ? 8 : 4))
        add_grid(weights, is_float ? TYPE_FP8 : TYPE_INT4_PACKED);
    else if (bits != 4)
        refuse(weights, "num_bits", "integers may have 4 bits, and floats 4 or 8");
    else if (group_size == 16 || group_size == 32)
        add(weights, group_size == 16 ? nvfp4 : mxfp4);
    else
        refuse(weights, "group_size", "floats of 4 bits come in groups of 16 (NVFP4) or 32 (MXFP4)");
}

static void read_format(const struct section *section)
{
    if (is_one_of(section, "format", LIST("mxfp4-pack-quantized")))
        add(section, mxfp4);
    allow_only(section, "format",
               LIST("dense", "float-quantized", "naive-quantized", "pack-quantized", "mxfp4-pack-quantized",
                    "nvfp4-pack-quantized", "mxfp8-quantized", "mixed-precision"),
               "sluice cannot unpack this format");
}

static bool has_members(const struct section *section, const char *name)
{
    return checkpoint_member(section->checkpoint, within(section, name).key, &(size_t){0}) != NULL;
}

static void read_compressed_tensors(const struct section *config)
{
    read_format(config);
    if (has_members(config, "sparsity_config") && !is_one_of(config, "sparsity_config.format", LIST("dense")))
        refuse(config, "sparsity_config", "sluice lacks sparse storage");
    if (has_members(config, "transform_config"))
        refuse(config, "transform_config", "sluice lacks transforms of weights and activations");
    struct section groups = within(config, "config_groups");
    const char *name;
    for (size_t cursor = 0; (name = checkpoint_member(config->checkpoint, groups.key, &cursor));) {
        struct section group = within(&groups, name), weights = within(&group, "weights");
        read_format(&group);
        if (has(&group, "weights"))
            read_weights(&weights);
    }
}

/* ---- The other methods ---- */

static void read_fp8(const struct section *config)
{
    allow_only(config, "fmt", LIST("e4m3"), "FP8 must be E4M3");
    if (has(config, "weight_block_size"))
        add_blocks(config, "weight_block_size", TYPE_FP8);
    else
        add(config, fp8_by_tensor);
    /* DeepSeek-V4's experts. Not all of its configs have expert_dtype, nor all in one place. */
    if (is_one_of(config, "scale_fmt", LIST("ue8m0")) || has(config, "expert_dtype") ||
        checkpoint_has(config->checkpoint, "expert_dtype"))
        add(config, mxfp4);
}

static void read_modelopt(const struct section *config)
{
    bool has_fp8 = is_one_of(config, "quant_algo", LIST("FP8", "MIXED_PRECISION"));
    bool has_nvfp4 = is_one_of(config, "quant_algo", LIST("NVFP4", "W4A16_NVFP4", "MIXED_PRECISION"));
    if (!has_fp8 && !has_nvfp4)
        refuse(config, "quant_algo", "of ModelOpt's algorithms sluice has FP8, NVFP4 and their mixture");
    if (has_fp8)
        add(config, fp8_by_tensor);
    if (has_nvfp4 && number_of(config, "group_size", 16) != 16)
        refuse(config, "group_size", "NVFP4 comes in groups of 16");
    else if (has_nvfp4)
        add(config, nvfp4);
}

static bool read_config(const struct checkpoint *checkpoint, struct quantization *quantization,
                        struct objections *objections)
{
    static const char *const keys[] = {"quantization_config", "text_config.quantization_config", "compression_config",
                                       "hf_quant_config.quantization"};
    struct section config = {checkpoint, quantization, objections, ""};
    for (size_t i = 0; i < COUNT_OF(keys) && checkpoint->format == FORMAT_SAFETENSORS && !quantization->declared; i++) {
        snprintf(config.key, sizeof config.key, "%s", keys[i]);
        quantization->declared = checkpoint_has(checkpoint, keys[i]);
    }
    if (!quantization->declared)
        return true;

    size_t earlier_count = objections->count;
    if (has(&config, "quant_algo"))
        read_modelopt(&config);
    else if (is_one_of(&config, "quant_method", LIST("compressed-tensors")))
        read_compressed_tensors(&config);
    else if (is_one_of(&config, "quant_method", LIST("fp8")))
        read_fp8(&config);
    else if (is_one_of(&config, "quant_method", LIST("mxfp4")))
        add(&config, mxfp4);
    else if (!has(&config, "quant_method") && checkpoint_has(checkpoint, "quantization.bits"))
        OBJECT(objections, "It is quantized for MLX, whose packing sluice cannot read.");
    else
        refuse(&config, "quant_method", "sluice reads fp8, mxfp4, compressed-tensors, and modelopt with a quant_algo");
    if (objections->count == earlier_count)
        return true;
    error_append(objections->error, " " QUANTIZATION_CURE);
    return false;
}

static bool has_flat_matrices(const struct checkpoint *checkpoint)
{
    for (size_t i = 0; i < checkpoint->tensor_count && checkpoint->format == FORMAT_SAFETENSORS; i++)
        if (checkpoint->tensors[i].type == TYPE_F32 && has_suffix(checkpoint->tensors[i].name, COLIBRI_SCALES))
            return true;
    return false;
}

bool quantization_read(const struct checkpoint *checkpoint, struct quantization *quantization,
                       struct objections *objections)
{
    *quantization = (struct quantization){.has_flat = has_flat_matrices(checkpoint)};
    if (!quantization->has_flat)
        return read_config(checkpoint, quantization, objections);
    /* The config is that of the source, of which only some tensors may be left. */
    struct error unheard;
    read_config(checkpoint, quantization, &(struct objections){&unheard, "", 0});
    quantization->declared = true;
    return true;
}
