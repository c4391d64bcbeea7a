#include "tools/report.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

json_t *json_lenient_string(const char *bytes, size_t size)
{
    enum { REPLACEMENT = 0xfffd, REPLACEMENT_BYTES = 3 };
    utf8proc_uint8_t *clean = malloc(REPLACEMENT_BYTES * size + 1);
    if (!clean)
        return NULL;
    size_t clean_size = 0;
    for (size_t at = 0; at < size;) {
        utf8proc_int32_t character;
        utf8proc_ssize_t length =
            utf8proc_iterate((const utf8proc_uint8_t *)bytes + at, (utf8proc_ssize_t)(size - at), &character);
        clean_size += (size_t)utf8proc_encode_char(length > 0 ? character : REPLACEMENT, clean + clean_size);
        at += length > 0 ? (size_t)length : 1;
    }
    json_t *string = json_stringn((const char *)clean, clean_size);
    free(clean);
    return string;
}

json_t *json_lenient_text(const char *text)
{
    return text ? json_lenient_string(text, strlen(text)) : json_null();
}

status print_json(json_t *object, struct error *error)
{
    if (!object)
        return FAIL_NO_MEMORY(error);
    json_dumpf(object, stdout, JSON_REAL_PRECISION(6));
    putchar('\n');
    json_decref(object);
    return OK;
}
