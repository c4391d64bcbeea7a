#include "policy/precedents.h"

#include <stdlib.h>
#include <string.h>

enum {
    SPAN = 1024, /* tokens; twice as many gained nothing on real routing */
    FADE = 3,    /* a likeness loses an eighth with each layer */
    WIDTH = 16,  /* the most choices that are remembered of a token */
    MATCH = 64,  /* what one shared choice adds to a likeness */
};

/* A ring of one layer's tokens. It is filled downwards, so that a token's place is the newest's plus its age. */
struct ring {
    uint32_t newest, count;
    uint16_t choices[SPAN][WIDTH];
    uint64_t users[][SPAN / 64]; /* [expert]: a bit for each place that chose it */
};

struct precedents {
    uint32_t expert_count, top_k, width;
    /* [age]: the choices that the present token shares with that one, in this layer and, fading, in those before. */
    uint16_t likeness[SPAN];
    uint64_t rings[];
};

static size_t ring_bytes(uint32_t expert_count)
{
    return sizeof(struct ring) + (size_t)expert_count * SPAN / 8;
}

size_t precedents_bytes(uint32_t layer_count, uint32_t expert_count)
{
    return sizeof(struct precedents) + layer_count * ring_bytes(expert_count);
}

struct precedents *precedents_create(uint32_t layer_count, uint32_t expert_count, uint32_t top_k)
{
    struct precedents *self = calloc(1, precedents_bytes(layer_count, expert_count));
    if (self) {
        self->expert_count = expert_count;
        self->top_k = top_k;
        self->width = top_k < WIDTH ? top_k : WIDTH;
    }
    return self;
}

static void remember(struct ring *ring, const uint32_t *choices, uint32_t width)
{
    uint32_t place = ring->newest = (ring->newest + SPAN - 1) % SPAN;
    uint64_t bit = UINT64_C(1) << place % 64;
    ring->count += ring->count < SPAN;
    for (uint32_t rank = 0; rank < width; rank++)
        ring->users[ring->choices[place][rank]][place / 64] &= ~bit;
    for (uint32_t rank = 0; rank < width; rank++) {
        ring->choices[place][rank] = (uint16_t)choices[rank];
        ring->users[ring->choices[place][rank]][place / 64] |= bit;
    }
}

/* Brings the likenesses up to this layer, and returns the greatest. */
static uint16_t compare(struct precedents *self, const struct ring *ring)
{
    for (uint32_t age = 0; age < SPAN; age++)
        self->likeness[age] -= self->likeness[age] >> FADE;
    const uint16_t *newest = ring->choices[ring->newest];
    for (uint32_t rank = 0; rank < self->width; rank++) {
        if (rank > 0 && newest[rank] == newest[rank - 1]) /* see is_repeat() */
            continue;
        const uint64_t *users = ring->users[newest[rank]];
        for (uint32_t word = 0; word < SPAN / 64; word++)
            for (uint64_t bits = users[word]; bits; bits &= bits - 1)
                self->likeness[(word * 64 + __builtin_ctzll(bits) - ring->newest) % SPAN] += MATCH;
    }
    self->likeness[0] = 0;
    uint16_t greatest = 0;
    for (uint32_t age = 0; age < SPAN; age++)
        greatest = self->likeness[age] > greatest ? self->likeness[age] : greatest;
    return greatest;
}

float precedents_vote(struct precedents *precedents, uint32_t layer, const uint32_t *choices, uint32_t token_count,
                      float *votes)
{
    struct ring *ring = (struct ring *)&precedents->rings[layer * ring_bytes(precedents->expert_count) / 8];
    uint32_t width = precedents->width;
    for (size_t t = token_count > SPAN ? token_count - SPAN : 0; t < token_count; t++)
        remember(ring, &choices[t * precedents->top_k], width);

    uint32_t least = (uint32_t)(0.55f * compare(precedents, ring)); /* the rest would weigh little */
    float total = 0, scale = 1.0f / (float)(width * MATCH << FADE);
    for (uint32_t age = 1; age < ring->count; age++) {
        if (precedents->likeness[age] <= least)
            continue;
        float likeness = scale * precedents->likeness[age], cube = likeness * likeness * likeness;
        float weight = cube * cube; /* a few close precedents say more than many loose ones */
        const uint16_t *successor = ring->choices[(ring->newest + age - 1) % SPAN];
        for (uint32_t rank = 0; rank < width; rank++)
            votes[successor[rank]] += rank > 0 && successor[rank] == successor[rank - 1] ? 0 : weight;
        total += weight;
    }
    return total;
}
