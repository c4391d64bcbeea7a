#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "tools/trace.h"

enum { NAME_LIMIT = 200 };

struct recorder {
    gzFile file;
    struct routing batch;
    uint32_t token_room;
    uint32_t next_layer; /* 0 between batches */
    uint32_t request_count, next_token;
    int failure; /* the first errno */
    char path[];
};

static void write_header(struct recorder *recorder, const char *model_name)
{
    gzputs(recorder->file, "# model=");
    for (size_t i = 0; model_name[i] && i < NAME_LIMIT; i++) {
        unsigned char byte = model_name[i];
        gzputc(recorder->file, byte > ' ' && byte <= '~' && byte != '=' ? byte : '_');
    }
    gzprintf(recorder->file, " layers=%u experts=%u topk=%u\n", recorder->batch.layer_count,
             recorder->batch.expert_count, recorder->batch.top_k);
}

status recorder_open(const char *path, const char *model_name, const struct routing *shape, struct recorder **recorder,
                     struct error *error)
{
    size_t length = strlen(path);
    struct recorder *self = calloc(1, sizeof *self + length + 1);
    if (!self)
        return FAIL_NO_MEMORY(error);
    memcpy(self->path, path, length + 1);
    self->batch = (struct routing){shape->layer_count, shape->expert_count, shape->top_k, 0, NULL, NULL};
    bool gzipped = length >= 3 && strcmp(path + length - 3, ".gz") == 0;
    self->file = gzopen(path, gzipped ? "wbe1" : "wbeT");
    if (!self->file) {
        error_set(error, "Cannot write %s: %s. Name a file in a folder that you can write to.", path, strerror(errno));
        free(self);
        return FAILED;
    }
    write_header(self, model_name);
    *recorder = self;
    return OK;
}

void recorder_new_request(struct recorder *recorder)
{
    recorder->next_token = recorder->next_layer = 0;
}

static void write_batch(struct recorder *recorder, bool is_prompt)
{
    const struct routing *batch = &recorder->batch;
    for (uint32_t t = 0; t < batch->token_count && !recorder->failure; t++, recorder->next_token++) {
        if (recorder->next_token == 0)
            gzprintf(recorder->file, "# request %u\n", ++recorder->request_count);
        for (uint32_t layer = 0; layer < batch->layer_count && !recorder->failure; layer++) {
            errno = 0;
            gzprintf(recorder->file, "%c %u %u", is_prompt ? 'p' : 'd', recorder->next_token, layer);
            for (uint32_t rank = 0; rank < batch->top_k; rank++)
                gzprintf(recorder->file, " %u", routing_choices(batch, t, layer)[rank]);
            if (gzputc(recorder->file, '\n') < 0)
                recorder->failure = errno ? errno : EIO;
        }
    }
}

static void start_batch(struct recorder *recorder, uint32_t token_count)
{
    struct routing *batch = &recorder->batch;
    batch->token_count = token_count;
    recorder->next_layer = 0;
    if (token_count <= recorder->token_room)
        return;
    free(batch->choices);
    batch->choices = calloc(token_count, sizeof *batch->choices * batch->layer_count * batch->top_k);
    recorder->token_room = batch->choices ? token_count : 0;
    if (!batch->choices)
        recorder->failure = ENOMEM;
}

void recorder_note(struct recorder *recorder, uint32_t layer, const uint32_t *choices, uint32_t token_count,
                   bool is_prompt)
{
    struct routing *batch = &recorder->batch;
    if (layer == 0)
        start_batch(recorder, token_count);
    if (recorder->failure || layer != recorder->next_layer || token_count != batch->token_count) {
        recorder->next_layer = 0;
        return;
    }
    for (uint32_t t = 0; t < token_count; t++)
        memcpy(routing_choices(batch, t, layer), &choices[(size_t)t * batch->top_k], batch->top_k * sizeof *choices);
    recorder->next_layer = (layer + 1) % batch->layer_count;
    if (recorder->next_layer == 0)
        write_batch(recorder, is_prompt);
}

status recorder_close(struct recorder *recorder, struct error *error)
{
    if (!recorder)
        return OK;
    errno = 0;
    if (gzclose(recorder->file) != Z_OK && !recorder->failure)
        recorder->failure = errno ? errno : EIO;
    status result = OK;
    if (recorder->failure)
        result = FAIL(error, "The trace %s is not whole: %s. Make room, or record to another file.", recorder->path,
                      strerror(recorder->failure));
    free(recorder->batch.choices);
    free(recorder);
    return result;
}
