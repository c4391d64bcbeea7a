#include "engine/advice.h"

#include <math.h>

#include "engine/format/json.h"
#include "engine/model.h"
#include "io/log.h"

#define FILE_NAME "generation_config.json"

static const struct setting_name {
    const char *in_json, *in_gguf;
    double least, most;
} names[ADVISED_COUNT] = {
    [ADVISED_TEMPERATURE] = {"temperature", "general.sampling.temp", 0, 100},
    [ADVISED_TOP_K] = {"top_k", "general.sampling.top_k", -1, INT32_MAX},
    [ADVISED_TOP_P] = {"top_p", "general.sampling.top_p", 0, 1},
    [ADVISED_MIN_P] = {"min_p", "general.sampling.min_p", 0, 1},
    [ADVISED_REPEAT_PENALTY] = {"repetition_penalty", "general.sampling.penalty_repeat", 0.01, 100},
    [ADVISED_PENALTY_WINDOW] = {"penalty_last_n", "general.sampling.penalty_last_n", -1, INT32_MAX},
};

static void note(struct advice *advice, enum advised setting, double value, const char *key, const char *file)
{
    const struct setting_name *name = &names[setting];
    advice->values[setting] = value;
    advice->has[setting] = value >= name->least && value <= name->most;
    if (!advice->has[setting])
        log_line("%s in %s is skipped: it is not a number from %.10g to %.10g.", key, file, name->least, name->most);
}

/* As with end tokens, an id beyond the vocabulary is passed over. */
static status ban(struct advice *advice, double token, uint32_t vocabulary_size, struct error *error)
{
    if (!(token >= 0 && token < vocabulary_size))
        return OK;
    return buffer_append(&advice->bans, &(sluice_bias){(int32_t)token, -INFINITY}, sizeof(sluice_bias), error);
}

static status read_gguf(const struct checkpoint *checkpoint, uint32_t vocabulary_size, struct advice *advice,
                        struct error *error)
{
    for (enum advised setting = 0; setting < ADVISED_COUNT; setting++) {
        const char *key = names[setting].in_gguf;
        double value;
        if (checkpoint_has(checkpoint, key))
            note(advice, setting, checkpoint_number(checkpoint, key, &value) ? value : NAN, key, checkpoint->name);
    }
    size_t count = 0;
    const double *tokens = checkpoint_numbers(checkpoint, "tokenizer.ggml.suppress_tokens", &count);
    for (size_t i = 0; tokens && i < count; i++)
        TRY(ban(advice, tokens[i], vocabulary_size, error));
    return OK;
}

static double number_of(const json_t *value)
{
    return json_is_number(value) ? json_number_value(value) : NAN;
}

static status read_json(const json_t *root, uint32_t vocabulary_size, struct advice *advice, struct error *error)
{
    for (enum advised setting = 0; setting < ADVISED_COUNT; setting++) {
        const json_t *value = json_object_get(root, names[setting].in_json);
        if (value && !json_is_null(value))
            note(advice, setting, number_of(value), names[setting].in_json, FILE_NAME);
    }
    if (json_is_false(json_object_get(root, "do_sample")))
        note(advice, ADVISED_TEMPERATURE, 0, "do_sample", FILE_NAME);
    const json_t *tokens = json_object_get(root, "suppress_tokens");
    for (size_t i = 0; i < json_array_size(tokens); i++)
        TRY(ban(advice, number_of(json_array_get(tokens, i)), vocabulary_size, error));
    return OK;
}

status advice_read(const struct checkpoint *checkpoint, uint32_t vocabulary_size, struct advice *advice,
                   struct error *error)
{
    if (checkpoint->format == FORMAT_GGUF)
        return read_gguf(checkpoint, vocabulary_size, advice, error);
    json_t *root;
    TRY(json_read_optional(checkpoint->folder, FILE_NAME, &root, error));
    status result = read_json(root, vocabulary_size, advice, error);
    json_decref(root);
    return result;
}

static double advised_or(const struct advice *advice, enum advised setting, double otherwise)
{
    return advice->has[setting] ? advice->values[setting] : otherwise;
}

sluice_sampling sluice_advised_sampling(const sluice_model *model, sluice_sampling sampling)
{
    const struct advice *advice = &model->advice;
    sampling.temperature = (float)advised_or(advice, ADVISED_TEMPERATURE, sampling.temperature);
    sampling.top_p = (float)advised_or(advice, ADVISED_TOP_P, sampling.top_p);
    sampling.min_p = (float)advised_or(advice, ADVISED_MIN_P, sampling.min_p);
    /* In the files -1 is all, and a window of 0 turns the penalty off. */
    sampling.top_k = (uint32_t)fmax(advised_or(advice, ADVISED_TOP_K, sampling.top_k), 0);
    if (advised_or(advice, ADVISED_PENALTY_WINDOW, 1) != 0) {
        sampling.repeat_penalty = (float)advised_or(advice, ADVISED_REPEAT_PENALTY, sampling.repeat_penalty);
        sampling.penalty_window =
            (uint32_t)fmax(advised_or(advice, ADVISED_PENALTY_WINDOW, sampling.penalty_window), 0);
    }
    return sampling;
}
