/* Tells from the headers alone whether two ways to name a model lead to the same files. */
#pragma once

#include <stdbool.h>

/* Each is a shard, a folder or the name of a pulled repository. False if either cannot be opened. */
bool is_same_model(const char *first, const char *second);
