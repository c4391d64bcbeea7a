/* Lists of SHA-256 sums: as sha256sum, BSD's tools, OpenSSL and PowerShell write them, or pasted from a page. */
#pragma once

#include "tools/pull/listing.h"

/* The files' sizes are UINT64_MAX, and a sum that stands alone has an empty path. Lines with no sum are passed over,
 * but there must be one. Free the list with repository_free(), even if this fails. */
status sums_file_read(const char *path, struct repository *list, struct error *error);
