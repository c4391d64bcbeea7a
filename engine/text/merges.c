#include "engine/text/merges.h"

#include <stdlib.h>

#define NO_RANK UINT32_MAX
#define NOWHERE UINT32_MAX

enum { MERGE_COUNT_LIMIT = 1 << 26, LEAST_RUN_TOKENS = 256 };

/* An empty slot has all bits set: NO_TOKEN and NO_RANK. */
struct merge {
    int32_t left, right, joined;
    uint32_t rank;
};

status merges_create(struct merges *merges, size_t count, struct error *error)
{
    if (count > MERGE_COUNT_LIMIT)
        return FAIL(error, "It has %zu merges, where at most %d are possible." DAMAGED, count, MERGE_COUNT_LIMIT);
    merges->slot_count = (uint32_t)(count + count / 2 + 1);
    merges->slots = malloc(merges->slot_count * sizeof *merges->slots);
    if (!merges->slots)
        return FAIL_NO_MEMORY(error);
    memset(merges->slots, 0xff, merges->slot_count * sizeof *merges->slots);
    return OK;
}

void merges_destroy(struct merges *merges)
{
    free(merges->slots);
}

/* The slot that holds the pair, or the empty one where it belongs. */
static struct merge *slot_of(const struct merges *merges, int32_t left, int32_t right)
{
    uint64_t hash = scramble((uint64_t)left << 32 | (uint32_t)right) >> 32;
    struct merge *slot = &merges->slots[hash * merges->slot_count >> 32];
    while (slot->left != NO_TOKEN && (slot->left != left || slot->right != right))
        if (++slot == merges->slots + merges->slot_count)
            slot = merges->slots;
    return slot;
}

struct seam {
    uint8_t before, after;
};

/* Joining keeps a token's outer bytes, so the seam between two neighbours stays the same whatever each grows into. */
static struct seam seam_of(const struct vocabulary *vocabulary, int32_t left, int32_t right)
{
    struct span first = vocabulary_piece(vocabulary, left), second = vocabulary_piece(vocabulary, right);
    return (struct seam){first.size ? (uint8_t)first.bytes[first.size - 1] : 0,
                         second.size ? (uint8_t)second.bytes[0] : 0};
}

static bool may_join(const struct merges *merges, struct seam seam)
{
    return merges->seams[seam.before][seam.after / 64] >> seam.after % 64 & 1;
}

static void put(struct merges *merges, const struct vocabulary *vocabulary, struct merge merge)
{
    struct seam seam = seam_of(vocabulary, merge.left, merge.right);
    merges->seams[seam.before][seam.after / 64] |= UINT64_C(1) << seam.after % 64;
    *slot_of(merges, merge.left, merge.right) = merge;
}

status merges_add(struct merges *merges, const struct vocabulary *vocabulary, uint32_t rank, struct span left,
                  struct span right, struct error *error)
{
    struct merge merge = {
        .left = vocabulary_find_spelled(vocabulary, left, span_of("")),
        .right = vocabulary_find_spelled(vocabulary, right, span_of("")),
        .joined = vocabulary_find_spelled(vocabulary, left, right),
        .rank = rank,
    };
    if (merge.left == NO_TOKEN || merge.right == NO_TOKEN || merge.joined == NO_TOKEN)
        return FAIL(error, "Merge %u, of \"%.*s\" and \"%.*s\", needs a token that the vocabulary lacks." DAMAGED, rank,
                    SPAN_SHOWN(left), SPAN_SHOWN(right));
    /* Ordinary text must not add up to a control token. */
    if (!vocabulary_is(vocabulary, merge.joined, TOKEN_CONTROL))
        put(merges, vocabulary, merge);
    return OK;
}

status merges_add_line(struct merges *merges, const struct vocabulary *vocabulary, uint32_t rank, struct span line,
                       struct error *error)
{
    const char *space = line.size ? memchr(line.bytes, ' ', line.size) : NULL;
    if (!space)
        return FAIL(error, "Merge %u, \"%.*s\", is not a pair of tokens." DAMAGED, rank, SPAN_SHOWN(line));
    size_t at = (size_t)(space - line.bytes);
    return merges_add(merges, vocabulary, rank, span_part(line, 0, at), span_from(line, at + 1), error);
}

/* The bits of a float are in the order of its magnitude. */
static uint32_t rank_of_score(double score)
{
    float magnitude = (float)(score < 0 ? -score : score);
    uint32_t bits;
    memcpy(&bits, &magnitude, sizeof bits);
    bits &= INT32_MAX;
    return score < 0 ? INT32_MAX + bits : INT32_MAX - bits;
}

static status list_scored(struct buffer *list, const struct vocabulary *vocabulary, const double *scores,
                          struct error *error)
{
    for (int32_t token = 0; (uint32_t)token < vocabulary->count; token++) {
        if (!vocabulary_is(vocabulary, token, TOKEN_ORDINARY))
            continue;
        struct span piece = vocabulary_piece(vocabulary, token);
        struct merge merge = {.joined = token, .rank = scores ? rank_of_score(scores[token]) : (uint32_t)token};
        for (size_t cut = 1; cut < piece.size; cut++) {
            merge.left = vocabulary_find(vocabulary, span_part(piece, 0, cut));
            merge.right = merge.left == NO_TOKEN ? NO_TOKEN : vocabulary_find(vocabulary, span_from(piece, cut));
            if (merge.right != NO_TOKEN)
                TRY(buffer_append(list, &merge, sizeof merge, error));
        }
    }
    return OK;
}

status merges_from_scores(struct merges *merges, const struct vocabulary *vocabulary, const double *scores,
                          struct error *error)
{
    struct buffer list = {0};
    status result = list_scored(&list, vocabulary, scores, error);
    const struct merge *found = (const struct merge *)list.bytes;
    size_t count = list.size / sizeof *found;
    if (result == OK)
        result = merges_create(merges, count, error);
    for (size_t i = 0; result == OK && i < count; i++)
        put(merges, vocabulary, found[i]);
    free(list.bytes);
    return result;
}

/* A token's place among those that are left, and what it would make with the next. */
struct link {
    uint32_t previous, next;
    uint32_t rank;
    int32_t joined;
};

struct chain {
    const struct merges *merges;
    int32_t *tokens;
    struct link *links;
    uint64_t *heap; /* rank, then position. An entry is void once the link there has another rank. */
    size_t heap_count;
};

static void heap_push(struct chain *chain, uint64_t entry)
{
    size_t at = chain->heap_count++;
    for (; at > 0 && entry < chain->heap[(at - 1) / 2]; at = (at - 1) / 2)
        chain->heap[at] = chain->heap[(at - 1) / 2];
    chain->heap[at] = entry;
}

static uint64_t heap_pop(struct chain *chain)
{
    uint64_t *heap = chain->heap;
    uint64_t least = heap[0], last = heap[--chain->heap_count];
    size_t at = 0;
    for (size_t child = 1; child < chain->heap_count; at = child, child = 2 * at + 1) {
        child += heap[child + 1] < heap[child]; /* one past the end still holds `last` */
        if (last <= heap[child])
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return least;
}

static void offer_pair(struct chain *chain, uint32_t at)
{
    struct link *link = &chain->links[at];
    link->rank = NO_RANK;
    if (link->next == NOWHERE)
        return;
    const struct merge *merge = slot_of(chain->merges, chain->tokens[at], chain->tokens[link->next]);
    link->rank = merge->rank;
    link->joined = merge->joined;
    if (merge->rank != NO_RANK)
        heap_push(chain, (uint64_t)merge->rank << 32 | at);
}

static void join_pair(struct chain *chain, uint32_t at)
{
    struct link *link = &chain->links[at], *absorbed = &chain->links[link->next];
    chain->tokens[at] = link->joined;
    absorbed->rank = NO_RANK;
    link->next = absorbed->next;
    if (link->next != NOWHERE)
        chain->links[link->next].previous = at;
    offer_pair(chain, at);
    if (link->previous != NOWHERE)
        offer_pair(chain, link->previous);
}

static status merge_run(const struct merges *merges, int32_t *tokens, size_t *count, struct buffer *scratch,
                        struct error *error)
{
    uint32_t length = (uint32_t)*count;
    if (length < 2)
        return OK;
    /* The heap starts with an entry per token at most, and each join takes one out and puts two in. */
    TRY(buffer_reserve(scratch, length * (sizeof(struct link) + 2 * sizeof(uint64_t)), error));
    struct link *links = (struct link *)scratch->bytes;
    struct chain chain = {.merges = merges, .tokens = tokens, .links = links, .heap = (uint64_t *)(links + length)};
    for (uint32_t at = 0; at < length; at++) {
        links[at] = (struct link){.previous = at > 0 ? at - 1 : NOWHERE, .next = at + 1 < length ? at + 1 : NOWHERE};
        offer_pair(&chain, at);
    }
    while (chain.heap_count) {
        uint64_t entry = heap_pop(&chain);
        if (links[(uint32_t)entry].rank == entry >> 32)
            join_pair(&chain, (uint32_t)entry);
    }
    *count = 0;
    for (uint32_t at = 0; at != NOWHERE; at = links[at].next)
        tokens[(*count)++] = tokens[at];
    return OK;
}

/* SentencePiece takes a whole text as one piece. Where no merge can reach across, its parts are merged apart. */
status merges_apply(const struct merges *merges, const struct vocabulary *vocabulary, int32_t *tokens, size_t *count,
                    struct buffer *scratch, struct error *error)
{
    size_t kept_count = 0;
    for (size_t start = 0, end; start < *count; start = end) {
        end = MIN(start + LEAST_RUN_TOKENS, *count);
        while (end < *count && may_join(merges, seam_of(vocabulary, tokens[end - 1], tokens[end])))
            end++;
        size_t length = end - start;
        TRY(merge_run(merges, tokens + start, &length, scratch, error));
        if (kept_count < start)
            memmove(tokens + kept_count, tokens + start, length * sizeof *tokens);
        kept_count += length;
    }
    *count = kept_count;
    return OK;
}
