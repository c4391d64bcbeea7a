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

json_t *json_ranks(const sluice_model *model)
{
    json_t *ranks = json_array();
    for (uint32_t r = 0, count = model ? sluice_get_layout(model).rank_count : 0; r < count; r++) {
        sluice_rank_stats rank = sluice_get_rank_stats(model, r);
        uint64_t lookup_count = rank.expert_hits + rank.expert_misses;
        /* clang-format off */
        json_array_append_new(ranks, json_pack("{sI so sf sI sI sI sf sf}",
            "rank", (json_int_t)r,
            "host", json_lenient_text(rank.host),
            "share", rank.share,
            "cache_bytes", (json_int_t)rank.cache_bytes,
            "drive_bytes_s", (json_int_t)rank.drive_bytes_per_s,
            "read_bytes", (json_int_t)rank.read_bytes,
            "hit_rate", lookup_count ? (double)rank.expert_hits / (double)lookup_count : 1,
            "wait_s", (double)rank.wait_ns * 1e-9));
        /* clang-format on */
    }
    return ranks;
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
