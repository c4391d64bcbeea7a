#include "tests/support/scratch.h"

#include <criterion/criterion.h>
#include <ftw.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static struct path folder;
static pid_t owner;

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk)
{
    (void)info, (void)kind, (void)walk;
    return remove(path);
}

__attribute__((destructor)) static void remove_folder(void)
{
    if (owner == getpid())
        nftw(folder.text, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

void scratch_remove(const char *name)
{
    nftw(scratch_path("%s", name).text, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static struct path joined(const char *base, const char *name)
{
    struct path path;
    cr_assert(snprintf(path.text, sizeof path.text, "%s/%s", base, name) < (int)sizeof path.text);
    return path;
}

struct path build_path(const char *name)
{
    struct path program = {{0}};
    cr_assert(readlink("/proc/self/exe", program.text, sizeof program.text - 1) > 0);
    *strrchr(program.text, '/') = '\0'; /* test programs are BUILD/tests/NAME */
    *strrchr(program.text, '/') = '\0';
    return joined(program.text, name);
}

struct path source_path(const char *name)
{
    struct path top;
    cr_assert(realpath(".", top.text) && access("tests/support", F_OK) == 0, "Run tests from the top of the tree.");
    return joined(top.text, name);
}

struct path scratch_path(const char *format, ...)
{
    if (!owner) {
        folder = build_path("tests/scratch-XXXXXX");
        cr_assert(mkdtemp(folder.text) != NULL);
        owner = getpid();
    }
    struct path name;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name.text, sizeof name.text, format, arguments);
    va_end(arguments);
    return joined(folder.text, name.text);
}

struct path scratch_file(const char *name, const void *bytes, size_t size)
{
    struct path path = scratch_path("%s", name);
    for (char *slash = path.text + strlen(folder.text); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path.text, 0777);
        *slash = '/';
    }
    FILE *file = fopen(path.text, "wb");
    cr_assert(file != NULL, "Cannot write %s", path.text);
    cr_assert(fwrite(bytes, 1, size, file) == size);
    cr_assert(fclose(file) == 0);
    return path;
}
