#include "engine/format/debris.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/format/gguf.h"
#include "io/units.h"

#define UNPACK "Unpack it, and name what comes out."
#define PICKLE "a PyTorch pickle, and " FORMATS_READ ". Get the model in one of those formats."
#define OLD_GGML "in GGML, the format before GGUF, and " FORMATS_READ ". Get a newer upload of the model."

enum { QUOTE_BYTES = 100 };

/* A file's first bytes. */
struct sample {
    char bytes[4 * KIB]; /* a NUL follows them */
    size_t size;
    uint64_t file_bytes;
};

static const struct {
    size_t offset;
    const char *magic, *verdict;
} signatures[] = {
    {0, "PK\x03\x04", "a zip archive. " UNPACK},
    {0, "\x1f\x8b", "a gzip archive. " UNPACK},
    {0, "\x28\xb5\x2f\xfd", "a zstd archive. " UNPACK},
    {0, "\3757zXZ", "an xz archive. " UNPACK},
    {0, "7z\xbc\xaf", "a 7z archive. " UNPACK},
    {257, "ustar", "a tar archive. " UNPACK},
    {0, "\x80\x02", PICKLE},
    {0, "\x80\x04\x95", PICKLE},
    {0, "lmgg", OLD_GGML},
    {0, "fmgg", OLD_GGML},
    {0, "tjgg", OLD_GGML},
    {0, "NINFER", NINFER_NOUN CONTAINER_VERDICT(SOURCE_UNKNOWN)},
    {0, "NINPRT", "a part of " NINFER_NOUN CONTAINER_VERDICT(SOURCE_UNKNOWN)},
    {0, "MZqFpD='",
     "a llamafile, a program with a GGUF file inside. Take that out with `unzip FILE '*.gguf'`, and name it."},
};

/* As fnmatch() takes them. Pieces are slices of one file, unlike shards, and must be joined. */
static const struct ending {
    const char *pattern;
    bool is_piece;
} endings[] = {
    {".part", false},
    {".partial", false},
    {"-partial", false},
    {".incomplete", false},
    {".crdownload", false},
    {".download", false},
    {".aria2", false},
    {".downloadInProgress", false},
    {".part[0-9]*of[0-9]*", true},
    {"-split-[a-z]", true},
};

/* Cuts the ending off `path` and returns it; NULL if there is none. */
static const struct ending *cut_ending(struct file_path *path)
{
    char *name = path->text + (path_name(path->text) - path->text);
    for (size_t at = strlen(name); at-- > 1;) {
        for (size_t i = 0; i < COUNT_OF(endings); i++) {
            if (name[at] == endings[i].pattern[0] && fnmatch(endings[i].pattern, name + at, 0) == 0) {
                name[at] = '\0';
                return &endings[i];
            }
        }
    }
    return NULL;
}

struct file_path finished_name(const char *path)
{
    struct file_path finished = path_format("%s", path);
    cut_ending(&finished);
    return finished;
}

/* Finds a file that is `path` with an ending. */
static const struct ending *find_leftover(const char *path, struct file_path *leftover)
{
    struct file_path folder = path_parent(path);
    struct listing listing = listing_read(folder.text);
    const struct ending *found = NULL;
    for (size_t i = 0; i < listing.count && !found; i++) {
        if (!has_prefix(listing.entries[i]->d_name, path_name(path)))
            continue;
        struct file_path finished = *leftover = path_join(folder.text, listing.entries[i]->d_name);
        const struct ending *ending = cut_ending(&finished);
        found = strcmp(path_name(finished.text), path_name(path)) == 0 ? ending : NULL;
    }
    listing_release(&listing);
    return found;
}

bool was_started(const char *path)
{
    struct file_path leftover;
    return path_exists(path) || find_leftover(path, &leftover);
}

static status explain_absence(const char *path, struct fault *fault)
{
    struct file_path other = {""};
    if (readlink(path, other.text, PATH_MAX) > 0) {
        if (strstr(other.text, "annex/objects/"))
            return FAULT(fault, CURE_STATED, "is a git-annex link with no content. Run `git annex get` there.");
        if (strstr(other.text, "../blobs/"))
            return FAULT(fault, CURE_REPLACE, "is a dangling link: the Hugging Face cache has lost the file's bytes.");
        return FAULT(fault, CURE_STATED, "is a dangling link to %.400s. Mount that drive, or mend the link.",
                     other.text);
    }
    const struct ending *ending = find_leftover(path, &other);
    struct stat facts;
    if (!ending || stat(other.text, &facts) != 0)
        return FAULT(fault, CURE_FETCH, "is absent.");
    if (ending->is_piece) {
        struct file_path name = path_quote(path_name(path));
        return FAULT(fault, CURE_STATED, "was published in pieces. Fetch them all, and join them there: cat %s%s > %s",
                     name.text, ending->pattern, name.text);
    }
    return FAULT(fault, CURE_FETCH, "is absent: the download did not finish, and left %s in a %s file.",
                 size_text((uint64_t)facts.st_size).text, ending->pattern);
}

static status explain_errno(const char *path, struct fault *fault)
{
    if (errno == ENOENT)
        return explain_absence(path, fault);
    if (errno == EACCES)
        return FAULT(fault, CURE_STATED, "may not be read by this user. Grant permission with chmod or chown.");
    return FAULT(fault, CURE_STATED, "cannot be read: %s. Check the path and the drive.", strerror(errno));
}

static status take_sample(const char *path, struct sample *sample, struct fault *fault)
{
    struct stat facts;
    if (stat(path, &facts) != 0)
        return explain_errno(path, fault);
    if (!S_ISREG(facts.st_mode))
        return FAULT(fault, CURE_STATED, "is %s, not a file. Put the model's files on a drive, and name those.",
                     S_ISDIR(facts.st_mode)    ? "a folder"
                     : S_ISFIFO(facts.st_mode) ? "a pipe"
                                               : "a device or socket");
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return explain_errno(path, fault);
    *sample = (struct sample){.file_bytes = (uint64_t)facts.st_size};
    posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
    ssize_t got = TEMP_FAILURE_RETRY(read(fd, sample->bytes, sizeof sample->bytes - 1));
    status result = got < 0 ? explain_errno(path, fault) : OK;
    sample->size = (size_t)MAX(0, got);
    close(fd);
    return result;
}

static enum format format_of(const struct sample *sample)
{
    if (sample->size > 0 && memcmp(sample->bytes, GGUF_MAGIC, MIN(sample->size, strlen(GGUF_MAGIC))) == 0)
        return FORMAT_GGUF;
    /* The top half of the header's length, and its first byte. */
    return memcmp(sample->bytes + 4, "\0\0\0\0{", 5) == 0 ? FORMAT_SAFETENSORS : FORMAT_COUNT;
}

enum format format_of_file(const char *path)
{
    struct sample sample;
    struct fault ignored;
    return take_sample(path, &sample, &ignored) == OK ? format_of(&sample) : FORMAT_COUNT;
}

static status check_binary(const struct sample *sample, struct fault *fault)
{
    if (!sample->bytes[0] && memcmp(sample->bytes, sample->bytes + 1, sample->size) == 0)
        return FAULT(fault, CURE_REPLACE, "starts with only zeros: a download reserved %s and never filled it.",
                     size_text(sample->file_bytes).text);
    if (has_prefix(sample->bytes, "PK") && memmem(sample->bytes, sample->size, "data.pkl", strlen("data.pkl")))
        return FAULT(fault, CURE_STATED, "is " PICKLE);
    for (size_t i = 0; i < COUNT_OF(signatures); i++)
        if (memcmp(sample->bytes + signatures[i].offset, signatures[i].magic, strlen(signatures[i].magic)) == 0)
            return FAULT(fault, CURE_STATED, "is %s", signatures[i].verdict);
    return OK;
}

/* The sample from its first visible character on, or NULL if it is not text. */
static const char *text_of(const struct sample *sample)
{
    for (size_t i = 0; i < sample->size; i++)
        if ((unsigned char)sample->bytes[i] < ' ' && !isspace((unsigned char)sample->bytes[i]))
            return NULL;
    const char *text = sample->bytes + (has_prefix(sample->bytes, "\xef\xbb\xbf") ? 3 : 0);
    return text + strspn(text, " \t\r\n");
}

static bool is_json_error(const char *text)
{
    static const char *const keys[] = {"\"error\"", "\"message\"", "\"detail\"", "\"code\""};
    static const char listed[] = "\"errors\"";
    if (text[0] != '{')
        return false;
    const char *key = text + 1 + strspn(text + 1, " \t\r\n");
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (has_prefix(key, keys[i]))
            return true;
    /* A tokenizer_config.json may start with "errors": "replace". */
    return has_prefix(key, listed) && key[strlen(listed) + strspn(key + strlen(listed), ": \t\r\n")] != '"';
}

static const char *access_advice(const char *text)
{
    static const char *const signs[] = {"restricted", "gated", "unauthorized", "credentials", "invalid username"};
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (strcasestr(text, signs[i]))
            return " The repository is gated or private: ask for access on its page, and set HF_TOKEN.";
    return "";
}

static status explain_pointer(const char *kind, const char *text, struct fault *fault)
{
    const char *size = strstr(text, "size ");
    uint64_t bytes = size ? strtoull(size + strcspn(size, "0123456789"), NULL, 10) : 0;
    if (bytes == 0)
        return FAULT(fault, CURE_REPLACE, "is a %s pointer, not the file that it stands for.", kind);
    return FAULT(fault, CURE_REPLACE, "is a %s pointer, not the %s that it stands for.", kind, size_text(bytes).text);
}

static status check_text(const char *text, enum content expected, struct fault *fault)
{
    if (!text[0])
        return FAULT(fault, CURE_REPLACE, "is empty but for white space.");
    if (has_prefix(text, "version https://git-lfs"))
        return explain_pointer("Git LFS", text, fault);
    if (has_prefix(text, "# xet version"))
        return explain_pointer("Xet", text, fault);
    if (text[0] != '{' && strstr(text, "/annex/objects/"))
        return explain_pointer("git-annex", text, fault);
    if (has_prefix(text, "<?xml") || has_prefix(text, "<Error>"))
        return FAULT(fault, CURE_REPLACE, "is a server's XML error: the download link had expired or was refused.");
    if (text[0] == '<')
        return FAULT(fault, CURE_REPLACE, "is an HTML page, as a /blob/ link, a login or a proxy gives in its place.");

    char quote[QUOTE_BYTES + 1] = "";
    for (size_t from = 0, to = 0; text[from] && to < QUOTE_BYTES; from++)
        if (!isspace((unsigned char)text[from]) || (text[from + 1] && !isspace((unsigned char)text[from + 1])))
            quote[to++] = isspace((unsigned char)text[from]) ? ' ' : text[from];
    if (is_json_error(text) || (strlen(text) < KIB && !strpbrk(text, "{[") && access_advice(text)[0]) ||
        has_prefix(text, "Entry not found") || has_prefix(text, "Repository not found"))
        return FAULT(fault, CURE_REPLACE, "is a server's error message: \"%s\".%s", quote, access_advice(text));
    if (expected == CONTENT_TEXT || (expected == CONTENT_JSON && strpbrk(text, "{[")))
        return OK;
    return FAULT(fault, CURE_REPLACE, "holds text where %s should be: \"%s\".",
                 expected == CONTENT_JSON ? "JSON" : "weights", quote);
}

status debris_check(const char *path, enum content expected, struct fault *fault)
{
    struct sample sample;
    TRY(take_sample(path, &sample, fault));
    /* aria2 fills a file of the full size in any order, so a good header proves nothing. */
    if (path_exists(path_format("%s.aria2", path).text))
        return FAULT(fault, CURE_FETCH,
                     "has an .aria2 file beside it: the download did not finish. Let aria2 go on, or delete both.");
    if (sample.size == 0)
        return FAULT(fault, CURE_FETCH, "is empty: the download did not finish.");
    /* What is too short to show its magic is left for the reader to call short. */
    if (expected == CONTENT_WEIGHTS && (format_of(&sample) != FORMAT_COUNT || sample.size <= sizeof(uint64_t)))
        return OK;
    TRY(check_binary(&sample, fault));
    const char *text = text_of(&sample);
    return text ? check_text(text, expected, fault) : OK;
}
