#include "tools/census/exchange.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/format/json.h"
#include "io/text_file.h"
#include "io/whole_file.h"
#include "tools/report.h"

#define FORMAT_NAME "sluice-census"
#define CURE "Correct that, or export the census again."

enum { FORMAT_VERSION = 1, FILE_LIMIT_BYTES = 64 * MIB, EXACT_DIGITS = 17 };

struct identity_text identity_text(uint64_t identity)
{
    struct identity_text result;
    snprintf(result.text, sizeof result.text, "%016" PRIx64, identity);
    return result;
}

/* Appends to a list that may be NULL for lack of memory, and then is again. */
static json_t *appended(json_t *list, json_t *item)
{
    if (json_array_append_new(list, item) == 0)
        return list;
    json_decref(list);
    return NULL;
}

static json_t *layers_to_json(const struct tally *tally)
{
    json_t *layers = json_array();
    for (const struct tally_layer *layer = tally->layers; layer < tally->layers + tally->shape.layer_count; layer++) {
        json_t *uses = json_array();
        for (uint32_t expert = 0; expert < tally->shape.expert_count; expert++)
            uses = appended(uses, json_real(layer->uses[expert]));
        layers = appended(layers, json_pack("{sI sf so}", "tokens", (json_int_t)layer->tokens, "weight", layer->weight,
                                            "uses", uses));
    }
    return layers;
}

status census_export(const char *path, const struct census_subject *subject, const struct tally *tally,
                     struct error *error)
{
    json_t *root = json_pack("{ss si so ss ss si si si so}", "format", FORMAT_NAME, "version", FORMAT_VERSION, "model",
                             json_lenient_string(subject->name, strlen(subject->name)), "identity",
                             identity_text(subject->identity).text, "family", subject->family, "layer_count",
                             (int)tally->shape.layer_count, "expert_count", (int)tally->shape.expert_count, "top_k",
                             (int)tally->shape.top_k, "layers", layers_to_json(tally));
    char *text = json_dumps(root, JSON_INDENT(1) | JSON_REAL_PRECISION(EXACT_DIGITS));
    json_decref(root);
    if (!text)
        return FAIL_NO_MEMORY(error);
    size_t size = strlen(text);
    text[size] = '\n';
    status result = file_write_all(path, text, size + 1, error);
    free(text);
    return result;
}

/* Tools that save JSON again write 8 as 8.0 and the reverse, so either is taken. */
static bool read_number(const json_t *value, double most, double *number)
{
    *number = json_number_value(value);
    return json_is_number(value) && tally_accepts(*number, most);
}

static bool read_whole(const json_t *object, const char *key, double *number)
{
    return read_number(json_object_get(object, key), TALLY_LIMIT, number) && *number == floor(*number);
}

static status check_format(const char *path, const json_t *root, struct error *error)
{
    const char *format = json_string_value(json_object_get(root, "format"));
    if (!format || strcmp(format, FORMAT_NAME) != 0)
        return FAIL(error,
                    "%s is not an exported census: it lacks \"format\": \"" FORMAT_NAME
                    "\". Name a file that `sluice census --export` wrote.",
                    path);
    double version;
    if (!read_whole(root, "version", &version) || version < 1)
        return FAIL(error, "In %s, \"version\" must be a whole number from 1. " CURE, path);
    if (version > FORMAT_VERSION)
        return FAIL(error, "%s has format version %.0f and this sluice reads version %d. Upgrade sluice.", path,
                    version, FORMAT_VERSION);
    return OK;
}

static status check_shape(const char *path, const json_t *root, const struct census_subject *subject,
                          struct tally_shape shape, struct error *error)
{
    static const char *const keys[] = {"layer_count", "expert_count", "top_k"};
    double found[COUNT_OF(keys)];
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (!read_whole(root, keys[i], &found[i]))
            return FAIL(error, "In %s, \"%s\" must be a whole number. " CURE, path, keys[i]);
    const char *family = json_string_value(json_object_get(root, "family"));
    if (!family)
        return FAIL(error, "In %s, \"family\" must be a string. " CURE, path);
    if (strcmp(family, subject->family) == 0 && found[0] == shape.layer_count && found[1] == shape.expert_count &&
        found[2] == shape.top_k)
        return OK;
    return FAIL(error,
                "%s is the census of another model (%.40s, %.0f layers, %.0f experts, %.0f chosen) than %s (%s, %u "
                "layers, %u experts, %u chosen). Import it into the model that it came from, in any quantization.",
                path, family, found[0], found[1], found[2], subject->name, subject->family, shape.layer_count,
                shape.expert_count, shape.top_k);
}

static status read_layer(const char *path, const json_t *object, uint32_t index, struct tally *tally,
                         struct error *error)
{
    struct tally_layer *layer = &tally->layers[index];
    if (!read_whole(object, "tokens", &layer->tokens))
        return FAIL(error, "In %s, layers[%u].tokens must be a whole number from 0 to %g. " CURE, path, index,
                    TALLY_LIMIT);
    if (!read_number(json_object_get(object, "weight"), layer->tokens > 0 ? TALLY_LIMIT : 0, &layer->weight))
        return FAIL(error, "In %s, layers[%u].weight must be a number from 0 to %g, and 0 without tokens. " CURE, path,
                    index, TALLY_LIMIT);
    const json_t *uses = json_object_get(object, "uses");
    if (json_array_size(uses) != tally->shape.expert_count)
        return FAIL(error, "In %s, layers[%u].uses must be a list of %u numbers, one for each expert. " CURE, path,
                    index, tally->shape.expert_count);
    for (uint32_t expert = 0; expert < tally->shape.expert_count; expert++)
        if (!read_number(json_array_get(uses, expert), layer->weight, &layer->uses[expert]))
            return FAIL(error, "In %s, layers[%u].uses[%u] must be a number from 0 to the layer's weight, %g. " CURE,
                        path, index, expert, layer->weight);
    return OK;
}

static status read_census(const char *path, const json_t *root, const struct census_subject *subject,
                          struct tally *tally, struct error *error)
{
    TRY(check_format(path, root, error));
    TRY(check_shape(path, root, subject, tally->shape, error));
    const json_t *layers = json_object_get(root, "layers");
    if (json_array_size(layers) != tally->shape.layer_count)
        return FAIL(error, "In %s, \"layers\" must be a list of %u objects. " CURE, path, tally->shape.layer_count);
    for (uint32_t layer = 0; layer < tally->shape.layer_count; layer++)
        TRY(read_layer(path, json_array_get(layers, layer), layer, tally, error));
    return OK;
}

status census_import(const char *path, const struct census_subject *subject, struct tally *tally, bool *is_foreign,
                     struct error *error)
{
    char *text;
    size_t size;
    TRY(file_read_text(path, FILE_LIMIT_BYTES, &text, &size, error));
    json_t *root;
    status result = json_parse(text, size, path, &root, error);
    free(text);
    if (result != OK)
        return FAIL(error, "%s Name a whole file that `sluice census --export` wrote.", error->message);
    result = read_census(path, root, subject, tally, error);
    const char *identity = json_string_value(json_object_get(root, "identity"));
    *is_foreign = !identity || strcmp(identity, identity_text(subject->identity).text) != 0;
    json_decref(root);
    return result;
}
