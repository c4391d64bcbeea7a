#include "tools/plan/extent.h"

#include <criterion/criterion.h>

#include "engine/format/checkpoint.h"
#include "io/text_file.h"
#include "tests/support/models.h"

Test(extent, gguf_header_is_wanted_to_its_end_and_no_further)
{
    struct path path = synth_model("llama", NULL, "m.gguf", 1);
    struct error error;
    struct checkpoint *checkpoint;
    char *bytes;
    size_t size;
    ASSERT_OK(checkpoint_open(path.text, &checkpoint, &error));
    ASSERT_OK(file_read_all(path.text, GIB, &bytes, &size, &error));
    uint64_t extent = gguf_extent((uint8_t *)bytes, size);
    cr_assert_eq(align_up(extent, 32), checkpoint->tensors[0].offset);
    for (uint64_t held = 0; held < extent; held += 1 + held / 64) {
        uint64_t wanted = gguf_extent((uint8_t *)bytes, held);
        cr_assert(wanted > held && wanted <= extent);
    }
    memset(bytes + 24, 0xff, 8); /* the length of the first key */
    cr_assert_leq(gguf_extent((uint8_t *)bytes, 100), 100);
    checkpoint_close(checkpoint);
    free(bytes);
}

Test(extent, safetensors_header_tells_its_length_unless_that_is_absurd)
{
    cr_assert_eq(safetensors_extent((const uint8_t *)"\0\0\1\0\0\0\0\0{", 9), 8 + 65536);
    cr_assert_eq(safetensors_extent((const uint8_t *)"\0\0\0\0\1\0\0\0{", 9), 9);
    cr_assert_eq(safetensors_extent((const uint8_t *)"\0\0\1\0\0\0\0\0<", 9), 9);
}
