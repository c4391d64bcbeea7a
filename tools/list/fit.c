#include "tools/list/fit.h"

#include <ctype.h>
#include <malloc.h>
#include <stdio.h>
#include <string.h>

#include "engine/budget.h"
#include "engine/format/faults.h"
#include "engine/models/family.h"
#include "engine/text/tokenizer.h"
#include "io/host.h"

status machine_measure(uint64_t ram_bytes, struct machine *machine, struct error *error)
{
    struct numa_choice numa;
    struct processors processors = {.count = 1};
    TRY(numa_choice_parse(NULL, numa_allowed_nodes(), &numa, error));
    TRY(cpu_backend_open(NULL, host_core_count(""), numa, &processors.all[ON_CPU].station.backend, error));
    /* More than there is may be asked about: nothing is taken. */
    *machine = (struct machine){ram_bytes, MAX(ram_bytes, host_available_bytes("") + process_resident_bytes()),
                                processor_backend(&processors, ON_CPU)->host_bytes};
    processors_close(&processors);
    return OK;
}

/* Keeps the first clause of a message, less its `subject`. The whole is for `plan` to tell. */
static void refuse(struct verdict *verdict, enum fit fit, const char *message, const char *subject)
{
    static const char *const ends[] = {". ", ", ", ": ", "; ", ".\n", "\n"};
    message += strspn(message, "\n ");
    if (subject[0] && has_prefix(message, subject) && message[strlen(subject)] == ' ')
        message += strlen(subject) + 1;
    size_t length = strlen(message) - has_suffix(message, ".");
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        const char *end = strstr(message, ends[i]);
        length = end ? MIN(length, (size_t)(end - message)) : length;
    }
    verdict->fit = fit;
    snprintf(verdict->reason, sizeof verdict->reason, "%.*s", (int)length, message);
}

static void refuse_files(struct verdict *verdict, const struct faults *faults, const struct error *error)
{
    const char *path = verdict->holding->path;
    if (faults->count == 0)
        refuse(verdict, FIT_UNSUPPORTED, error->message, path);
    else if (faults->needs_fetch && faults->count > 1)
        refuse(verdict, FIT_UNFINISHED, path_format("%zu files are absent or damaged", faults->count).text, "");
    else if (faults->needs_fetch)
        refuse(verdict, FIT_UNFINISHED, "a file is absent or damaged", "");
    else
        refuse(verdict, faults->has_unreadable ? FIT_UNREADABLE : FIT_UNSUPPORTED, faults->lines.message,
               path_name(path));
}

static void refuse_model(struct verdict *verdict, const struct checkpoint *checkpoint, const struct error *error)
{
    const char *objection = strstr(error->message, "\n- ");
    objection = objection ? objection + strlen("\n- ") : error->message;
    if (!family_of(checkpoint))
        refuse(verdict, FIT_UNSUPPORTED, "another architecture", "");
    else
        refuse(verdict, has_prefix(objection, "Its download") ? FIT_UNFINISHED : FIT_UNSUPPORTED, objection, "");
    verdict->reason[0] = (char)tolower((unsigned char)verdict->reason[0]);
}

static void plan(const struct weights *weights, struct machine *machine, struct verdict *verdict)
{
    malloc_trim(0); /* earlier models have left the heap large */
    struct means means = {.available_bytes = machine->available_bytes,
                          .resident_bytes = process_resident_bytes(),
                          .backend_host_bytes = machine->backend_bytes};
    struct budget budget = {0};
    struct error ignored;
    verdict->fit = FIT_TOO_LARGE;
    if (budget_make(weights, KV_F16, &(sluice_options){.ram_bytes = machine->ram_bytes}, &means, &budget, &ignored) ==
        OK) {
        bool has_experts = weights->blueprint->shape.expert_count > 0;
        verdict->cache_share = has_experts ? budget.ram.cache_share : -1;
        verdict->fit = budget.ram.streamed_bytes > 0               ? FIT_PAGED
                       : has_experts && budget.ram.cache_share < 1 ? FIT_STREAMS
                                                                   : FIT_RAM;
    }
    machine->ram_bytes = budget.ram_bytes;
    budget_free(&budget);
}

static void judge_checkpoint(struct checkpoint *checkpoint, struct machine *machine, struct verdict *verdict)
{
    const struct family *family = family_of(checkpoint);
    const char *name = family ? family->name : architecture_of(checkpoint);
    snprintf(verdict->family, sizeof verdict->family, "%s", name ? name : "");
    verdict->bytes = checkpoint_bytes(checkpoint);

    struct error error;
    struct blueprint blueprint;
    struct tokenizer *tokenizer = NULL;
    struct weights weights = {0};
    status result = blueprint_read(checkpoint, &blueprint, &error);
    checkpoint_forget_tensors(checkpoint);
    if (result != OK)
        refuse_model(verdict, checkpoint, &error);
    else if (tokenizer_open(checkpoint, &tokenizer, &error) != OK)
        refuse(verdict, FIT_UNSUPPORTED, "its tokenizer is absent or of another kind", "");
    else if (weights_lay_out(&blueprint, &weights, &error) != OK)
        refuse(verdict, FIT_UNSUPPORTED, error.message, "");
    else
        plan(&weights, machine, verdict);
    weights_free(&weights, NULL);
    tokenizer_close(tokenizer);
    blueprint_free(&blueprint);
}

bool judge(const struct holding *holding, struct machine *machine, struct verdict *verdict)
{
    *verdict = (struct verdict){.holding = holding, .bytes = holding->bytes, .cache_share = -1};
    struct checkpoint *checkpoint = NULL;
    struct faults faults = {0};
    struct error error;
    if (holding->is_only_begun)
        refuse(verdict, FIT_UNFINISHED, "no file of weights is whole yet", "");
    else if (checkpoint_examine(holding->path, &checkpoint, &faults, &error) != OK)
        refuse_files(verdict, &faults, &error);
    else
        judge_checkpoint(checkpoint, machine, verdict);
    checkpoint_close(checkpoint);
    return !faults.is_projector;
}
