/* sluice synth: writes a seeded random model, or upcycles a dense one. */
#include "tools/synth/synth.h"

#include <inttypes.h>
#include <string.h>

#include "io/log.h"
#include "tools/arguments.h"
#include "tools/interrupt.h"

enum { UPCYCLED_EXPERT_COUNT = 16 };

static status find_family(const char *name, const struct family **family, struct error *error)
{
    *family = family_named(name);
    if (*family)
        return OK;
    error_set(error, "There is no family \"%s\". Choose one of", name);
    for (size_t i = 0; families[i]; i++)
        error_append(error, " %s%c", families[i]->name, families[i + 1] ? ',' : '.');
    return MISUSED;
}

static status find_preset(const struct family *family, const char *name, struct preset *preset, struct error *error)
{
    const struct preset *found = family_preset(family, name);
    if (found) {
        *preset = *found;
        return OK;
    }
    error_set(error, "%s has no preset \"%s\". Choose one of", family->name, name);
    for (const struct preset *known = family->presets; known->name; known++)
        error_append(error, " %s%c", known->name, known[1].name ? ',' : '.');
    return MISUSED;
}

static status override(const char *flag, int64_t value, uint32_t limit, uint32_t *field, struct error *error)
{
    if (value > limit)
        return MISUSE(error, "%s %" PRId64 " is more than sluice runs. Give %u at most.", flag, value, limit);
    if (value != UNSET)
        *field = (uint32_t)value;
    return OK;
}

/* So that a few layers of a published shape have its mix of kinds. */
static void cut_in_proportion(uint32_t *first_count, uint32_t layer_count, uint32_t whole_count)
{
    *first_count = (uint32_t)MIN(*first_count, divide_up((uint64_t)*first_count * layer_count, whole_count));
}

static status write_random(const struct arguments *arguments, const struct family *family,
                           const struct destination *destination, struct error *error)
{
    struct recipe recipe = {.family = family,
                            .type = arguments->type,
                            .expert_type = arguments->expert_type,
                            .seed = (uint64_t)arguments->seed};
    struct shape *shape = &recipe.preset.shape;
    if (!family->has_experts && (arguments->experts != UNSET || arguments->expert_type))
        return MISUSE(error,
                      "%s has no experts. Leave out --experts and --expert-type, or choose a family such as mixtral.",
                      family->name);
    if (arguments->mtp)
        recipe.mtp = strcmp(arguments->mtp, "alone") == 0 ? MTP_ALONE : MTP_INSIDE;
    TRY(find_preset(family, arguments->preset, &recipe.preset, error));
    uint32_t whole_count = shape->layer_count;
    TRY(override("--layers", arguments->layers, LAYER_LIMIT, &shape->layer_count, error));
    cut_in_proportion(&shape->dense_layer_count, shape->layer_count, whole_count);
    cut_in_proportion(&shape->hashed_layer_count, shape->layer_count, whole_count);
    TRY(override("--vocab", arguments->vocabulary, VOCABULARY_LIMIT, &shape->vocabulary_size, error));
    TRY(override("--ctx", arguments->context, CONTEXT_LIMIT, &shape->context_length, error));
    TRY(override("--experts", arguments->experts, EXPERT_LIMIT, &shape->expert_count, error));
    return synth_random(&recipe, destination, error);
}

static status write_upcycled(const struct arguments *arguments, const struct family *family,
                             const struct destination *destination, struct error *error)
{
    if (family != &mixtral_family)
        return MISUSE(error, "--upcycle makes a mixtral. Name that family instead of %s.", family->name);
    if (strcmp(arguments->preset, "tiny") != 0 || arguments->type || arguments->expert_type ||
        arguments->layers != UNSET || arguments->vocabulary != UNSET || arguments->context != UNSET ||
        arguments->sparse || arguments->mtp)
        return MISUSE(error, "--upcycle takes the shape and weights from the dense model. Leave out --preset, --type, "
                             "--expert-type, --layers, --vocab, --ctx, --mtp and --sparse.");
    uint32_t expert_count = UPCYCLED_EXPERT_COUNT;
    TRY(override("--experts", arguments->experts, EXPERT_LIMIT, &expert_count, error));
    return synth_upcycle(arguments->upcycle, expert_count, (uint64_t)arguments->seed, destination, error);
}

status synth_command(const struct arguments *arguments, struct error *error)
{
    const struct family *family = NULL;
    TRY(find_family(arguments->operand, &family, error));
    struct progress progress = progress_begin("Writing", PROGRESS_BYTES, 0);
    struct destination destination = {arguments->out, (uint32_t)MAX(arguments->shards, 1), arguments->sparse,
                                      &progress};
    sigset_t signals = interrupt_hold();
    status result = (arguments->upcycle ? write_upcycled : write_random)(arguments, family, &destination, error);
    interrupt_release(&signals);
    progress_end(&progress);
    if (result == OK)
        log_line("Wrote %s%s.", arguments->out, destination.shard_count > 1 ? ", in shards" : "");
    return result;
}
