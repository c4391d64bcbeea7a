/* Opens the headers of the command's model, some of whose shards may lie in the folders of --drive. */
#pragma once

#include "engine/format/checkpoint.h"
#include "tools/arguments.h"

status open_spread_model(const struct arguments *arguments, struct checkpoint **checkpoint, struct error *error);
