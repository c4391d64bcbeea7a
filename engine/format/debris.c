#include "engine/format/debris.h"

#include "engine/format/paths.h"

status debris_check(const char *path, enum content expected, struct fault *fault)
{
    (void)expected;
    return path_exists(path) ? OK : FAULT(fault, CURE_FETCH, "is absent.");
}

struct file_path finished_name(const char *path)
{
    return path_format("%s", path);
}

bool was_started(const char *path)
{
    return path_exists(path);
}
