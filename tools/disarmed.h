/* Names from files and users, made fit to print. */
#pragma once

#include "engine/format/paths.h"
#include "io/log.h"

static inline struct file_path disarmed(const char *text)
{
    struct file_path safe = path_format("%s", text);
    log_disarm(safe.text);
    return safe;
}
