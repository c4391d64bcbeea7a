#include "engine/models/family.h"

#include <stdio.h>
#include <string.h>

#include "engine/models/keys.h"

const struct family *const families[] = {
    &qwen3moe_family, &qwen35moe_family, &qwen35_family,      &gpt_oss_family,
    &gemma4_family,   &deepseek2_family, &glm4moelite_family, &glm_dsa_family,
    &kimi_k3_family,  &deepseek4_family, &inkling_family,     &granitemoe_family,
    &olmoe_family,    &llama_family,     &mixtral_family,     NULL,
};

const char *const architecture_keys[FORMAT_COUNT] = {"general.architecture", "model_type"};

const struct family *family_named(const char *name)
{
    const struct family *const *family = families;
    while (*family && strcmp((*family)->name, name) != 0)
        family++;
    return *family;
}

const char *architecture_of(const struct checkpoint *checkpoint)
{
    const char *inner = checkpoint_text(checkpoint, WRAPPED_SETTINGS "model_type");
    return inner ? inner : checkpoint_text(checkpoint, architecture_keys[checkpoint->format]);
}

const struct family *family_of(const struct checkpoint *checkpoint)
{
    const char *architecture = architecture_of(checkpoint);
    if (!architecture)
        return NULL;

    /* GGUF gives a dense family and its mixture the same architecture. */
    char key[128];
    double expert_count = 0;
    snprintf(key, sizeof key, "%s.expert_count", architecture);
    bool has_experts = checkpoint_number(checkpoint, key, &expert_count) && expert_count != 0;

    const struct family *found = NULL;
    for (const struct family *const *family = families; *family; family++)
        if (spellings_have((*family)->architectures[checkpoint->format], architecture, strlen(architecture)) &&
            (!found || (found->has_experts != has_experts && (*family)->has_experts == has_experts)))
            found = *family;
    return found;
}

const struct preset *family_preset(const struct family *family, const char *name)
{
    for (const struct preset *preset = family->presets; preset->name; preset++)
        if (strcmp(preset->name, name) == 0)
            return preset;
    return NULL;
}
