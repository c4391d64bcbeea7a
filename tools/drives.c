/* sluice drives: the best way to read each drive, what it lies on, and what will hurt. */
#include "tools/drives/survey.h"
#include "tools/report.h"

status drives_command(const struct arguments *arguments, struct error *error)
{
    struct survey *survey;
    status result = survey_run("", arguments, &survey, error);
    if (result == OK && arguments->json)
        result = print_json(survey_describe(survey), error);
    else if (result == OK)
        survey_print(survey);
    survey_free(survey);
    return result;
}
