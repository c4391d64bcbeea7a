/* Turns a dense Llama into a mixture of experts that computes the same. */
#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "engine/models/settings.h"
#include "io/text_file.h"
#include "tools/synth/assemble.h"
#include "tools/synth/noise.h"

struct upcycling {
    const struct checkpoint *checkpoint;
    struct blueprint dense;
    uint64_t seed;
};

/* The router has no original, and takes its type from the gate. */
static const struct stored_matrix *original_of(const struct upcycling *upcycling, enum role role, uint32_t layer)
{
    if (role >= FIRST_EXPERT_ROLE)
        role = ROLE_GATE + (role - ROLE_EXPERT_GATE);
    return blueprint_matrix(&upcycling->dense, role == ROLE_ROUTER ? ROLE_GATE : role, layer, 0);
}

static enum weight_type type_of(void *context, enum role role, uint32_t layer)
{
    return original_of(context, role, layer)->type;
}

static status read_rows(const struct upcycling *upcycling, const struct stored_matrix *matrix, uint32_t first,
                        uint32_t count, uint8_t *bytes, struct error *error)
{
    const char *path = upcycling->checkpoint->files[matrix->file].path;
    FILE *file = fopen(path, "rbe");
    if (!file)
        return FAIL(error, "%s cannot be opened: %s. Check the file and try again.", path, strerror(errno));
    size_t row_bytes = type_bytes(matrix->type, matrix->width);
    bool whole = fseeko(file, (off_t)(matrix->offset + first * row_bytes), SEEK_SET) == 0 &&
                 fread(bytes, row_bytes, count, file) == count;
    fclose(file);
    return whole ? OK : FAIL(error, "%s could not be read in full. Fetch this file again.", path);
}

/* Hidden units are the rows of gate and up, and the columns of down. */
static void reorder_units(const struct rows *rows, const uint8_t *original, const uint32_t *order, uint8_t *bytes)
{
    size_t weight_bytes = type_bytes(rows->type, 1), row_bytes = weight_bytes * rows->width;
    for (uint32_t row = rows->first; row < rows->first + rows->count; row++, bytes += row_bytes) {
        if (rows->role != ROLE_EXPERT_DOWN)
            memcpy(bytes, original + order[row] * row_bytes, row_bytes);
        else
            for (uint32_t unit = 0; unit < rows->width; unit++)
                memcpy(bytes + unit * weight_bytes, original + row * row_bytes + order[unit] * weight_bytes,
                       weight_bytes);
    }
}

static status fill_expert(const struct upcycling *upcycling, const struct rows *rows, uint64_t key, uint8_t *bytes,
                          struct error *error)
{
    const struct stored_matrix *matrix = original_of(upcycling, rows->role, rows->layer);
    uint32_t unit_count = upcycling->dense.shape.ffn_width, *order = calloc(unit_count, sizeof *order);
    uint8_t *original = malloc(matrix->row_count * type_bytes(matrix->type, matrix->width));
    status result =
        order && original ? read_rows(upcycling, matrix, 0, matrix->row_count, original, error) : FAIL_NO_MEMORY(error);
    if (result == OK) {
        noise_order(unit_count, key, order);
        reorder_units(rows, original, order, bytes);
    }
    free(order);
    free(original);
    return result;
}

static status fill(void *context, const struct rows *rows, uint8_t *bytes, struct error *error)
{
    const struct upcycling *upcycling = context;
    uint64_t layer_key = subkey(upcycling->seed, rows->layer);
    if (rows->role >= FIRST_EXPERT_ROLE)
        return fill_expert(upcycling, rows, subkey(layer_key, rows->expert), bytes, error);
    if (rows->role != ROLE_ROUTER)
        return read_rows(upcycling, original_of(upcycling, rows->role, rows->layer), rows->first, rows->count, bytes,
                         error);
    for (uint32_t row = 0; row < rows->count; row++)
        noise_row(rows->type, rows->width, 1 / sqrtf((float)rows->width), subkey(~layer_key, rows->first + row),
                  bytes + row * type_bytes(rows->type, rows->width));
    return OK;
}

static void carry_token_ids(const struct checkpoint *checkpoint, struct writer *writer, const char *key)
{
    double id = 0;
    if (checkpoint_number(checkpoint, key, &id) && id >= 0 && id < VOCABULARY_LIMIT)
        writer_number(writer, key, SETTING_COUNT, id);

    size_t count = 0;
    const double *listed = checkpoint_numbers(checkpoint, key, &count);
    int32_t ids[16];
    size_t kept = 0;
    for (size_t i = 0; listed && i < MIN(count, COUNT_OF(ids)); i++)
        if (listed[i] >= 0 && listed[i] < VOCABULARY_LIMIT)
            ids[kept++] = (int32_t)listed[i];
    if (kept > 0)
        writer_integers(writer, key, ids, kept);
}

static status carry_tokenizer(void *context, struct writer *writer, struct error *error)
{
    static const char *const names[] = {"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json",
                                        "generation_config.json", "chat_template.jinja"};
    const struct checkpoint *checkpoint = ((const struct upcycling *)context)->checkpoint;
    carry_token_ids(checkpoint, writer, "bos_token_id");
    carry_token_ids(checkpoint, writer, "eos_token_id");
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        char path[PATH_MAX], *bytes = NULL;
        size_t size = 0;
        snprintf(path, sizeof path, "%s/%s", checkpoint->folder, names[i]);
        if (access(path, F_OK) != 0)
            continue;
        TRY(file_read_all(path, 256 * MIB, &bytes, &size, error));
        writer_file(writer, names[i], bytes, size);
        free(bytes);
    }
    return OK;
}

static status write_mixture(struct upcycling *upcycling, uint32_t expert_count, const struct destination *destination,
                            struct error *error)
{
    const struct checkpoint *checkpoint = upcycling->checkpoint;
    if (family_of(checkpoint) != &llama_family || checkpoint->format != FORMAT_SAFETENSORS)
        return FAIL(error,
                    "%s is not a dense Llama in safetensors. Give --upcycle one, such as "
                    "HuggingFaceTB/SmolLM2-135M-Instruct.",
                    checkpoint->name);
    struct quantization quantization;
    if (!quantization_read(checkpoint, &quantization, &(struct objections){error, checkpoint->name, 0}) ||
        quantization.declared)
        return FAIL(error, "%s is quantized, so its units cannot be reordered. Give --upcycle the original in floats.",
                    checkpoint->name);
    TRY(blueprint_read(checkpoint, &upcycling->dense, error));
    bool tied =
        settings_tied(&(struct reading){.checkpoint = checkpoint, .naming = naming_of(checkpoint, &llama_family)});
    struct assembly assembly = {&mixtral_family, upcycling->dense.shape, tied,        false, upcycling,
                                type_of,         carry_tokenizer,        .fill = fill};
    assembly.shape.expert_count = expert_count;
    assembly.shape.top_k = MIN(expert_count, 2);
    status result = assemble(&assembly, destination, error);
    blueprint_free(&upcycling->dense);
    return result;
}

status synth_upcycle(const char *dense_model, uint32_t expert_count, uint64_t seed,
                     const struct destination *destination, struct error *error)
{
    if (destination_format(destination) != FORMAT_SAFETENSORS)
        return MISUSE(error, "--upcycle writes a safetensors folder. Give an --out that does not end in .gguf.");
    struct checkpoint *checkpoint = NULL;
    TRY(checkpoint_open(dense_model, &checkpoint, error));
    status result =
        write_mixture(&(struct upcycling){.checkpoint = checkpoint, .seed = seed}, expert_count, destination, error);
    checkpoint_close(checkpoint);
    return result;
}
