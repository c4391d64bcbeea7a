/* Quantities as people read and type them. Texts are values, so `size_text(n).text` can go straight to printf. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct short_text {
    char text[32];
};

/* "512 bytes", "1.0 MiB", "17.3 GiB". */
struct short_text size_text(uint64_t bytes);

/* "1 token", "2 tokens". */
struct short_text count_text(uint64_t count, const char *noun);

/* A size to type after a flag, such as "640M" or "12.5G": the nearest at most, or at least, `bytes`. */
struct short_text size_flag_below(uint64_t bytes);
struct short_text size_flag_above(uint64_t bytes);

/* "8 s", "3 min 20 s", "2 h 05 min". */
struct short_text duration_text(double seconds);

/* Reads "500M", "50GB" or "1.5 GiB": all binary, and a bare number is GiB. The caller checks the range. */
bool size_parse(const char *text, long double *bytes);

/* Reads "12.5%". */
bool percent_parse(const char *text, long double *percent);
