#include "tools/spelling.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "io/base.h"

enum { LONGEST = 40 };

static bool alike(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, substitutions and swaps of neighbours. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t cost[LONGEST + 1][LONGEST + 1];
    for (size_t i = 0; i <= a_length; i++)
        for (size_t j = 0; j <= b_length; j++) {
            size_t least = i + j;
            if (i > 0 && j > 0)
                least = MIN(MIN(cost[i - 1][j], cost[i][j - 1]) + 1, cost[i - 1][j - 1] + !alike(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && alike(a[i - 1], b[j - 2]) && alike(a[i - 2], b[j - 1]))
                least = MIN(least, cost[i - 2][j - 2] + 1);
            cost[i][j] = least;
        }
    return cost[a_length][b_length];
}

void guess_offer(struct guess *guess, const char *candidate)
{
    size_t length = strlen(candidate), shorter = MIN(length, guess->length), longer = MAX(length, guess->length);
    if (longer > LONGEST)
        return;
    size_t distance = edit_distance(guess->typed, guess->length, candidate, length);
    /* "temperature" for "temp", or "freq" for "frequency-penalty". */
    bool starts_alike = shorter >= 3 && strncasecmp(guess->typed, candidate, shorter) == 0;
    if (starts_alike)
        distance = MIN(distance, 2);
    if ((starts_alike || distance <= (longer + 1) / 3) && (!guess->best || distance < guess->distance)) {
        guess->best = candidate;
        guess->distance = distance;
    }
}
