#include <criterion/criterion.h>

#include "io/profile.h"
#include "tests/support/scratch.h"

static struct error error;

Test(profile, a_saved_one_serves_the_whole_drive_unless_it_makes_no_sense)
{
    struct path state = scratch_path("state"), first = scratch_file("a/1", "", 0), second = scratch_file("b/2", "", 0);
    struct drive_profile profile = profile_load(state.text, first.text);
    cr_assert(profile.request_bytes == 2 * MIB && profile.depth == 32 && profile.bytes_per_s == 0);

    ASSERT_OK(profile_save(state.text, first.text, &(struct drive_profile){MIB, 8, RING_SQPOLL, 7e9}, &error));
    profile = profile_load(state.text, second.text);
    cr_assert(profile.request_bytes == MIB && profile.depth == 8);
    cr_assert(profile.ring_mode == RING_SQPOLL && profile.bytes_per_s == 7e9);

    profile.depth = DRIVE_DEPTH_LIMIT + 1;
    ASSERT_OK(profile_save(state.text, first.text, &profile, &error));
    cr_assert_eq(profile_load(state.text, first.text).depth, 32);
}
