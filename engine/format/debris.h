/* Recognises what failed downloads leave in a file's place, and the formats that people take for models. */
#pragma once

#include "engine/format/checkpoint.h"
#include "engine/format/faults.h"
#include "engine/format/paths.h"

#define ADAPTER_VERDICT "a LoRA adapter, not a model. Merge it into its base model, and name the result."
#define FORMATS_READ "sluice reads GGUF and safetensors"
#define NINFER_NOUN "an NInfer container"
#define SOURCE_UNKNOWN "the model that it was made from"
#define CONTAINER_VERDICT(source) \
    ", and " FORMATS_READ ". In its place get a GGUF file of " source ", such as the Q4_K_M, with `sluice pull`."

enum content { CONTENT_WEIGHTS, CONTENT_JSON, CONTENT_TEXT };

/* OK if `path` is a readable file whose first bytes are nothing known to be wrong. It never blocks on a pipe. */
status debris_check(const char *path, enum content expected, struct fault *fault);

/* By its first bytes; FORMAT_COUNT if it is neither, or cannot be read. */
enum format format_of_file(const char *path);

/* `path` less the ending, such as ".part", that a file has until its download is done or its pieces are joined. */
struct file_path finished_name(const char *path);

/* Whether `path` exists, as it is or with such an ending. */
bool was_started(const char *path);
