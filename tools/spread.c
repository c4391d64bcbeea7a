#include "tools/spread.h"

#include "io/drive_spec.h"

status open_spread_model(const struct arguments *arguments, struct checkpoint **checkpoint, struct error *error)
{
    struct drive_spec specs[REPEAT_LIMIT];
    const char *folders[REPEAT_LIMIT + 1] = {0};
    for (size_t i = 0; i < arguments->drives.count; i++) {
        TRY(drive_spec_parse(arguments->drives.items[i], &specs[i], error));
        folders[i] = specs[i].folder;
    }
    return checkpoint_open_spread(arguments->operand, folders, checkpoint, error);
}
