#include "tests/fuzz/bundle.h"

#include <assert.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "engine/format/safetensors.h"
#include "io/little_endian.h"
#include "io/log.h"

#define MARK "\n=== "

static struct file_path folder;

static void remove_folder(void)
{
    rmdir(folder.text);
}

static void ignore_line(void *context, const char *line)
{
    (void)context, (void)line;
}

static void make_folder(void)
{
    const char *temporary = getenv("TMPDIR");
    folder = path_join(temporary ? temporary : "/tmp", "bundle-XXXXXX");
    if (!mkdtemp(folder.text) || atexit(remove_folder) != 0)
        abort();
    log_redirect(ignore_line, NULL);
}

static void put(int fd, const void *bytes, size_t size)
{
    if (write(fd, bytes, size) != (ssize_t)size)
        abort();
}

static void write_file(const char *path, struct span content, uint64_t hole_bytes)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    assert(fd >= 0);
    if (has_suffix(path, SAFETENSORS_EXTENSION) && content.size > 0 && content.bytes[0] == '{') {
        uint8_t length[8];
        little_store(length, sizeof length, content.size);
        put(fd, length, sizeof length);
    }
    put(fd, content.bytes, content.size);
    bool has_weights = has_suffix(path, SAFETENSORS_EXTENSION) || has_suffix(path, ".gguf");
    if (has_weights && ftruncate(fd, lseek(fd, 0, SEEK_CUR) + (off_t)MIN(hole_bytes, 1024 * GIB)) != 0)
        abort();
    close(fd);
}

/* Looking for thousands of absent shards would be most of a run. */
static bool claims_many_shards(const char *name)
{
    const char *total = strstr(name, "-of-");
    return total && strtoul(total + strlen("-of-"), NULL, 10) > (unsigned long)2 * BUNDLE_FILE_LIMIT;
}

/* `part` starts behind the mark. A name holds no slash and starts with no dot, so it stays within the folder. */
static void add_file(struct bundle *bundle, struct span part)
{
    const char *newline = memchr(part.bytes, '\n', part.size);
    if (!newline || bundle->file_count == BUNDLE_FILE_LIMIT)
        return;
    char line[100], *rest = line;
    snprintf(line, sizeof line, "%.*s", (int)(newline - part.bytes), part.bytes);
    const char *name = strsep(&rest, " ");
    if (!name[0] || name[0] == '.' || strchr(name, '/') || claims_many_shards(name))
        return;
    const struct file_path *path = &bundle->files[bundle->file_count];
    bundle->files[bundle->file_count++] = path_join(folder.text, name);
    write_file(path->text, (struct span){newline + 1, (size_t)(part.bytes + part.size - newline - 1)},
               rest ? strtoull(rest, NULL, 10) : 0);
}

static struct span up_to_mark(const char *at, const char *end)
{
    const char *mark = memmem(at, (size_t)(end - at), MARK, strlen(MARK));
    return (struct span){at, (size_t)((mark ? mark : end) - at)};
}

void bundle_unpack(const uint8_t *input, size_t size, struct bundle *bundle)
{
    if (!folder.text[0])
        make_folder();
    const char *end = (const char *)input + size;
    bundle->file_count = 0;
    bundle->prelude = up_to_mark((const char *)input, end);
    for (struct span part = bundle->prelude; part.bytes + part.size < end;) {
        part = up_to_mark(part.bytes + part.size + strlen(MARK), end);
        add_file(bundle, part);
    }
}

void bundle_remove(const struct bundle *bundle)
{
    for (size_t i = 0; i < bundle->file_count; i++)
        unlink(bundle->files[i].text);
}

const char *bundle_model(const struct bundle *bundle)
{
    return bundle->file_count > 0 && has_suffix(bundle->files->text, ".gguf") ? bundle->files->text : folder.text;
}
