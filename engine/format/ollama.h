/* Ollama's store: a manifest for each name and tag lists layers, which are files in blobs/. One is a GGUF model. */
#pragma once

#include "engine/format/checkpoint.h"
#include "engine/format/faults.h"
#include "engine/format/stores.h"

bool ollama_is_store(const char *folder);
/* Both by their place in a store. */
bool ollama_is_manifest(const char *path);
bool ollama_is_blob(const char *path);

/* As `ollama list` has it, less any host: NAME:TAG, or OWNER/NAME:TAG outside its library. */
struct file_path ollama_name(const char *manifest);

/* The GGUF file, which need not be there. */
status ollama_find_model(const char *manifest, struct file_path *blob, struct fault *fault);

/* Fails, naming the model, if a manifest has the blob as a template, a projector or the like. */
status ollama_check_blob(const char *blob, struct fault *fault);

/* Ends the message about a blob that is absent or damaged. */
void ollama_append_fetch(const char *blob, struct error *error);

/* Ends the message about a model that cannot be run, if that is one of Ollama's. */
bool ollama_append_cure(const struct checkpoint *checkpoint, struct error *error);
