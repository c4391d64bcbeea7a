#include "tools/same_model.h"

#include <sys/stat.h>

#include "engine/format/checkpoint.h"

static bool stat_first_file(const char *model, struct stat *facts)
{
    struct checkpoint *checkpoint;
    struct error error;
    if (checkpoint_open(model, &checkpoint, &error) != OK)
        return false;
    bool is_there = stat(checkpoint->files[0].path, facts) == 0;
    checkpoint_close(checkpoint);
    return is_there;
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool is_same_model(const char *first, const char *second)
{
    struct stat a, b;
    if (stat(first, &a) == 0 && stat(second, &b) == 0 && is_same_file(&a, &b))
        return true;
    return stat_first_file(second, &b) && stat_first_file(first, &a) && is_same_file(&a, &b);
}
