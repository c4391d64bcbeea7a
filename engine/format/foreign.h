/* Recognises what other engines load and sluice does not, and says what to get in its place. */
#pragma once

#include "engine/format/catalog.h"

/* Fails if the file is such a container, an archive or a pickle: by its first bytes, or else by its extension. */
status foreign_check(const char *path, struct fault *fault);

/* Whether the extension is one that weights of some other format have. The file may be GGUF all the same. */
bool has_foreign_extension(const char *path);

/* The first file in the folder, or one level down, that foreign_check() refuses or that is named as a projector; empty
 * if there is none. */
struct file_path foreign_find(const char *folder, bool counts_archives, struct fault *fault);

bool is_named_as_projector(const char *path);

/* For a GGUF file that was read, well or not. If it is a projector or of an architecture that only Ollama has, that
 * replaces all other faults: fetching the file again would not help. A listener is not told, as the file may be sound.
 */
void foreign_check_gguf(const struct catalog *catalog, const char *path, struct faults *faults);
