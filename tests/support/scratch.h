/* Files for one test, in a folder of its own that is removed when the test's process exits. Failures end the test. */
#pragma once

#include <limits.h>

#include "io/error.h"

struct path {
    char text[PATH_MAX];
};

/* A path inside the test's folder, which lies beside the test programs: /tmp may not take direct I/O. */
struct path scratch_path(const char *format, ...) PRINTF_LIKE(1);

/* Writes a file there, and the folders above it. */
struct path scratch_file(const char *name, const void *bytes, size_t size);

/* A file or a whole folder there, if it exists. */
void scratch_remove(const char *name);

/* A path under the top of the source tree, or of the build folder. */
struct path source_path(const char *name);
struct path build_path(const char *name);

/* The sanitizers make whole models several times slower, so the longest tests then take a sample of their cases. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
enum { CASE_STRIDE = 3 };
#else
enum { CASE_STRIDE = 1 };
#endif

/* Assertions on calls that return a status, for tests that have a `struct error error` in scope. */
#define ASSERT_OK(call) cr_assert((call) == OK, "%s", error.message)
#define ASSERT_SAYS(text, part) cr_assert(strstr(text, part) != NULL, "\"%s\" is not in: %s", part, text)
