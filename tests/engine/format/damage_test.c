#include <fcntl.h>

#include "tests/engine/format/samples.h"

enum { FLIP_ROUNDS = 1500 };

static void assert_every_cut_is_unfinished(const char *model, const char *file)
{
    struct path path = sample_model(model, 1);
    for (size_t size = size_of_file(file); size-- > 0;) {
        resize_file(file, size);
        ASSERT_REFUSED(path.text, "the download did not finish");
    }
}

Test(damage, gguf_cut_anywhere_is_called_unfinished)
{
    assert_every_cut_is_unfinished("m.gguf", "m.gguf");
}

Test(damage, safetensors_cut_anywhere_is_called_unfinished)
{
    assert_every_cut_is_unfinished("m", "m/model.safetensors");
}

static bool keeps_its_promises(const struct checkpoint *checkpoint)
{
    for (const struct tensor *at = checkpoint->tensors; at < checkpoint->tensors + checkpoint->tensor_count; at++) {
        uint64_t weight_count = 1, file_bytes = checkpoint->files[at->file].bytes;
        for (uint32_t axis = 0; axis < at->rank; axis++)
            weight_count *= at->shape[axis];
        if (at->offset > file_bytes || at->bytes > file_bytes - at->offset ||
            checkpoint_tensor(checkpoint, at->name) != at ||
            (at->type != TYPE_COUNT && at->bytes != type_bytes(at->type, weight_count)))
            return false;
    }
    return true;
}

static void flip_bytes(const char *model, const char *file)
{
    struct path path = scratch_path("%s", model), target = scratch_path("%s", file);
    size_t size, refused_count = 0;
    char *whole = contents_of(target.text, &size);
    int fd = open(target.text, O_WRONLY);
    for (uint64_t round = 0; round < FLIP_ROUNDS; round++) {
        cr_assert(pwrite(fd, whole, size, 0) == (ssize_t)size);
        for (uint64_t flip = 0; flip <= round % 3; flip++) {
            uint64_t noise = scramble(round * 3 + flip), at = (noise >> 16) % size;
            char byte = (char)(whole[at] ^ (noise & 256 ? noise : 1U << (noise % 8)));
            cr_assert(pwrite(fd, &byte, 1, (off_t)at) == 1);
        }
        struct error error;
        struct checkpoint *checkpoint;
        if (checkpoint_open(path.text, &checkpoint, &error) == OK) {
            cr_assert(keeps_its_promises(checkpoint), "round %d", (int)round);
        } else {
            cr_assert(!strstr(error.message, "memory"), "round %d: %s", (int)round, error.message);
            refused_count++;
        }
        checkpoint_close(checkpoint);
    }
    cr_assert(refused_count > FLIP_ROUNDS / 4 && refused_count < FLIP_ROUNDS);
    close(fd);
    free(whole);
}

Test(damage, flipped_gguf_bytes_give_an_error_or_a_sound_table)
{
    sample_model("m.gguf", 2);
    flip_bytes("m-00002-of-00002.gguf", "m-00001-of-00002.gguf");
}

Test(damage, flipped_safetensors_bytes_give_an_error_or_a_sound_table)
{
    sample_model("m", 1);
    flip_bytes("m", "m/model.safetensors");
}

Test(damage, flipped_index_bytes_give_an_error_or_a_sound_table)
{
    sample_model("m", 2);
    flip_bytes("m", "m/model.safetensors.index.json");
}
