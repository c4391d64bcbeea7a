/* A program that links the library may have set a locale with a decimal comma. Files, flags and prompts have a point.
 */
#pragma once

#include <locale.h>

/* For strtod_l() and uselocale(). The C library keeps this one for good, so asking cannot fail and nothing is freed. */
static inline locale_t plain_locale(void)
{
    return newlocale(LC_ALL_MASK, "C", (locale_t)0);
}
