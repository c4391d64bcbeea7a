#include "engine/format/locate.h"

#include <stdio.h>
#include <stdlib.h>

status models_folder(char *path, size_t capacity, struct error *error)
{
    const char *data = getenv("XDG_DATA_HOME"), *home = getenv("HOME");
    bool has_data = data && data[0] == '/';
    if (!has_data && !(home && home[0]))
        return FAIL(error, "There is no home folder to keep models in. Set HOME or XDG_DATA_HOME.");
    if ((size_t)snprintf(path, capacity, "%s%s/sluice/models", has_data ? data : home,
                         has_data ? "" : "/.local/share") >= capacity)
        return FAIL(error, "The path of the folder for models is too long. Set XDG_DATA_HOME to a shorter one.");
    return OK;
}

status locate(const char *model, struct location *location, struct error *error)
{
    struct file_path path = path_absolute(model);
    if (!path_exists(path.text))
        return FAIL(error, "%s does not exist. Check the path.", model);
    if (path_is_folder(path.text))
        *location = (struct location){FORMAT_SAFETENSORS, path, {""}};
    else
        *location = (struct location){has_suffix(model, ".safetensors") ? FORMAT_SAFETENSORS : FORMAT_GGUF,
                                      path_parent(path.text), path_format("%s", path_name(path.text))};
    return OK;
}
