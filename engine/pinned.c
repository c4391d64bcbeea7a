#include "engine/pinned.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

bool pinned_take(struct pinned *pinned, struct backend *card, size_t bytes)
{
    size_t page_bytes = (size_t)getpagesize(); /* drivers pin whole pages, and none twice */
    bytes = align_up(MAX(bytes, 1), page_bytes);
    *pinned = (struct pinned){aligned_alloc(page_bytes, bytes), NULL};
    if (!pinned->memory || !card)
        return pinned->memory != NULL;
    madvise(pinned->memory, bytes, MADV_HUGEPAGE);
    pinned->card = card->ops->pin_host(card, pinned->memory, bytes) ? card : NULL;
    return true;
}

void pinned_free(struct pinned *pinned)
{
    struct error ignored;
    if (pinned->card) {
        pinned->card->ops->wait(pinned->card, &ignored);
        pinned->card->ops->unpin_host(pinned->card, pinned->memory);
    }
    free(pinned->memory);
    *pinned = (struct pinned){0};
}
