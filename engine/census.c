#include "engine/census.h"

#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "engine/census_file.h"
#include "io/log.h"
#include "io/thread.h"

enum { USUAL_SAVE_PERIOD_MS = 30000 };

struct census {
    struct state_path folder;
    struct census_file file;
    float *frequencies;

    bool is_counting; /* the rest exists only then */
    uint64_t *prompt_tokens;
    pthread_mutex_t mutex; /* guards `fresh`, and is never held while the disk works */
    struct tally fresh;

    /* The saver's. */
    pthread_t saver;
    int closing_bell, save_period_ms;
    struct tally unsaved;
    bool has_complained;
};

static void save(struct census *census)
{
    pthread_mutex_lock(&census->mutex);
    tally_add(&census->unsaved, &census->fresh);
    tally_clear(&census->fresh);
    pthread_mutex_unlock(&census->mutex);
    if (tally_tokens(&census->unsaved) == 0)
        return;

    struct error error;
    if (census_file_update(&census->file, tally_append, &census->unsaved, &error) == OK) {
        tally_clear(&census->unsaved);
    } else if (!census->has_complained) {
        log_line("The census is not saved. %s", error.message);
        census->has_complained = true;
    }
}

static void *save_until_closed(void *context)
{
    struct census *census = context;
    for (bool closing = false; !closing;) {
        closing = poll(&(struct pollfd){.fd = census->closing_bell, .events = POLLIN}, 1, census->save_period_ms) > 0;
        save(census);
    }
    return NULL;
}

static status learn_frequencies(struct census *census, struct error *error)
{
    struct tally_shape shape = census->file.shape;
    struct tally stored;
    if (!tally_create(&stored, shape))
        return FAIL_NO_MEMORY(error);
    if (census_file_read(&census->file, &stored, error) != OK) {
        log_line("The census is not used. %s", error->message);
        census->has_complained = true;
    }
    size_t count = (size_t)shape.layer_count * shape.expert_count;
    bool is_empty = tally_tokens(&stored) == 0;
    census->frequencies = is_empty ? NULL : malloc(count * sizeof *census->frequencies);
    for (size_t i = 0; census->frequencies && i < count; i++)
        census->frequencies[i] = (float)tally_frequency(&stored, i / shape.expert_count, i % shape.expert_count);
    tally_free(&stored);
    return is_empty || census->frequencies ? OK : FAIL_NO_MEMORY(error);
}

static status start_counting(struct census *census, struct error *error)
{
    struct tally_shape shape = census->file.shape;
    census->prompt_tokens = calloc(shape.layer_count, sizeof *census->prompt_tokens);
    if (!census->prompt_tokens || !tally_create(&census->fresh, shape) || !tally_create(&census->unsaved, shape))
        return FAIL_NO_MEMORY(error);
    TRY(bell_open(&census->closing_bell, error));
    TRY(thread_start(&census->saver, "census", save_until_closed, census, error));
    census->is_counting = true;
    return OK;
}

status census_open(const struct census_setup *setup, struct census **census, struct error *error)
{
    *census = NULL;
    struct census *made = malloc(sizeof *made);
    if (!made)
        return FAIL_NO_MEMORY(error);
    *made = (struct census){
        .folder = state_folder(setup->state_folder),
        .file = {made->folder.text, setup->identity, {setup->layer_count, setup->expert_count, setup->top_k}},
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .closing_bell = -1,
        .save_period_ms = setup->save_period_ms > 0 ? setup->save_period_ms : USUAL_SAVE_PERIOD_MS,
    };
    bool has_experts = setup->expert_count > 0;
    status result = has_experts ? learn_frequencies(made, error) : OK;
    if (result == OK && has_experts && !setup->read_only)
        result = start_counting(made, error);
    if (result == OK)
        *census = made;
    else
        census_close(made);
    return result;
}

void census_close(struct census *census)
{
    if (!census)
        return;
    if (census->is_counting) {
        bell_ring(census->closing_bell);
        pthread_join(census->saver, NULL);
    }
    if (census->closing_bell >= 0)
        close(census->closing_bell);
    pthread_mutex_destroy(&census->mutex);
    tally_free(&census->fresh);
    tally_free(&census->unsaved);
    free(census->prompt_tokens);
    free(census->frequencies);
    free(census);
}

const float *census_frequencies(const struct census *census)
{
    return census->frequencies;
}

void census_count(struct census *census, uint32_t layer, const uint32_t *choices, uint32_t token_count)
{
    if (!census->is_counting)
        return;
    pthread_mutex_lock(&census->mutex);
    tally_count(&census->fresh, layer, choices, token_count, &census->prompt_tokens[layer]);
    pthread_mutex_unlock(&census->mutex);
}

uint64_t census_bytes(uint32_t layer_count, uint32_t expert_count)
{
    /* Two tallies and the frequencies stay. A save adds the file as read (in a buffer that doubles), decoded and
     * encoded, and what the saver touches of its stack. */
    enum { TALLY_COUNT = 7, STACK_BYTES = 256 * KIB };
    if (expert_count == 0)
        return sizeof(struct census);
    return TALLY_COUNT * tally_bytes((struct tally_shape){layer_count, expert_count, 0}) + STACK_BYTES;
}
