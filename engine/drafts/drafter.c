#include "engine/drafts/drafter.h"
#pragma GCC diagnostic ignored "-Wunused-parameter"
status drafter_open(sluice_model *model, const sluice_options *options, enum drafter_wish wish,
                    struct drafter **drafter, struct error *error)
{
    return OK;
}
status drafter_load(struct drafter *drafter, sluice_watcher watcher, struct error *error)
{
    return OK;
}
void drafter_close(struct drafter *drafter)
{
}
bool drafter_is_head(const struct drafter *drafter)
{
    return false;
}
uint64_t drafter_ram_bytes(const struct drafter *drafter)
{
    return 0;
}
uint64_t drafter_read_bytes(const struct drafter *drafter)
{
    return 0;
}
void drafter_forget(struct drafter *drafter)
{
}
status drafter_watch(struct drafter *drafter, struct pass *pass, struct watched_rows rows, struct error *error)
{
    return OK;
}
bool drafter_begin(struct drafter *drafter, const int32_t *tokens, uint32_t count)
{
    return false;
}
bool drafter_next(struct drafter *drafter, int32_t *token, float *probability)
{
    return false;
}
