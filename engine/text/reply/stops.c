#include "engine/text/reply/stops.h"

/* The size of the longest stop that the held text ends with. */
static size_t find_hit(struct stops *stops)
{
    struct span held = buffer_span(&stops->held);
    size_t size = 0;
    for (size_t i = 0; i < stops->count; i++) {
        struct span stop = stops->texts[i];
        if (stop.size > size && stop.size <= held.size &&
            span_starts_with(span_from(held, held.size - stop.size), stop)) {
            size = stop.size;
            stops->hit_index = i;
        }
    }
    return size;
}

static bool starts_a_stop(const struct stops *stops, struct span text)
{
    for (size_t i = 0; i < stops->count; i++)
        if (span_starts_with(stops->texts[i], text))
            return true;
    return false;
}

static status pass_byte(struct stops *stops, char byte, struct buffer *out, struct error *error)
{
    struct buffer *held = &stops->held;
    TRY(buffer_append(held, &byte, 1, error));
    size_t hit_size = find_hit(stops), free_size = 0;
    if (hit_size) {
        stops->is_hit = true;
        held->size -= hit_size;
        return stops_release(stops, out, error);
    }
    while (free_size < held->size && !starts_a_stop(stops, span_from(buffer_span(held), free_size)))
        free_size++;
    TRY(buffer_append(out, held->bytes, free_size, error));
    held->size -= free_size;
    memmove(held->bytes, held->bytes + free_size, held->size);
    return OK;
}

status stops_pass(struct stops *stops, struct span text, struct buffer *out, struct error *error)
{
    for (size_t i = 0; i < text.size && !stops->is_hit; i++)
        TRY(pass_byte(stops, text.bytes[i], out, error));
    return OK;
}

status stops_release(struct stops *stops, struct buffer *out, struct error *error)
{
    TRY(buffer_append(out, stops->held.bytes, stops->held.size, error));
    stops->held.size = 0;
    return OK;
}
