#include "tools/drafts.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "io/log.h"
#include "tools/options.h"

const char *spec_from(const struct arguments *arguments)
{
    if (arguments->record)
        return "off";
    if (flag_was_given(arguments, "acceptance"))
        return "ngram"; /* which plans for drafts, and opens no drafter */
    if (arguments->spec)
        return arguments->spec;
    return arguments->draft ? "auto" : "off";
}

static bool spec_is(const struct arguments *arguments, const char *word)
{
    return arguments->spec && strcmp(arguments->spec, word) == 0;
}

status check_draft_flags(const struct arguments *arguments, struct error *error)
{
    bool simulates = flag_was_given(arguments, "acceptance");
    bool names_source = flag_was_given(arguments, "spec") && !spec_is(arguments, "off");
    if (arguments->record && (names_source || simulates || arguments->draft))
        return MISUSE(error, "--record needs a row for each real token, so it turns drafts off. Leave out --%s.",
                      names_source ? "spec"
                      : simulates  ? "acceptance"
                                   : "draft");
    if (simulates && (arguments->draft || (arguments->spec && !spec_is(arguments, "auto"))))
        return MISUSE(error, "--acceptance simulates drafts in place of any others. Leave out --%s.",
                      arguments->draft ? "draft" : "spec");
    if (flag_was_given(arguments, "draft-max") && strcmp(spec_from(arguments), "off") == 0)
        log_line("Skipped --draft-max: drafts are off; see --spec.");
    return OK;
}

struct tally tally_between(sluice_stats before, sluice_stats after)
{
    return (struct tally){after.drafted_tokens - before.drafted_tokens, after.accepted_tokens - before.accepted_tokens};
}

double acceptance_rate(struct tally tally)
{
    return (double)tally.accepted_count / (double)MAX(tally.drafted_count, 1);
}

json_t *json_with_tally(json_t *object, struct tally tally)
{
    json_object_update_new(object,
                           json_pack("{sI sI sf}", "drafted_tokens", (json_int_t)tally.drafted_count, "accepted_tokens",
                                     (json_int_t)tally.accepted_count, "acceptance_rate", acceptance_rate(tally)));
    return object;
}

struct tally_text tally_text(const sluice_model *model, struct tally tally)
{
    struct tally_text line;
    snprintf(line.text, sizeof line.text, "%s; %" PRIu64 " of %" PRIu64 " accepted (%.1f%%)",
             sluice_get_layout(model).drafts, tally.accepted_count, tally.drafted_count, 100 * acceptance_rate(tally));
    return line;
}
