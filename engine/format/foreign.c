#include "engine/format/foreign.h"

#include <string.h>

#include "engine/format/debris.h"
#include "engine/format/ollama.h"
#include "engine/format/search.h"

#define PROJECTOR_VERDICT "is a vision projector (mmproj), not a language model, and sluice takes only text."

/* Those with no noun are known by their first bytes alone. */
static const struct extension {
    const char *text, *noun;
    bool is_archive;
} extensions[] = {
    {".ninfer", NINFER_NOUN, false},
    {".onnx", "an ONNX graph", false},
    {".onnx_data", "an ONNX graph's data", false},
    {".engine", "a TensorRT engine", false},
    {".trt", "a TensorRT engine", false},
    {".tflite", "a LiteRT model", false},
    {".litertlm", "a LiteRT model", false},
    {".nemo", "a NeMo checkpoint", false},
    {".npz", "a set of NumPy arrays", false},
    {".llamafile", NULL, false},
    {".bin", NULL, false},
    {".pth", NULL, false},
    {".pt", NULL, false},
    {".ckpt", NULL, false},
    {".ggml", NULL, false},
    {".zip", NULL, true},
    {".tar", NULL, true},
    {".gz", NULL, true},
    {".tgz", NULL, true},
};

static const struct extension *extension_of(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(extensions); i++)
        if (has_suffix(path, extensions[i].text))
            return &extensions[i];
    return NULL;
}

bool has_foreign_extension(const char *path)
{
    const struct extension *extension = extension_of(path);
    return extension && !extension->is_archive;
}

/* NInfer publishes only a few models, under fixed names. */
static const char *source_of(const char *path)
{
    static const char *const sources[][2] = {
        {"qwen3_6_35b_a3b", "Qwen3.6-35B-A3B"}, {"qwen3_6_27b", "Qwen3.6-27B"}, {"qwen3_8_27b", "Qwen3.8-27B"}};
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        if (has_prefix(path_name(path), sources[i][0]))
            return sources[i][1];
    return SOURCE_UNKNOWN;
}

status foreign_check(const char *path, struct fault *fault)
{
    const struct extension *extension = extension_of(path);
    if (extension && extension->noun && format_of_file(path) == FORMAT_COUNT)
        return FAULT(fault, CURE_STATED, "is %s" CONTAINER_VERDICT("%s"), extension->noun, source_of(path));
    return debris_check(path, CONTENT_WEIGHTS, fault) != OK && fault->cure == CURE_STATED ? FAILED : OK;
}

bool is_named_as_projector(const char *path)
{
    return strcasestr(path_name(path), "mmproj") != NULL;
}

static void explain_projector(const char *path, struct fault *fault)
{
    if (ollama_is_blob(path) && ollama_check_blob(path, fault) != OK)
        return;
    struct search search = {.wanted = ""};
    search_folder(&search, path_parent(path).text);
    const char *model = NULL;
    size_t count = 0;
    for (size_t i = 0; i < search.count; i++)
        if (strcmp(search.candidates[i].path, path) != 0 && count++ == 0)
            model = search.candidates[i].path;
    if (model)
        fault_set(fault, CURE_STATED, PROJECTOR_VERDICT " Name %s %s",
                  count > 1 ? "one of the models beside it, such as" : "the model beside it:", path_quote(model).text);
    else
        fault_set(fault, CURE_STATED,
                  PROJECTOR_VERDICT " Get the model itself: the larger GGUF file of the same repository, with a name "
                                    "such as NAME-Q4_K_M.gguf.");
    search_release(&search);
}

static bool is_refused(const char *path, bool counts_archives, struct fault *fault)
{
    if (is_named_as_projector(path) && has_suffix(path, ".gguf")) {
        explain_projector(path, fault);
        return true;
    }
    return (counts_archives ? extension_of(path) != NULL : has_foreign_extension(path)) &&
           foreign_check(path, fault) != OK;
}

static struct file_path find_within(const char *folder, unsigned depth, bool counts_archives, struct fault *fault)
{
    struct listing listing = listing_read(folder);
    struct file_path found = {""};
    for (size_t i = 0; i < listing.count && !found.text[0]; i++) {
        struct file_path path = path_join(folder, listing.entries[i]->d_name);
        if (!path_is_folder(path.text))
            found = is_refused(path.text, counts_archives, fault) ? path : found;
        else if (depth > 0)
            found = find_within(path.text, depth - 1, false, fault);
    }
    listing_release(&listing);
    return found;
}

struct file_path foreign_find(const char *folder, bool counts_archives, struct fault *fault)
{
    return find_within(folder, 1, counts_archives, fault);
}

static bool has_text(const struct checkpoint *checkpoint, const char *key, const char *text)
{
    const char *value = checkpoint_text(checkpoint, key);
    return value && strcmp(value, text) == 0;
}

/* A model may have the word in its name too, but then it has a vocabulary. */
static bool is_projector(const struct checkpoint *checkpoint, const char *path)
{
    return has_text(checkpoint, "general.architecture", "clip") || has_text(checkpoint, "general.type", "mmproj") ||
           (is_named_as_projector(path) && !checkpoint_has(checkpoint, "tokenizer.ggml.tokens"));
}

static status check_architecture(const struct checkpoint *checkpoint, struct fault *fault)
{
    static const char *const variants[][3] = {
        {"gptoss", "gpt-oss", "ggml-org/gpt-oss-20b-GGUF"},
        {"glm4moelite", "GLM-4.7-Flash", "OWNER/GLM-4.7-Flash-GGUF:Q4_K_M"},
    };
    for (size_t i = 0; i < COUNT_OF(variants); i++)
        if (has_text(checkpoint, "general.architecture", variants[i][0]))
            return FAULT(fault, CURE_STATED,
                         "is Ollama's own variant of %s, whose settings and tensors differ from the usual GGUF's. Get "
                         "one that was made for llama.cpp, as in `sluice pull %s`.",
                         variants[i][1], variants[i][2]);
    return OK;
}

void foreign_check_gguf(const struct catalog *catalog, const char *path, struct faults *faults)
{
    struct fault fault;
    bool projects = is_projector(&catalog->checkpoint, path);
    if (projects)
        explain_projector(path, &fault);
    else if (check_architecture(&catalog->checkpoint, &fault) == OK)
        return;
    *faults = (struct faults){.is_projector = projects};
    faults_add(faults, path, &fault);
}
