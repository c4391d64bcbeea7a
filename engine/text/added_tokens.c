#include "engine/text/added_tokens.h"

#include <stdlib.h>

#include "engine/text/unicode.h"
#include "engine/text/vocabulary.h"

static struct added_token *list_of(const struct added_tokens *added, size_t *count)
{
    *count = added->list.size / sizeof(struct added_token);
    return (struct added_token *)added->list.bytes;
}

status added_tokens_add(struct added_tokens *added, struct added_token token, struct error *error)
{
    if (token.text.size == 0)
        return OK;
    TRY(buffer_reserve(&added->list, sizeof token, error));
    char *copy = malloc(token.text.size);
    if (!copy)
        return FAIL_NO_MEMORY(error);
    token.text.bytes = memcpy(copy, token.text.bytes, token.text.size);
    added->starts_some[(uint8_t)copy[0]] = true;
    size_t count;
    struct added_token *list = list_of(added, &count);
    list[count] = token;
    added->list.size += sizeof token;
    return OK;
}

static int compare_tokens(const void *a, const void *b)
{
    const struct added_token *left = a, *right = b;
    int order = memcmp(left->text.bytes, right->text.bytes, MIN(left->text.size, right->text.size));
    if (order == 0)
        order = (left->text.size > right->text.size) - (left->text.size < right->text.size);
    return order ? order : left->token - right->token;
}

void added_tokens_sort(struct added_tokens *added)
{
    size_t count;
    struct added_token *list = list_of(added, &count);
    if (count)
        qsort(list, count, sizeof *list, compare_tokens);
}

void added_tokens_destroy(struct added_tokens *added)
{
    size_t count;
    struct added_token *list = list_of(added, &count);
    for (size_t i = 0; i < count; i++)
        free((char *)list[i].text.bytes);
    free(list);
}

/* The first token from `low` to `high` whose byte at `depth` is `byte` or more. */
static size_t first_from(const struct added_token *list, size_t low, size_t high, size_t depth, int byte)
{
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if ((uint8_t)list[middle].text.bytes[depth] < byte)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Walks the sorted list as a trie: the tokens that agree with the text so far are a range, the shortest first. */
static const struct added_token *longest_prefix(const struct added_tokens *added, struct span text,
                                                struct added_rules rules)
{
    size_t low = 0, high;
    const struct added_token *list = list_of(added, &high), *longest = NULL;
    bool is_quoted = false;
    for (size_t depth = 0; depth < text.size && low < high; depth++) {
        uint8_t byte = (uint8_t)text.bytes[depth];
        is_quoted |= rules.quoted && rules.quoted[depth];
        low = first_from(list, low, high, depth, byte);
        high = first_from(list, low, high, depth, byte + 1);
        for (; low < high && list[low].text.size == depth + 1; low++)
            if ((rules.with_control || !list[low].is_control) && !(is_quoted && rules.is_guarded[list[low].token]))
                longest = &list[low];
    }
    return longest;
}

struct added_match added_tokens_find(const struct added_tokens *added, struct span text, struct added_rules rules)
{
    for (size_t at = 0; at < text.size; at++) {
        if (!added->starts_some[(uint8_t)text.bytes[at]])
            continue;
        const struct added_token *found = longest_prefix(added, span_from(text, at), added_rules_from(rules, at));
        if (!found)
            continue;
        struct added_match match = {found->token, at, at + found->text.size};
        if (found->strips_left)
            match.start -= unicode_trailing_space_size(span_part(text, 0, at));
        if (found->strips_right)
            match.end += unicode_leading_space_size(span_from(text, match.end));
        return match;
    }
    return (struct added_match){NO_TOKEN, text.size, text.size};
}
